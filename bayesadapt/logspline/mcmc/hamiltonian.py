"""Hamiltonian Monte Carlo on η, whitened by the Hessian at the peak; the chains run in step.

The Gaussian part of the flow is a rotation, which is done exactly. Only the rest gives kicks.
"""

import numpy as np

from bayesadapt.logspline.mcmc.bridge import Run
from bayesadapt.logspline.peak import Peak
from bayesadapt.logspline.region import differences
from bayesadapt.logspline.target import Target
from bayesadapt.numerics import banded
from bayesadapt.numerics.bsplines import Nodes
from bayesadapt.numerics.compiled import exp, kernel


@kernel
def _departure(
    nodes: Nodes, masses: np.ndarray, factor: np.ndarray, white: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For whitened columns: η - η̂, the potential beyond its quadratic part, and its gradient."""
    _, order, count = nodes.values.shape
    size, chains = white.shape
    offset, gradient = white.copy(), np.zeros((size, chains))
    banded.colour(factor, offset)
    potential, x = np.zeros(chains), np.zeros(chains)
    for k in range(len(nodes.shape)):
        values = nodes.values[nodes.shape[k]]
        for g in range(count):
            for c in range(chains):
                x[c] = 0.0
            for i in range(order):
                value, row = values[i, g], offset[k + i]
                for c in range(chains):
                    x[c] += value * row[c]
            mass = masses[k, g]
            for c in range(chains):
                excess = exp(x[c]) - 1 - x[c]
                potential[c] += mass * (excess - x[c] * x[c] / 2)
                x[c] = mass * excess
            for i in range(order):
                value, row = values[i, g], gradient[k + i]
                for c in range(chains):
                    row[c] += value * x[c]
    for j in range(size - 1, -1, -1):
        for c in range(chains):
            gradient[j, c] /= factor[j, 0]
        for k in range(1, min(factor.shape[1], j + 1)):
            for c in range(chains):
                gradient[j - k, c] -= factor[j, k] * gradient[j, c]
    return offset, potential, gradient


class Hamiltonian:
    """Immutable settings of the sampler; a state is an array of whitened columns."""

    route = "Hamiltonian"

    def __init__(self, target: Target, peak: Peak) -> None:
        self.target, self.peak = target, peak
        self.chains = 32 if target.basis.dimension < 500 else 8
        z = differences(target.region.rows, peak.eta)
        self._log_scale = target.log_constant + banded.log_gaussian_volume(peak.factor)
        self._log_scale += (
            target.exponent(peak.eta[:, None])[0] - target.region.precisions @ z**2 / 2
        )

    def _evaluate(self, white: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        offset, potential, gradient = _departure(
            self.target.nodes, self.peak.masses, self.peak.factor, white
        )
        return self.peak.eta[:, None] + offset, potential, gradient

    def _log_ratio(self, eta: np.ndarray, potential: np.ndarray) -> np.ndarray:
        """log(posterior / Laplace fit), up to ``_log_scale``."""
        with np.errstate(divide="ignore"):
            return np.log(self.target.region.room(eta)) - potential

    def start(self, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal((self.target.basis.dimension, self.chains))

    def run(
        self, white: np.ndarray, length: int, rng: np.random.Generator
    ) -> tuple[Run, np.ndarray]:
        """Advance every chain by ``length`` trajectories of about a quarter turn."""
        eta, potential, gradient = self._evaluate(white)
        ratio = self._log_ratio(eta, potential)
        etas, ratios = np.empty((length, *white.shape)), np.empty((length, white.shape[1]))
        moves = 0
        with np.errstate(invalid="ignore", over="ignore"):  # a divergent trajectory is rejected
            for t in range(length):
                angle = rng.uniform(0.7, 0.9)
                position, momentum, force = white, rng.standard_normal(white.shape), gradient
                energy = (position**2 + momentum**2).sum(axis=0) / 2 - ratio
                for kick in (angle / 2, angle):
                    momentum = momentum - kick * force
                    position, momentum = (
                        np.cos(angle) * position + np.sin(angle) * momentum,
                        np.cos(angle) * momentum - np.sin(angle) * position,
                    )
                    new_eta, potential, force = self._evaluate(position)
                momentum -= angle / 2 * force
                new_ratio = self._log_ratio(new_eta, potential)
                energy -= (position**2 + momentum**2).sum(axis=0) / 2 - new_ratio
                accept = energy + rng.standard_exponential(len(energy)) > 0
                white, gradient = (
                    np.where(accept, position, white),
                    np.where(accept, force, gradient),
                )
                etas[t] = eta = np.where(accept, new_eta, eta)
                ratios[t] = ratio = np.where(accept, new_ratio, ratio)
                moves += accept
        eta = etas.transpose(1, 2, 0).reshape(len(white), -1)
        levels = self.target.region.draw_levels(eta, rng)
        return Run(eta, levels, len(ratio), ratios.T.ravel(), np.min(moves) / length), white

    def bridge_terms(self, run: Run, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """log(posterior / Laplace fit) at the chains' draws and at that fit's own."""
        eta, potential, _ = self._evaluate(rng.standard_normal(run.eta.shape))
        at_draws = run.log_ratios.reshape(run.chains, -1)
        return self._log_scale + at_draws, self._log_scale + self._log_ratio(eta, potential)
