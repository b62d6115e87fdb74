"""Fitting a user's own data."""

EXPORTS: dict[str, str | None] = {
    "density:AdaptiveDensity": None,
    "data:TiesWarning": None,
    "reading.files:read_column": None,
    "axis:Axis": None,
    "transformed:Transformed": None,
    "local.model:LocalSpline": None,
    "local.prior:LocalPrior": None,
    "local.model:LocalFamily": "family:local",
    "local.engine:NestedLaplace": "engine:nested-laplace",
    "procedure:Adaptive": "procedure:adaptive",
    "peers:GaussianKDE": "procedure:gaussian-kde",
    "peers:SheatherJonesKDE": "procedure:isj-kde",
    "peers:GaussianMixtureBIC": "procedure:gaussian-mixture",
    "peers:RLogspline": "procedure:r-logspline",
}
