"""Penalised, hold-out and PAC-Bayes selection."""

EXPORTS: dict[str, str | None] = {}
