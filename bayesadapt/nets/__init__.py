"""Uniform priors on bracketing nets."""

EXPORTS: dict[str, str | None] = {}
