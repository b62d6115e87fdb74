"""Fitting a user's own data."""

EXPORTS: dict[str, str | None] = {}
