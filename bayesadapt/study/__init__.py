"""Study files, the runner, the store and the analysis."""

EXPORTS: dict[str, str | None] = {
    "definition:Study": None,
    "runner:run": None,
    "inspection:dry_run": None,
    "inspection:replay": None,
    "results:load": None,
    "reweighting:reweight": None,
    "analysis:select": None,
    "analysis:summarise": None,
    "rates:slopes": None,
    "rates:worst_case": None,
    "rates:log_power": None,
    "comparison:compare": None,
    "comparison:overtaking": None,
    "models:model_table": None,
    "models:message_table": None,
    "models:model_summary": None,
    "models:smoothness_mass": None,
}
