"""Penalised, hold-out and PAC-Bayes selection, for densities and for classifiers."""

EXPORTS: dict[str, str | None] = {
    "densities.classical:Penalised": "procedure:penalised",
    "densities.classical:HoldOut": "procedure:hold-out",
    "densities.classical:CrossValidation": "procedure:cross-validation",
    "densities.classical:Oracle": "procedure:oracle",
    "densities.histogram:RegularHistogram": "procedure:histogram",
    "densities.certified:PacBayes": "procedure:pac-bayes",
    "classification.margin:MarginProblem": "truth:margin",
    "classification.margin:ExcessRisk": "loss:excess_risk",
    "classification.table:LossTable": None,
    "classification.procedures:EmpiricalRiskMinimiser": "procedure:erm",
    "classification.procedures:HoldOutClassifier": "procedure:hold-out-classifier",
    "classification.procedures:BayesClassifier": "procedure:bayes-classifier",
    "classification.procedures:PacBayesClassifier": "procedure:pac-bayes-classifier",
    "pacbayes.certificates:DensityAudit": "loss:certificate",
    "pacbayes.certificates:ClassifierAudit": "loss:classifier_certificate",
}
