"""Study files, the runner and the store."""

EXPORTS: dict[str, str | None] = {
    "definition:Study": None,
    "runner:run": None,
    "inspection:dry_run": None,
    "inspection:replay": None,
    "results:load": None,
}
