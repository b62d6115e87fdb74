"""Truths on the real line."""

from abc import ABC, abstractmethod
from typing import Annotated, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from bayesadapt.problems.samples import PointSample
from bayesadapt.protocols import Seed
from bayesadapt.settings import Finite, Positive, component

_MAX_N = 10**7
_REACH = 9  # a normal has mass 2e-19 beyond this many standard deviations


def _standard_normal(u: np.ndarray) -> np.ndarray:
    return np.exp(-(u**2) / 2) / np.sqrt(2 * np.pi)


class _RealTruth(ABC):
    task: ClassVar[str] = "density"
    support: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    points_up_to: ClassVar[int] = _MAX_N
    max_n: ClassVar[int] = _MAX_N

    @abstractmethod
    def _points(self, n: int, rng: np.random.Generator) -> np.ndarray: ...

    def draw(self, n: int, rng: Seed = None) -> PointSample:
        """Exact independent draws."""
        if not (1 <= n <= _MAX_N and n == int(n)):
            raise ValueError(f"n is {n}; use a whole number from 1 to 10^7.")
        return PointSample(self._points(int(n), np.random.default_rng(rng)))


@component
class NormalMixture(_RealTruth):
    r"""A finite mixture of normals, :math:`\sum_j w_j N(\mu_j, s_j^2)`: a supersmooth truth.

    Its rate is 1/√n, up to logarithms.

    Parameters
    ----------
    weights
        The w; they are scaled to sum to one.
    means
        The μ.
    scales
        The standard deviations s.
    """

    weights: Annotated[tuple[Positive, ...], Field(min_length=1)] = (0.3, 0.5, 0.2)
    means: tuple[Finite, ...] = (-1.2, 0.2, 1.5)
    scales: tuple[Positive, ...] = (0.6, 0.6, 0.6)

    rate_exponent: ClassVar[float] = 0.5

    def __post_init__(self) -> None:
        if not len(self.weights) == len(self.means) == len(self.scales):
            raise ValueError(
                f"there are {len(self.weights)} weights, {len(self.means)} means and "
                f"{len(self.scales)} scales; give one of each per component."
            )

    @property
    def _shares(self) -> np.ndarray:
        return np.array(self.weights) / sum(self.weights)

    @property
    def breakpoints(self) -> np.ndarray:
        steps = np.linspace(-_REACH, _REACH, 8 * _REACH + 1)
        return np.unique(np.array(self.means)[:, None] + np.outer(self.scales, steps))

    def pdf(self, x: ArrayLike) -> np.ndarray:
        x = np.asarray(x, float)
        total = np.zeros(x.shape)
        for share, mean, scale in zip(self._shares, self.means, self.scales, strict=True):
            total += share / scale * _standard_normal((x - mean) / scale)
        return total

    def _points(self, n: int, rng: np.random.Generator) -> np.ndarray:
        labels = rng.choice(len(self.weights), n, p=self._shares)
        return np.take(self.means, labels) + np.take(self.scales, labels) * rng.standard_normal(n)
