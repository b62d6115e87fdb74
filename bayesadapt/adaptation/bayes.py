"""The Bayesian procedure: a family, weights on it and an engine."""

from dataclasses import fields
from functools import lru_cache
from typing import Annotated, Any, ClassVar

import numpy as np

from bayesadapt.adaptation.average import ModelAverage, model_average
from bayesadapt.adaptation.countable import check_untruncated, untruncated_average
from bayesadapt.adaptation.families import BySmoothness
from bayesadapt.adaptation.weights import UniformWeights, log_weights
from bayesadapt.context import Context
from bayesadapt.logspline.target import Engine
from bayesadapt.problems.samples import as_sample
from bayesadapt.protocols import Candidate, Family, Fit, Seed, UnreliableError, Weights
from bayesadapt.settings import component, role


@lru_cache(maxsize=256)
def _candidates(family: Family, n: int) -> tuple[Candidate, ...]:
    return tuple(family.candidates(n))


@component
class OnFamily(BySmoothness):
    """The base of procedures that choose among or average over a family's models.

    Parameters
    ----------
    family
        Another family, in place of the log-splines that the other keys describe.
    """

    family: Annotated[Family, role("family", "candidates")] | None = None

    task: ClassVar[str] = "density"

    def __post_init__(self) -> None:
        super().__post_init__()
        defaults = {field.name: field.default for field in fields(self)}
        for field in fields(BySmoothness) if self.family is not None else ():
            if getattr(self, field.name) != defaults[field.name]:
                raise ValueError(
                    f"{field.name!r} has no effect beside 'family'. Set it inside the family."
                )

    def models(self, n: int) -> tuple[Candidate, ...]:
        """The candidates at this n."""
        family: Any = self if self.family is None else self.family
        try:
            hash(family)
        except TypeError:  # it holds a user's mutable object
            return tuple(family.candidates(n))
        return _candidates(family, n)

    def check(self, truth: Any, n: int) -> None:
        for candidate in self.models(n):
            low, high = getattr(candidate.model, "support", (-np.inf, np.inf))
            if truth.support[0] < low or truth.support[1] > high:
                raise ValueError(
                    f"its models live on [{low:g}, {high:g}], but the truth's support is "
                    f"[{truth.support[0]:g}, {truth.support[1]:g}]. Choose another family or truth."
                )

    def memory(self, n: int) -> int:
        return max(getattr(candidate.model, "memory", 0) for candidate in self.models(n))


@component
class Bayes(OnFamily):
    r"""The posterior of the hierarchical prior :math:`\sum_\alpha\lambda_{n,\alpha}\Pi_{n,\alpha}`.

    Parameters
    ----------
    weights
        The weight scheme, or any function of (candidates, n) that returns log weights.
    engine
        How each model's posterior is computed; by default the model chooses.
    truncate
        If false, average over all of a ``"countable"`` family's levels, not just those in A_n.
    """

    weights: Annotated[Weights, role("weights", "__call__")] = UniformWeights()
    engine: Annotated[Engine, role("engine", "solve")] | None = None
    truncate: bool = True

    def check(self, truth: Any, n: int) -> None:
        super().check(truth, n)
        log_weights(self.weights, self.models(n), n)
        if not self.truncate:
            check_untruncated(self.family, self.weights, n)

    def fit(self, sample: Any, context: Context) -> Fit:
        diagnostics, problem = {}, None
        if self.truncate:
            candidates = self.models(sample.n)
            weights = log_weights(self.weights, candidates, sample.n)
            average = model_average(candidates, weights, context, self.engine)
        else:
            average, diagnostics["log_remaining_mass"], problem = untruncated_average(
                self.family, self.weights, context, self.engine
            )
        diagnostics["log_evidence"] = average.log_evidence
        diagnostics["log_evidence_se"] = average.log_evidence_se
        diagnostics["effective_size"] = average.diagnostics.effective_size
        diagnostics["mean_dimension"] = sum(
            m.probability * m.candidate.dimension for m in average.models
        )
        if np.isfinite(average.diagnostics.r_hat):
            diagnostics["r_hat"] = average.diagnostics.r_hat
        for key in ("radius", "dimension"):  # mass at the end of a range says that it is too short
            values = np.array([m.candidate.index.get(key, 0) for m in average.models])
            if np.ptp(values):
                last = np.flatnonzero(values == values.max())
                diagnostics[f"largest_{key}_mass"] = sum(
                    average.models[i].probability for i in last
                )
        problem = average.diagnostics.problem or problem
        return Fit(average, average, average.models, diagnostics, problem)

    def posterior(self, x: Any, rng: Seed = None) -> ModelAverage:
        """The hierarchical posterior given observations, outside a study."""
        sample = as_sample(x)
        fit = self.fit(sample, Context(sample, np.random.default_rng(rng).integers(2**63)))
        if fit.problem:
            raise UnreliableError(fit.problem, fit.estimate)
        return fit.estimate
