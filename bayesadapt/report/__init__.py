"""A study's figures, tables and report."""

EXPORTS: dict[str, str | None] = {
    "figures:Rates": "figure:rates",
    "figures:Ratio": "figure:ratio",
    "figures:WorstCase": "figure:worst-case",
    "figures:ModelProbabilities": "figure:models",
    "figures:Curve": "figure:curve",
    "figures:Comparison": "figure:comparison",
    "powers:Powers": "figure:powers",
    "conditions:ConditionsFigure": "figure:conditions",
    "estimators:RatioToBest": "figure:ratio-to-best",
    "axes:plot_rates": None,
    "axes:plot_ratio": None,
    "axes:plot_worst_case": None,
    "axes:plot_models": None,
    "axes:plot_curve": None,
    "axes:plot_comparison": None,
    "tables:to_latex": None,
    "writer:write_report": None,
}
