"""B-splines on equal intervals of [0, 1], and banded sums over their Gauss nodes."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayesadapt.numerics import legendre
from bayesadapt.numerics.compiled import dot, exp, kernel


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
def add_gram(nodes: Nodes, masses: np.ndarray, band: np.ndarray) -> None:
    """Add Σ mass · BBᵀ over the nodes to a banded matrix."""
    _, order, count = nodes.values.shape
    for k in range(len(nodes.shape)):
        values = nodes.values[nodes.shape[k]]
        for i in range(order):
            for j in range(i + 1):
                total = 0.0
                for g in range(count):
                    total += values[i, g] * values[j, g] * masses[k, g]
                band[k + i, i - j] += total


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


@kernel
def _at_node(nodes: Nodes, k: int, g: int, columns: np.ndarray, x: np.ndarray) -> None:
    """Many splines, one per column, at node g of interval k."""
    values, shape = nodes.values, nodes.shape[k]
    if values.shape[1] == 4:  # one pass for the usual order is twice as fast
        a, b, c, e = (
            values[shape, 0, g],
            values[shape, 1, g],
            values[shape, 2, g],
            values[shape, 3, g],
        )
        for d in range(len(x)):
            x[d] = (
                a * columns[k, d]
                + b * columns[k + 1, d]
                + c * columns[k + 2, d]
                + e * columns[k + 3, d]
            )
        return
    for d in range(len(x)):
        x[d] = 0.0
    for i in range(values.shape[1]):
        value = values[shape, i, g]
        for d in range(len(x)):
            x[d] += value * columns[k + i, d]


@kernel
def exp_at_nodes(nodes: Nodes, columns: np.ndarray) -> np.ndarray:
    """exp of many splines, one per column, at every node: shape (intervals · nodes, splines)."""
    count, x = len(nodes.weights), np.empty(columns.shape[1])
    result = np.empty((len(nodes.shape) * count, len(x)))
    for node in range(len(result)):
        _at_node(nodes, node // count, node % count, columns, x)
        for d in range(len(x)):
            result[node, d] = exp(x[d])
    return result


@kernel
def exp_integrals(nodes: Nodes, columns: np.ndarray) -> np.ndarray:
    """∫ exp of each column's spline, by Kahan's summation, since n multiplies its error."""
    size = columns.shape[1]
    total, part, x = np.zeros(size), np.zeros(size), np.empty(size)
    for k in range(len(nodes.shape)):
        for g in range(len(nodes.weights)):
            _at_node(nodes, k, g, columns, x)
            weight = nodes.weights[g]
            for d in range(size):
                part[d] += weight * exp(x[d])
        for d in range(size):
            before = total[d]
            total[d] += part[d]
            part[d] -= total[d] - before
    return total


@kernel
def exp_means(nodes: Nodes, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean over columns of exp(spline) at every node, shape (intervals, nodes)."""
    means, x = np.empty((len(nodes.shape), len(nodes.weights))), np.empty(len(weights))
    for k in range(len(nodes.shape)):
        for g in range(len(nodes.weights)):
            _at_node(nodes, k, g, columns, x)
            for d in range(len(x)):
                x[d] = exp(x[d])
            means[k, g] = dot(x, weights)
    return means


@kernel
def root_distances(nodes: Nodes, columns: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """∫ (exp(spline / 2) - root)² for each column, given the root at the nodes."""
    total, x = np.zeros(columns.shape[1]), np.empty(columns.shape[1])
    for k in range(len(nodes.shape)):
        for g in range(len(nodes.weights)):
            _at_node(nodes, k, g, columns, x)
            weight, root = nodes.weights[g], roots[k, g]
            for d in range(len(x)):
                gap = exp(x[d] / 2) - root
                total[d] += weight * gap * gap
    return total


@kernel
def exp_remainders(nodes: Nodes, masses: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Σ mass · (eˣ - 1 - x - x²/2) over the nodes, for many splines x, one per column."""
    order, size = nodes.values.shape[1], columns.shape[1]
    total, x, last_large = np.zeros(size), np.empty(size), -1
    for j in range(len(columns)):
        large = 0
        for d in range(size):
            large += abs(columns[j, d]) > 0.5
        last_large, k = j if large else last_large, j - order + 1
        for g in range(len(nodes.weights) if k >= 0 else 0):
            _at_node(nodes, k, g, columns, x)
            mass = masses[k, g]
            if last_large >= k:
                for d in range(size):
                    total[d] += mass * (exp(x[d]) - 1 - x[d] * (1 + x[d] / 2))
                continue
            # A spline is no larger than its coefficients, so the series is good to 10^-8 of itself.
            for d in range(size):
                u, u2 = x[d], x[d] * x[d]
                head = (1 / 6 + u * (1 / 24)) + u2 * (1 / 120 + u * (1 / 720))
                tail = (1 / 5040 + u * (1 / 40320)) + u2 * (1 / 362880)
                total[d] += mass * u * u2 * (head + u2 * u2 * tail)
    return total
