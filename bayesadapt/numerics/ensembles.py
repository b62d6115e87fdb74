"""Sums over the Gauss nodes for many splines at once. Each is a column, so loops vectorise."""

import math

import numpy as np

from bayesadapt.numerics.bsplines import Nodes
from bayesadapt.numerics.compiled import dot, exp, inlined, kernel, polynomial

MILD = 0.1
"""A random spline with a smaller standard deviation may go through a series."""
_ODD, _EVEN = (tuple(np.float32(1 / math.factorial(k)) for k in ks) for ks in ((7, 5, 3), (6, 4)))


@inlined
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


@inlined
def _least(a: float, b: float) -> float:
    return a if a < b else b


@inlined
def _most(a: float, b: float) -> float:
    return a if a > b else b


@kernel
def extremes(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's least and greatest coefficient."""
    low, high = columns[0].copy(), columns[0].copy()
    last = len(columns) - 1
    for j in range(1, len(columns), 3):  # three rows a pass, since stores are the bottleneck
        a, b, c = columns[j], columns[min(j + 1, last)], columns[min(j + 2, last)]
        for d in range(len(low)):
            low[d] = _least(_least(a[d], b[d]), _least(c[d], low[d]))
            high[d] = _most(_most(a[d], b[d]), _most(c[d], high[d]))
    return low, high


@kernel
def room(
    rows: np.ndarray, bounds: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The length and the start of the range of s for which |A(column - s)| ≤ bounds.

    If A takes differences, s is the first coefficient, and the length says if they are in bounds.
    """
    size, count = columns.shape
    if rows.shape[1] == 1:
        lengths, starts = extremes(columns)
        for d in range(count):
            lengths[d] = max(2 * bounds[0] - (starts[d] - lengths[d]), 0.0)
            starts[d] -= bounds[0]
        return lengths, starts
    inside, z = np.ones(count), np.zeros(count)
    for j in range(size):
        for k in range(min(rows.shape[1], j + 1)):
            weight, earlier, bound = rows[j, k], columns[j - k], bounds[j]
            for d in range(count):
                z[d] += weight * earlier[d]
        for d in range(count):
            inside[d], z[d] = inside[d] if abs(z[d]) <= bound else 0.0, 0.0
    return inside, columns[0].copy()


@kernel
def exp_remainders(
    nodes: Nodes, masses: np.ndarray, columns: np.ndarray, mild: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The even and the odd part of Σ mass · (eˣ - 1 - x - x²/2), for each column's spline x.

    On an interval that is ``mild``, a cubic takes a series in single precision. That is three
    times as fast, and errs by about 10⁻⁶ there: a cubic's coefficients cannot cancel much.
    """
    size, cubic = columns.shape[1], nodes.values.shape[1] == 4
    even, odd, x = np.zeros(size), np.zeros(size), np.empty(size)
    recent, parts = np.empty((4, size), np.float32), np.zeros((2, size), np.float32)
    for j in range(len(columns)):
        k, slot = j + 1 - nodes.values.shape[1], j & 3
        for d in range(size):
            recent[slot, d] = columns[j, d]
        for g in range(len(nodes.weights) if k >= 0 else 0):
            if cubic and mild[k]:
                _add_series(nodes.values[nodes.shape[k], :, g], masses[g, k], recent, k, parts)
                continue
            _at_node(nodes, k, g, columns, x)
            half = masses[g, k] / 2
            for d in range(size):
                rising = exp(x[d])
                even[d] += half * (rising + 1 / rising - 2 - x[d] * x[d])
                odd[d] += half * (rising - 1 / rising - 2 * x[d])
        if j & 15 == 15 or j == len(columns) - 1:
            for d in range(size):
                even[d], odd[d] = even[d] + parts[0, d], odd[d] + parts[1, d]
                parts[0, d] = parts[1, d] = 0
    return even, odd


@inlined
def _add_series(
    values: np.ndarray, mass: float, recent: np.ndarray, k: int, parts: np.ndarray
) -> None:
    """``recent`` holds coefficient j in its row j mod 4."""
    a, b = np.float32(values[-k & 3]), np.float32(values[1 - k & 3])
    c, e = np.float32(values[2 - k & 3]), np.float32(values[3 - k & 3])
    weight, even, odd = np.float32(mass), parts[0], parts[1]
    for d in range(len(odd)):
        x = a * recent[0, d] + b * recent[1, d] + c * recent[2, d] + e * recent[3, d]
        square = x * x
        term = weight * square
        even[d] += term * square * polynomial(_EVEN, square)
        odd[d] += term * x * polynomial(_ODD, square)


@kernel
def exp_excess(
    nodes: Nodes, masses: np.ndarray, columns: np.ndarray, curvature: float
) -> tuple[np.ndarray, np.ndarray]:
    """Σ mass · (eˣ - 1 - x - curvature · x²/2) for each column, and its gradient."""
    size = columns.shape[1]
    total, gradient, x = np.zeros(size), np.zeros(columns.shape), np.empty(size)
    for k in range(len(nodes.shape)):
        for g in range(len(nodes.weights)):
            _at_node(nodes, k, g, columns, x)
            mass = masses[g, k]
            for d in range(size):
                u = x[d]
                x[d] = mass * (exp(u) - 1 - curvature * u)
                total[d] += x[d] - mass * u * (1 - curvature + curvature * u / 2)
            for i in range(nodes.values.shape[1]):
                value, j = nodes.values[nodes.shape[k], i, g], k + i
                for d in range(size):
                    gradient[j, d] += value * x[d]
    return total, gradient
