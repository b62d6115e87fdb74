"""What the selectors among log-spline models share."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any, ClassVar

import numpy as np

from bayesadapt.adaptation.bayes import OnFamily
from bayesadapt.adaptation.dimensions import ByDimension
from bayesadapt.adaptation.families import Levels
from bayesadapt.logspline.model import LogSpline
from bayesadapt.logspline.priors import FlatPrior
from bayesadapt.protocols import Candidate, ModelResult
from bayesadapt.settings import component


@component
class Selector(OnFamily):
    r"""The base of procedures that choose one log-spline model.

    Parameters
    ----------
    smoothness
        Levels α, for the models that ``bayes`` uses. By default the numbers of intervals are
        instead the rounded powers of √2 up to 3c · n^(1/3), for c = ``resolution``; ``pac-bayes``
        stops at c · n^(1/3).
    """

    smoothness: Levels | None = None  # type: ignore[assignment]

    task: ClassVar[str] = "density"
    reach: ClassVar[float] = 3.0
    """It puts the best model for smoothness 1 inside the ladder, not at its end."""

    def __post_init__(self) -> None:
        shared = {field.name for field in fields(OnFamily)}
        values = {field: getattr(self, field.name) for field in fields(self)}
        given = {f.name: v for f, v in values.items() if f.name in shared and v != f.default}
        if self.smoothness is not None or self.family is not None:
            OnFamily(**given)  # refuses keys that contradict each other
        if self.smoothness is None and not isinstance(self.prior, FlatPrior):
            raise ValueError(
                "this prior is tuned to levels of smoothness; list them in 'smoothness'."
            )

    def candidates(self, n: int) -> Iterator[Candidate]:
        if self.smoothness is not None:
            return super().candidates(n)
        prior: Any = self.prior
        ladder = ByDimension(self.order or 4, (prior.bound,), 2**0.5, self.reach * self.resolution)
        return ladder.candidates(n)

    def splines(self, n: int) -> list[LogSpline]:
        """The candidates' models."""
        models = [candidate.model for candidate in self.models(n)]
        for model in models:
            if not isinstance(model, LogSpline):
                raise ValueError(
                    f"it chooses among log-spline models, but the family holds a "
                    f"{type(model).__name__}. Use the family 'smoothness' or 'dimension'."
                )
        return models

    def check(self, truth: Any, n: int) -> None:
        super().check(truth, n)
        self.splines(n)


def selection(
    candidates: Sequence[Candidate], chosen: int, posterior: Any = None
) -> tuple[list[ModelResult], dict[str, float]]:
    """The rows and diagnostics of a fit that puts all its weight on one candidate."""
    shares = np.arange(len(candidates)) == chosen
    rows = [
        ModelResult(candidate, float(share), posterior=posterior if share else None)
        for candidate, share in zip(candidates, shares, strict=True)
    ]
    return rows, {"selected_dimension": candidates[chosen].dimension}
