"""Families of models, weights on them, and the hierarchical posterior."""

EXPORTS: dict[str, str | None] = {
    "bayes:Bayes": "procedure:bayes",
    "families:BySmoothness": "family:smoothness",
    "dimensions:ByDimension": "family:dimension",
    "weights:UniformWeights": "weights:uniform",
    "weights:DecreasingWeights": "weights:decreasing",
    "weights:ExponentialWeights": "weights:exponential",
}
