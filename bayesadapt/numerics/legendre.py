"""Gauss-Legendre rules and Legendre moments on a partition of an interval."""

from functools import cache

import numpy as np

from bayesadapt.numerics.compiled import inlined, kernel, summing_kernel

_RUN = 256


@cache
def gauss(nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes in [-1, 1], and weights that sum to one."""
    points, weights = np.polynomial.legendre.leggauss(nodes)
    return points, weights / weights.sum()


@cache
def to_values(nodes: int) -> np.ndarray:
    """The matrix M for which ``coefficients @ M`` is a Legendre series at the Gauss nodes."""
    return np.polynomial.legendre.legvander(gauss(nodes)[0], nodes - 1).T.copy()


@cache
def to_coefficients(nodes: int) -> np.ndarray:
    """The inverse of :func:`to_values`."""
    return np.linalg.inv(to_values(nodes))


def composite(edges: np.ndarray, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Sorted nodes and weights of the Gauss rule on every cell."""
    points, weights = gauss(nodes)
    widths = np.diff(edges)[:, None]
    return (edges[:-1, None] + widths * ((points + 1) / 2)).ravel(), (widths * weights).ravel()


@kernel
def _recurrence(terms: int) -> np.ndarray:
    """Bonnet's P_{d+1} = (1 + c_d) u P_d - c_d P_{d-1}: the c_d."""
    ratios = np.empty(terms)
    for d in range(terms):
        ratios[d] = d / (d + 1)
    return ratios


@inlined
def _add_atom(row: np.ndarray, ratios: np.ndarray, u: float, mass: float) -> None:
    previous, current = 0.0, mass
    for d in range(len(row)):
        row[d] += current
        previous, current = current, u * current + ratios[d] * (u * current - previous)


@summing_kernel
def atom_moments(x: np.ndarray, masses: np.ndarray, edges: np.ndarray, degree: int) -> np.ndarray:
    """Legendre moments per cell of atoms at sorted ``x``; one mass may stand for all."""
    cells, stride = len(edges) - 1, int(len(masses) > 1)
    moments, ratios = np.zeros((cells, degree + 1)), _recurrence(degree + 1)
    u, previous, current = np.empty(_RUN), np.empty(_RUN), np.empty(_RUN)
    i = 0
    while i < len(x) and x[i] < edges[0]:
        i += 1
    for cell in range(cells):
        left, right = edges[cell], edges[cell + 1]
        scale, count = 2 / (right - left), _RUN
        limit = np.nextafter(right, np.inf) if cell == cells - 1 else right
        while count == _RUN:  # a run of atoms at a time, so that the recurrence vectorises
            rest, weights, count = x[i : i + _RUN], masses[i * stride :], 0
            while count < len(rest) and rest[count] < limit:
                count += 1
            for k in range(count):
                u[k], previous[k], current[k] = (
                    (rest[k] - left) * scale - 1,
                    0.0,
                    weights[k * stride],
                )
            for d in range(degree + 1):
                total, ratio = 0.0, ratios[d]
                for k in range(count):
                    value = current[k]
                    total += value
                    current[k] = u[k] * value + ratio * (u[k] * value - previous[k])
                    previous[k] = value
                moments[cell, d] += total
            i += count
    return moments


@kernel
def _linear_moments(
    knots: np.ndarray,
    ends: np.ndarray,
    edges: np.ndarray,
    degree: int,
    points: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    moments, ratios = np.zeros((len(edges) - 1, degree + 1)), _recurrence(degree + 1)
    part, lost = np.empty(degree + 1), np.empty(degree + 1)
    piece = 0
    for cell in range(len(edges) - 1):
        left, right, row = edges[cell], edges[cell + 1], moments[cell]
        scale = 2 / (right - left)
        for d in range(degree + 1):
            lost[d] = 0.0
        while piece < len(ends) and knots[piece] < right:
            start, stop = max(left, knots[piece]), min(right, knots[piece + 1])
            if stop > start:
                slope = (ends[piece, 1] - ends[piece, 0]) / (knots[piece + 1] - knots[piece])
                for d in range(degree + 1):
                    part[d] = lost[d]
                for g in range(len(points)):
                    step = (stop - start) * (points[g] + 1) / 2
                    height = ends[piece, 0] + slope * (start - knots[piece] + step)
                    mass = height * weights[g] * (stop - start)
                    _add_atom(part, ratios, (start - left + step) * scale - 1, mass)
                # Kahan's summation: n = 10^12 multiplies whatever rounding loses here.
                for d in range(degree + 1):
                    total = row[d] + part[d]
                    lost[d] = part[d] - (total - row[d])
                    row[d] = total
            if knots[piece + 1] > right:
                break
            piece += 1
    return moments


def linear_moments(
    knots: np.ndarray, ends: np.ndarray, edges: np.ndarray, degree: int
) -> np.ndarray:
    """Exact Legendre moments per cell of the function that is linear between ``knots``.

    ``ends[i]`` holds its values at the left and the right end of piece i.
    """
    return _linear_moments(knots, ends, edges, degree, *gauss((degree + 3) // 2))


@kernel
def evaluate_pieces(coefficients: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Evaluate Legendre series, one row per equal cell of [0, 1], at points inside [0, 1]."""
    cells, terms = coefficients.shape
    values, ratios = np.empty(len(x)), _recurrence(terms)
    for i in range(len(x)):
        cell = min(int(x[i] * cells), cells - 1)
        # Agree with the edges k / cells where rounding in x * cells would not.
        if cell + 1 < cells and x[i] >= (cell + 1) / cells:
            cell += 1
        elif x[i] < cell / cells:
            cell -= 1
        u = 2 * (x[i] * cells - cell) - 1
        total, previous, current = 0.0, 0.0, 1.0
        for d in range(terms):
            total += coefficients[cell, d] * current
            previous, current = current, u * current + ratios[d] * (u * current - previous)
        values[i] = total
    return values
