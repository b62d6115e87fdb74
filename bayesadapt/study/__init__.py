"""Study files, the runner and the store."""

EXPORTS: dict[str, str | None] = {
    "definition:Study": None,
    "runner:run": None,
    "cost:dry_run": None,
    "replay:replay": None,
    "results:load": None,
}
