"""Study files, the runner, the store and the analysis."""

EXPORTS: dict[str, str | None] = {}
