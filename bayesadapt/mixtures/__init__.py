"""Dirichlet mixtures of normals."""

EXPORTS: dict[str, str | None] = {
    "truths:NormalMixture": "truth:normal-mixture",
}
