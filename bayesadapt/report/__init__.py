"""A study's figures, tables and report."""

EXPORTS: dict[str, str | None] = {}
