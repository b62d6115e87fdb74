"""Truths, samples, densities and losses."""

EXPORTS: dict[str, str | None] = {
    "series:HolderSeries": "truth:holder",
    "truths:LogSplineTruth": "truth:log-spline",
    "truths:DensityTruth": "truth:density",
    "distributions:ScipyTruth": "truth:scipy",
    "samples:PointSample": None,
    "losses:Hellinger": "loss:hellinger",
    "losses:L1": "loss:l1",
    "losses:L2": "loss:l2",
    "losses:KullbackLeibler": "loss:kullback_leibler",
    "losses:Contraction": "loss:contraction",
    "losses:ContractionError": "loss:contraction_error",
    "losses:MassOutside": "loss:mass_outside",
    "coverage:Coverage": "loss:coverage",
}
