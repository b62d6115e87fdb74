"""Families of models, weights on them, and the hierarchical posterior."""

EXPORTS: dict[str, str | None] = {
    "bayes:Bayes": "procedure:bayes",
    "families:BySmoothness": "family:smoothness",
    "families:NetsBySmoothness": "family:nets",
    "countable:Countable": "family:countable",
    "dimensions:ByDimension": "family:dimension",
    "weights:UniformWeights": "weights:uniform",
    "weights:DecreasingWeights": "weights:decreasing",
    "weights:ExponentialWeights": "weights:exponential",
    "conditions.procedure:Conditions": "procedure:conditions",
    "conditions.mass:prior_mass": None,
    "conditions.entropy:entropy_bounds": None,
}
