r"""The integral that every engine computes, and what an engine returns.

With :math:`S(\eta)=\int\exp(\eta^TB)` and the level s of :mod:`~bayesadapt.logspline.region`,

.. math::
    \text{evidence} = \frac{n^n}{\Gamma(n)} \iint \exp(\eta^T T - nS(\eta))\,d\Pi(\eta-s)\,ds.

The exponent is concave and couples only neighbouring coefficients, so all steps cost O(J).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import gammaln

from bayesadapt.logspline.region import Region, add_penalty
from bayesadapt.numerics import bsplines
from bayesadapt.numerics.bsplines import Basis, Nodes
from bayesadapt.protocols import Diagnostics

ERROR_LIMIT = 0.3
"""A log evidence with a larger standard error is unreliable."""
LEAST_N = 0.25
"""Below this tempered n, the level spreads too far for a filter or a chain to follow."""
_NODE_COUNTS = (1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 26, 32, 48, 64, 96, 128)


@dataclass(frozen=True)
class Target:
    """A basis, a prior and the data, which enter through T = Σ B(Xᵢ) and a real n > 0 alone."""

    basis: Basis
    region: Region
    statistic: np.ndarray
    n: float
    node_count: int

    @classmethod
    def of(cls, basis: Basis, region: Region, statistic: np.ndarray, n: float) -> "Target":
        """Choose the Gauss rule for splines about as steep as the posterior's will be."""
        target = cls(basis, region, statistic, float(n), basis.order)
        swing = np.minimum(2 / np.sqrt(statistic.clip(min=0) + 0.1), 2 * region.bounds)
        swing[::2] = 0
        return target.resolving((target.rough_fit() - swing)[:, None], 1e-3)

    @cached_property
    def nodes(self) -> Nodes:
        return self.basis.nodes(self.node_count)

    @property
    def rounding_error(self) -> float:
        """What double precision leaves of a log likelihood."""
        return 1e-15 * self.n

    @cached_property
    def log_constant(self) -> float:
        """log(nⁿ e⁻ⁿ / Γ(n)), less the prior's log normaliser."""
        n = self.n
        stirling = np.log(n / (2 * np.pi)) / 2 - 1 / (12 * n)
        return (stirling if n > 1e3 else n * np.log(n) - n - gammaln(n)) - self.region.log_size

    def rough_fit(self) -> np.ndarray:
        """The log of a smoothed histogram, as coefficients."""
        uniform = np.tile(self.n * self.nodes.weights, (self.basis.intervals, 1))
        expected = bsplines.gather(self.nodes, uniform)
        return np.log((self.statistic.clip(min=0) + 0.5) / (expected + 0.5))

    def masses(self, eta: np.ndarray) -> np.ndarray:
        """Each node's term of nS(η), shape (intervals, nodes)."""
        return (
            self.n * self.nodes.weights * np.exp(bsplines.at_nodes(self.nodes, eta).clip(max=300))
        )

    def exponent(self, eta: np.ndarray) -> np.ndarray:
        """ηᵀT - n(S(η) - 1) for columns of η."""
        return self.statistic @ eta - self.n * (integrals(self.nodes, eta) - 1)

    def precision(self, masses: np.ndarray, penalties: np.ndarray) -> np.ndarray:
        """The band of Σ mass · BBᵀ + Aᵀ diag(penalties) A."""
        width = max(self.basis.order, self.region.rows.shape[1])
        band = np.zeros((self.basis.dimension, width))
        bsplines.add_gram(self.nodes, masses, band)
        add_penalty(self.region.rows, penalties, band)
        return band

    def rule_error(self, theta: np.ndarray) -> float:
        """The Gauss rule's typical error in the log likelihood, over columns of θ."""
        if self.basis.order == 1:
            return 0.0
        theta = theta - theta.max(axis=0)
        finer = self.basis.nodes(self.node_count + 2 + self.node_count // 3)
        ratios = integrals(self.nodes, theta) / integrals(finer, theta)
        return max(float(self.n * np.abs(np.log(ratios)).mean()) - self.rounding_error, 0.0)

    def resolving(self, theta: np.ndarray, tolerance: float) -> "Target":
        """This target, with as many more nodes as it takes to integrate the columns of θ."""
        target = self
        for count in _NODE_COUNTS:
            if count > target.node_count:
                if target.rule_error(theta) <= tolerance:
                    break
                target = replace(target, node_count=count)
        return target


def integrals(nodes: Nodes, columns: np.ndarray) -> np.ndarray:
    """S for each column."""
    if columns.shape[1] == 1:  # the kernel is fast only across columns
        spline = bsplines.at_nodes(nodes, np.ascontiguousarray(columns[:, 0])).clip(-700, 700)
        return (np.exp(spline) @ nodes.weights).sum(keepdims=True)
    return bsplines.exp_integrals(nodes, np.ascontiguousarray(columns))


@dataclass(frozen=True)
class Solution:
    """An engine's answer."""

    log_evidence: float
    log_evidence_se: float
    diagnostics: Diagnostics
    theta: np.ndarray
    """Posterior draws as columns, shape (J, draws)."""
    weights: np.ndarray
    sampler: Callable[[int, np.random.Generator], np.ndarray]
    """Gives fresh, equally weighted draws as columns."""
    chains: np.ndarray | None = None
    """For MCMC, θ with shape (chain, draw, J)."""


class Engine(Protocol):
    def solve(self, target: Target, rng: np.random.Generator) -> Solution:
        """Raises UnreliableError only if it has no answer at all."""


def default_tolerance(target: Target) -> float:
    """The standard error to aim for: large models differ by far more than small ones do."""
    return float(np.clip(0.03 * target.basis.dimension / 80, 0.03, 0.18))


def default_draws(target: Target) -> int:
    """Draws to keep. A large model's losses average over many coordinates, so it needs fewer."""
    return int(np.clip(2 ** np.ceil(np.log2(20_000 / target.basis.dimension)), 64, 2048))


def imprecision(error: float, remedy: str) -> str | None:
    """The problem, if any, with a standard error."""
    if error <= ERROR_LIMIT:
        return None
    return f"the log evidence has standard error {error:.2g}, above {ERROR_LIMIT}. {remedy}"
