"""Newton's method for the likelihood's peak, free or within the prior's region."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesadapt.logspline.region import differences, pull_back
from bayesadapt.logspline.target import Target
from bayesadapt.numerics import banded, bsplines
from bayesadapt.protocols import UnreliableError

_MAX_STEPS = 300


@dataclass(frozen=True)
class Peak:
    """A maximum, with the curvature there."""

    eta: np.ndarray
    masses: np.ndarray
    factor: np.ndarray
    """The banded factor of minus the Hessian in η."""
    level: float = 0.0
    stiffness: np.ndarray | float = 0.0
    """The barrier's curvature in each z_j."""
    push: np.ndarray | float = 0.0
    """The barrier's slope in each z_j."""

    def log_height(self, target: Target) -> float:
        """The log of the integrand here, with the prior's bounds left out."""
        z = differences(target.region.rows, self.eta) - self.level
        exponent = target.exponent(self.eta[:, None])[0] - target.region.precisions @ z**2 / 2
        return float(target.log_constant + exponent)

    def log_laplace(self, target: Target) -> float:
        """The log integral of the Gaussian with this height and curvature."""
        return self.log_height(target) + banded.log_gaussian_volume(self.factor)


def _remainder(target: Target, masses: np.ndarray, step: np.ndarray, z_step: np.ndarray) -> float:
    """How far the objective falls below its tangent; exact even where it is of size 10^12."""
    x = bsplines.at_nodes(target.nodes, step).clip(max=300)
    return float(np.vdot(masses, np.expm1(x) - x) + target.region.precisions @ z_step**2 / 2)


def free_peak(target: Target, start: np.ndarray | None = None) -> Peak | None:
    """The maximum with the bounds ignored, or None if the data leave a coefficient adrift."""
    rows, penalties = target.region.rows, target.region.precisions
    if target.statistic.min() <= 1e-9 and not penalties.any():
        return None
    eta = target.rough_fit() if start is None else start
    for _ in range(60):
        masses = target.masses(eta)
        gradient = target.statistic - bsplines.gather(target.nodes, masses)
        gradient -= pull_back(rows, penalties * differences(rows, eta))
        factor = banded.factorise(target.precision(masses, penalties))
        step = banded.solve(factor, gradient)
        rise = gradient @ step
        if not np.isfinite(rise):
            return None
        if rise < 1e-9:
            return Peak(eta, masses, factor)
        z_step, length = differences(rows, step), 1.0
        while _remainder(target, masses, length * step, length * z_step) > 0.9 * length * rise:
            length /= 2
        eta = eta + length * step
    return None


def central_path(target: Target, bounds: np.ndarray, final: float) -> Iterator[Peak]:
    """Maximise with the barrier μ Σ log(bound² - z²), for μ falling tenfold down to ``final``.

    This is a primal-dual interior-point method. It ends early if rounding error stops it.
    """
    region, size = target.region, target.basis.dimension
    eta, level = np.zeros(size), 0.0
    signs = np.array([[1.0], [-1.0]])
    slack = np.array([bounds, bounds])
    strength = max(final, target.n / size * min(bounds.min(), 1.0))
    duals = strength / slack
    for _ in range(_MAX_STEPS):
        masses = target.masses(eta)
        expected = bsplines.gather(target.nodes, masses)
        stiffness, push = (duals / slack).sum(axis=0), strength * (1 / slack[1] - 1 / slack[0])
        slopes = push - region.precisions * differences(region.rows, eta)
        gradient = target.statistic - expected + pull_back(region.rows, slopes)
        factor = banded.factorise(target.precision(masses, stiffness + region.precisions))
        step, level_step = banded.solve(factor, gradient), 0.0
        if region.is_box:  # the level borders the band: eliminate it
            follow = banded.solve(factor, stiffness)
            level_step = (stiffness @ step - push.sum()) / (follow @ expected)
            step += level_step * follow
        rise = gradient @ step - level_step * push.sum()
        if not np.isfinite(rise):
            return
        if rise < (1e-6 if strength == final else 0.01 * size) * strength:
            yield Peak(eta, masses, factor, level, stiffness, push)
            if strength == final:
                return
            strength = max(final, strength / 10)
            continue
        z_step = differences(region.rows, step) - level_step
        closing = signs * z_step / slack
        length = 0.99 / max(closing.max(), 0.99)
        while length > 1e-12:
            barrier = -strength * (np.log1p(-length * closing) + length * closing).sum()
            fall = barrier + _remainder(target, masses, length * step, length * z_step)
            if fall <= 0.99 * length * rise:
                break
            length /= 2
        dual_step = strength / slack + duals * (closing - 1)
        duals = duals + dual_step * (0.99 / max((-dual_step / duals).max(), 0.99))
        eta, level = eta + length * step, level + length * level_step
        slack = slack * (1 - length * closing)


def centre(target: Target, strength: float = 1.0) -> Peak:
    """The end of the central path, which exists whatever the data.

    With strength 1 it is a typical point of the posterior. As the strength tends to zero it
    tends to the constrained maximum, whose log likelihood it misses by under 2J · strength.
    """
    bounds = np.maximum(target.region.bounds, 1e-3 * target.region.spacings)  # never empty
    peaks = list(central_path(target, bounds, strength))
    if not peaks:
        raise UnreliableError("the search for the posterior's centre failed on rounding error.")
    return peaks[-1]
