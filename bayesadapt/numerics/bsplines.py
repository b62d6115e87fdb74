"""B-splines on equal intervals of [0, 1], and banded sums over their Gauss nodes."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayesadapt.numerics import banded, legendre
from bayesadapt.numerics.compiled import exp, inlined, kernel


class Nodes(NamedTuple):
    """A basis at the Gauss nodes of its intervals. Interior intervals share one shape."""

    shape: np.ndarray
    """For each interval, its row of ``values``."""
    values: np.ndarray
    """(shapes, order, nodes): the B-splines that are not zero on an interval."""
    weights: np.ndarray
    """(nodes,): summed over all intervals they give one."""
    starts: np.ndarray
    """(shapes + 1,): the first interval of each shape, and the end of the last."""

    @classmethod
    def of(cls, shape: np.ndarray, values: np.ndarray, weights: np.ndarray) -> "Nodes":
        return cls(shape, values, weights, np.searchsorted(shape, np.arange(len(values) + 1)))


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
        small = Basis(
            min(self.intervals, 2 * order - 1 if self.clamped else 1), order, self.clamped
        )
        x = legendre.composite(small.edges, count)[0].reshape(small.intervals, 1, count)
        knots = sliding_window_view(small.knots, 2 * order)[:, :, None]
        values = np.ones_like(x)
        for degree in range(1, order):  # de Boor's recursion
            left, right = knots[:, order - degree : order], knots[:, order : order + degree]
            rising = values * (x - left) / (right - left)
            gap = np.zeros_like(x)
            values = np.hstack([values - rising, gap]) + np.hstack([gap, rising])
        k = np.arange(self.intervals)
        shape = np.maximum(
            np.minimum(k, small.intervals // 2), k - self.intervals + small.intervals
        )
        return Nodes.of(shape, values, legendre.gauss(count)[1] / self.intervals)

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
        return gather(nodes, np.outer(nodes.weights, np.ones(self.intervals)))

    def pieces(self, coefficients: np.ndarray) -> np.ndarray:
        """Legendre coefficients of splines on each interval: (..., J) -> (..., K, order)."""
        windows = sliding_window_view(coefficients, self.order, axis=-1)
        return np.ascontiguousarray(np.einsum("...ki,kid->...kd", windows, self._pieces))

    def evaluate(self, coefficients: np.ndarray, x: np.ndarray) -> np.ndarray:
        """One spline at points of [0, 1]."""
        return legendre.evaluate_pieces(self.pieces(coefficients), x)


@inlined
def _run(nodes: Nodes, shape: int) -> range:
    """The intervals that have one shape. Loops are innermost over these, and unsigned for speed."""
    first, stop = nodes.starts[shape], nodes.starts[shape + 1]
    return range(np.uint64(first), np.uint64(stop))


@kernel
def at_nodes(nodes: Nodes, coefficients: np.ndarray) -> np.ndarray:
    """One spline at every node, shape (nodes, intervals)."""
    result = np.zeros((len(nodes.weights), len(nodes.shape)))
    for shape, i, g in np.ndindex(nodes.values.shape):
        value, later = nodes.values[shape, i, g], coefficients[i:]
        for k in _run(nodes, shape):
            result[g, k] += value * later[k]
    return result


@kernel
def _transposed(array: np.ndarray) -> np.ndarray:
    result = np.empty(array.shape[::-1])
    for j in range(array.shape[1]):
        for i in range(array.shape[0]):
            result[j, i] = array[i, j]
    return result


@kernel
def exp_masses(nodes: Nodes, coefficients: np.ndarray, scale: float) -> np.ndarray:
    """Each node's term of scale · ∫ exp(spline), shape (nodes, intervals)."""
    masses = at_nodes(nodes, coefficients)
    for g in range(len(masses)):
        weight = scale * nodes.weights[g]
        for k in range(masses.shape[1]):
            masses[g, k] = weight * exp(masses[g, k] if masses[g, k] < 300 else 300.0)
    return masses


@kernel
def gather(nodes: Nodes, masses: np.ndarray) -> np.ndarray:
    """Σ mass · B over the nodes: the transpose of :func:`at_nodes`."""
    result = np.zeros(len(nodes.shape) + nodes.values.shape[1] - 1)
    for shape, i, g in np.ndindex(nodes.values.shape):
        value, later = nodes.values[shape, i, g], result[i:]
        for k in _run(nodes, shape):
            later[k] += value * masses[g, k]
    return result


@kernel
def precision(
    nodes: Nodes, masses: np.ndarray, rows: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    """The band of Σ mass · BBᵀ + Aᵀ diag(penalties) A, for the band ``rows`` of A."""
    values = nodes.values
    diagonals = np.zeros((max(values.shape[1], rows.shape[1]), len(rows)))
    for shape, i, g in np.ndindex(values.shape):
        for j in range(i + 1):
            value, later = values[shape, i, g] * values[shape, j, g], diagonals[i - j, i:]
            for k in _run(nodes, shape):
                later[k] += value * masses[g, k]
    band = _transposed(diagonals)
    banded.add_penalty(rows, penalties, band)
    return band


@kernel
def variance_at_nodes(nodes: Nodes, covariance: np.ndarray) -> np.ndarray:
    """A random spline's variance at every node, from the band of its coefficients' covariance."""
    values, diagonals = nodes.values, _transposed(covariance)
    result = np.zeros((len(nodes.weights), len(nodes.shape)))
    for shape, i, g in np.ndindex(values.shape):
        for j in range(i + 1):
            value, later = values[shape, i, g] * values[shape, j, g], diagonals[i - j, i:]
            for k in _run(nodes, shape):
                result[g, k] += (value if i == j else 2 * value) * later[k]
    return result
