"""B-splines on equal intervals of [0, 1], and banded sums over their Gauss nodes."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayesadapt.numerics import banded, legendre
from bayesadapt.numerics.compiled import exp, kernel


class Nodes(NamedTuple):
    """A basis at the Gauss nodes of its intervals. Interior intervals share one shape."""

    shape: np.ndarray
    """For each interval, its row of ``values``."""
    values: np.ndarray
    """(shapes, order, nodes): the B-splines that are not zero on an interval."""
    weights: np.ndarray
    """(nodes,): summed over all intervals they give one."""


@dataclass(frozen=True)
class Basis:
    """The ``intervals + order - 1`` B-splines of one order (degree + 1).

    Clamped knots repeat at 0 and 1; unclamped ones continue with equal spacing.
    """

    intervals: int
    order: int
    clamped: bool = True

    @property
    def dimension(self) -> int:
        return self.intervals + self.order - 1

    @property
    def edges(self) -> np.ndarray:
        return np.arange(self.intervals + 1) / self.intervals

    @property
    def knots(self) -> np.ndarray:
        knots = np.arange(1 - self.order, self.intervals + self.order) / self.intervals
        return knots.clip(0, 1) if self.clamped else knots

    @lru_cache(maxsize=256)  # noqa: B019 - bases are small values, equal across instances
    def nodes(self, count: int) -> Nodes:
        """Tabulate the basis at ``count`` Gauss nodes per interval."""
        order = self.order
        small = Basis(min(self.intervals, 2 * order - 1), order, self.clamped)
        x = legendre.composite(small.edges, count)[0].reshape(small.intervals, 1, count)
        knots = sliding_window_view(small.knots, 2 * order)[:, :, None]
        values = np.ones_like(x)
        for degree in range(1, order):  # de Boor's recursion
            left, right = knots[:, order - degree : order], knots[:, order : order + degree]
            rising = values * (x - left) / (right - left)
            gap = np.zeros_like(x)
            values = np.hstack([values - rising, gap]) + np.hstack([gap, rising])
        k = np.arange(self.intervals)
        shape = np.maximum(np.minimum(k, order - 1), k - self.intervals + small.intervals)
        return Nodes(shape, values, legendre.gauss(count)[1] / self.intervals)

    @cached_property
    def _pieces(self) -> np.ndarray:
        """(intervals, order, order): Legendre coefficients of each interval's B-splines."""
        nodes = self.nodes(self.order)
        return (nodes.values @ legendre.to_coefficients(self.order))[nodes.shape]

    def sums(self, measure: Any) -> np.ndarray:
        """Σ B(Xᵢ), for anything with a sample's ``moments``. It adds up over samples."""
        local = np.einsum("kid,kd->ki", self._pieces, measure.moments(self.edges, self.order - 1))
        total = np.zeros(self.dimension)
        for i in range(self.order):
            total[i : i + self.intervals] += local[:, i]
        return total

    @lru_cache(maxsize=256)  # noqa: B019
    def areas(self) -> np.ndarray:
        """∫ B."""
        nodes = self.nodes(self.order)
        return gather(nodes, np.tile(nodes.weights, (self.intervals, 1)))

    def pieces(self, coefficients: np.ndarray) -> np.ndarray:
        """Legendre coefficients of splines on each interval: (..., J) -> (..., K, order)."""
        windows = sliding_window_view(coefficients, self.order, axis=-1)
        return np.ascontiguousarray(np.einsum("...ki,kid->...kd", windows, self._pieces))

    def evaluate(self, coefficients: np.ndarray, x: np.ndarray) -> np.ndarray:
        """One spline at points of [0, 1]."""
        return legendre.evaluate_pieces(self.pieces(coefficients), x)


@kernel
def at_nodes(nodes: Nodes, coefficients: np.ndarray) -> np.ndarray:
    """One spline at every node, shape (intervals, nodes)."""
    _, order, count = nodes.values.shape
    result = np.zeros((len(nodes.shape), count))
    for k in range(len(nodes.shape)):
        values = nodes.values[nodes.shape[k]]
        for i in range(order):
            for g in range(count):
                result[k, g] += values[i, g] * coefficients[k + i]
    return result


@kernel
def exp_masses(nodes: Nodes, coefficients: np.ndarray, scale: float) -> np.ndarray:
    """Each node's term of scale · ∫ exp(spline), shape (intervals, nodes)."""
    masses = at_nodes(nodes, coefficients)
    flat = masses.reshape(-1)
    for i in range(len(flat)):
        flat[i] = exp(min(flat[i], 300.0))
    for k in range(len(masses)):
        for g in range(len(nodes.weights)):
            masses[k, g] *= scale * nodes.weights[g]
    return masses


@kernel
def gather(nodes: Nodes, masses: np.ndarray) -> np.ndarray:
    """Σ mass · B over the nodes: the transpose of :func:`at_nodes`."""
    _, order, count = nodes.values.shape
    result = np.zeros(len(nodes.shape) + order - 1)
    for k in range(len(nodes.shape)):
        values = nodes.values[nodes.shape[k]]
        for i in range(order):
            total = 0.0
            for g in range(count):
                total += values[i, g] * masses[k, g]
            result[k + i] += total
    return result


@kernel
def precision(
    nodes: Nodes, masses: np.ndarray, rows: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    """The band of Σ mass · BBᵀ + Aᵀ diag(penalties) A, for the band ``rows`` of A."""
    _, order, count = nodes.values.shape
    band = np.zeros((len(rows), max(order, rows.shape[1])))
    banded.add_penalty(rows, penalties, band)
    for k in range(len(nodes.shape)):
        values = nodes.values[nodes.shape[k]]
        for i in range(order):
            for j in range(i + 1):
                total = 0.0
                for g in range(count):
                    total += values[i, g] * values[j, g] * masses[k, g]
                band[k + i, i - j] += total
    return band


@kernel
def variance_at_nodes(nodes: Nodes, covariance: np.ndarray) -> np.ndarray:
    """A random spline's variance at every node, from the band of its coefficients' covariance."""
    _, order, count = nodes.values.shape
    result = np.zeros((len(nodes.shape), count))
    for k in range(len(nodes.shape)):
        values = nodes.values[nodes.shape[k]]
        for i in range(order):
            for j in range(i + 1):
                entry = covariance[k + i, i - j] * (1 if i == j else 2)
                for g in range(count):
                    result[k, g] += entry * values[i, g] * values[j, g]
    return result
