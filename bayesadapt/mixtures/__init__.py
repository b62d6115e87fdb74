"""Dirichlet mixtures of normals."""

EXPORTS: dict[str, str | None] = {}
