"""Let plain functions, scikit-learn estimators and scipy distributions take part in a study."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesadapt.context import Context
from bayesadapt.problems.samples import PointSample
from bayesadapt.problems.truths.distributions import ScipyTruth
from bayesadapt.problems.truths.tabulated import DensityTruth
from bayesadapt.protocols import Fit


class FunctionDensity:
    """A density known only as a function, integrated on cells that follow the sample."""

    def __init__(self, function: Callable, sample: Any) -> None:
        self._function = function
        low, high = sample.extent
        reach = (high - low or 1.0) * np.geomspace(1e-5, 1e3, 60)
        cells = [low - reach, np.linspace(low, high, 257), high + reach]
        if isinstance(sample, PointSample):
            # A kernel estimate has a narrow bump at each side of a wide gap in the data.
            x = np.sort(sample.points)
            widest = np.argsort(np.diff(x))[-40:, None]
            steps = (x[widest + 1] - x[widest]) * np.append(0, 0.5 ** np.arange(1, 17, 1.5))
            cells += [x[:: len(x) // 200 + 1], x[widest] + steps, x[widest + 1] - steps]
        self.breakpoints = np.unique(np.concatenate(cells, axis=None))

    def pdf(self, x: ArrayLike) -> np.ndarray:
        return np.broadcast_to(self._function(x), np.shape(x))


def as_fit(result: Any, sample: Any, task: str) -> Fit:
    """Accept a Fit, an object with ``pdf``, or a function of x."""
    fit = result if isinstance(result, Fit) else Fit(result)
    if task != "density" or hasattr(fit.estimate, "breakpoints"):
        return fit
    function = getattr(fit.estimate, "pdf", fit.estimate)
    if not callable(function):
        raise TypeError(
            f"the procedure returned {fit.estimate!r}; return a function of x, an object with "
            "pdf(x), or a Fit that holds one."
        )
    return replace(fit, estimate=FunctionDensity(function, sample))


@dataclass(frozen=True)
class FunctionProcedure:
    """``function(sample, context)`` as a procedure; its attributes are the procedure's."""

    function: Callable

    def fit(self, sample: Any, context: Context) -> Any:
        return self.function(sample, context)

    def __getattr__(self, name: str) -> Any:
        if name not in ("task", "needs_points", "oracle", "check", "memory"):
            raise AttributeError(name)
        return getattr(self.function, name)


@dataclass(frozen=True)
class EstimatorProcedure:
    """A scikit-learn density estimator, cloned and seeded for each fit."""

    estimator: Any
    needs_points = True

    def fit(self, sample: Any, context: Context) -> Any:
        from sklearn.base import clone  # slow to import

        estimator = clone(self.estimator)
        for key, value in estimator.get_params().items():
            if key.endswith("random_state") and value is None:
                estimator.set_params(**{key: int(context.rng.integers(2**32))})
        estimator.fit(sample.points[:, None].copy())
        if hasattr(estimator, "breakpoints"):
            return estimator
        return lambda x: np.exp(estimator.score_samples(np.reshape(x, (-1, 1))))


def as_procedure(value: Any) -> Any:
    if hasattr(value, "score_samples") and not isinstance(value, type):
        return EstimatorProcedure(value)
    if isinstance(value, type) or not (hasattr(value, "fit") or callable(value)):
        raise ValueError(
            f"{value!r} is not a procedure: give an object with fit(sample, context), such a "
            "function, or a scikit-learn density estimator."
        )
    return value if hasattr(value, "fit") else FunctionProcedure(value)


def as_truth(value: Any) -> Any:
    if hasattr(value, "cdf") and not hasattr(value, "draw"):
        return ScipyTruth(value)
    if callable(value) and not hasattr(value, "draw"):
        return DensityTruth(value)
    needed = ["draw"] + ["pdf", "support", "breakpoints"] * (task_of(value) == "density")
    missing = [name for name in needed if not (hasattr(type(value), name) or hasattr(value, name))]
    if missing or isinstance(value, type):
        raise ValueError(
            f"{value!r} is not a truth: give an object with {', '.join(needed)}; a density on "
            "[0, 1] as a function; or a scipy.stats distribution."
        )
    if not isinstance(value, Hashable):
        raise ValueError(f"{value!r} must be hashable: use @dataclass(frozen=True).")
    return value


def task_of(component: Any) -> str:
    return getattr(component, "task", "density")
