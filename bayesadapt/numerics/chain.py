r"""Exact sums over the paths of a trellis, for likelihoods of the form exp(gain) / cost^n.

A path collects a gain at each node and a cost on each edge. Since
:math:`S^{-n} = \int t^n e^{-tS} d\log t / \Gamma(n)`, the sum of exp(gain) / cost^n over all
paths is a one-dimensional integral of sums that the forward recursion gives exactly.
"""

import heapq
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from bayesadapt.numerics.compiled import exp, kernel
from bayesadapt.numerics.montecarlo import normalise

_NEGLIGIBLE = 25.0


class Trellis(NamedTuple):
    """A graph that is walked for ``len(shape)`` steps. Edges are sorted by their target."""

    first: np.ndarray
    """(nodes + 1,): the edges into node v are first[v]:first[v + 1]."""
    source: np.ndarray
    """(edges,)"""
    cost: np.ndarray
    """(shapes, edges), not negative."""
    shape: np.ndarray
    """(steps,): each step's row of ``cost``."""
    start: np.ndarray
    """(nodes,): log weight of starting there; -inf forbids it."""
    gain: np.ndarray
    """(steps, nodes): log weight of arriving there."""


@kernel
def _arrivals(
    trellis: Trellis, t: float, step: int, node: int, before: np.ndarray, terms: np.ndarray
) -> tuple[float, float]:
    """Fill in the weights of the edges into a node; return their log scale and their sum."""
    first, count = trellis.first[node], trellis.first[node + 1] - trellis.first[node]
    row, top, total = trellis.shape[step], -np.inf, 0.0
    for e in range(count):
        terms[e] = before[trellis.source[first + e]] - t * trellis.cost[row, first + e]
        top = max(top, terms[e])
    for e in range(count):
        terms[e] = exp(terms[e] - top)
    for e in range(count):
        total += terms[e]
    return top, total


@kernel
def forward(trellis: Trellis, t: float) -> np.ndarray:
    """(steps + 1, nodes): log Σ exp(gain - t · cost) over the paths that have reached a node."""
    steps, nodes = trellis.gain.shape
    sums, terms = np.empty((steps + 1, nodes)), np.empty(len(trellis.source))
    for node in range(nodes):
        sums[0, node] = trellis.start[node]
    for step in range(steps):
        before = sums[step]
        for node in range(nodes):
            top, total = _arrivals(trellis, t, step, node, before, terms)
            sums[step + 1, node] = trellis.gain[step, node] + top + np.log(total)
    return sums


@kernel
def _backward(
    trellis: Trellis, t: float, sums: np.ndarray, paths: np.ndarray, u: np.ndarray
) -> None:
    """Complete paths whose last node is given."""
    terms = np.empty(len(trellis.source))
    for step in range(len(trellis.shape) - 1, -1, -1):
        for i in range(len(paths)):
            node = paths[i, step + 1]
            left = u[i, step] * _arrivals(trellis, t, step, node, sums[step], terms)[1]
            e, count = 0, trellis.first[node + 1] - trellis.first[node]
            while e < count - 1 and left > terms[e]:
                left -= terms[e]
                e += 1
            paths[i, step] = trellis.source[trellis.first[node] + e]


def log_path_sum(trellis: Trellis, t: float) -> float:
    """log Σ exp(gain - t · cost) over all paths."""
    return normalise(forward(trellis, t)[-1])[1]


def log_t_grid(n: float, least_cost: float, most_cost: float) -> tuple[float, float, int]:
    """Start, spacing and size of a trapezoid rule in log t that is good to 10^-8 for any path."""
    margin, spacing = 9 / np.sqrt(n) + 40 / n, min(n**-0.5, 0.25)
    low, high = (
        np.log(n / most_cost) - margin,
        np.log(n / least_cost) + min(margin, 6 - np.log(min(n, 1))),
    )
    return low, spacing, int((high - low) / spacing) + 2


@dataclass(frozen=True)
class PathPosterior:
    """The law on paths proportional to exp(gain) / cost^n."""

    trellis: Trellis
    log_total: float
    """log Σ exp(gain) / cost^n."""
    t: np.ndarray
    shares: np.ndarray

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Independent paths as nodes, shape (size, steps + 1)."""
        steps = len(self.trellis.shape)
        batches = []
        for t, count in zip(self.t, rng.multinomial(size, self.shares), strict=True):
            if count:
                sums, paths = forward(self.trellis, t), np.empty((count, steps + 1), np.int64)
                paths[:, -1] = rng.choice(sums.shape[1], count, p=normalise(sums[-1])[0])
                _backward(self.trellis, t, sums, paths, rng.random((count, steps)))
                batches.append(paths)
        return rng.permutation(np.concatenate(batches))


def solve(trellis: Trellis, n: float, least_cost: float, most_cost: float) -> PathPosterior:
    """Integrate over t, given bounds on a whole path's cost.

    The integrand can have several peaks. The log path sum is convex in t, so it lies below its
    chords: an interval is skipped only when its chord shows that it holds nothing.
    """
    low, spacing, size = log_t_grid(n, least_cost, most_cost)
    sums: dict[int, float] = {}
    intervals: list[tuple[float, int, int]] = []

    def evaluate(i: int) -> float:
        sums[i] = log_path_sum(trellis, np.exp(low + i * spacing))
        return n * (low + i * spacing) + sums[i]

    def push(i: int, j: int) -> None:
        if j > i + 1:
            left, right = np.exp(low + spacing * np.array([i, j]))
            fall = (sums[i] - sums[j]) / (right - left)
            t = max(n / fall, left) if fall * right > n else right
            heapq.heappush(intervals, (-(n * np.log(t) + sums[i] - fall * (t - left)), i, j))

    best = max(evaluate(0), evaluate(size - 1))
    push(0, size - 1)
    while intervals and -intervals[0][0] > best - _NEGLIGIBLE:
        _, i, j = heapq.heappop(intervals)
        best = max(best, evaluate((i + j) // 2))
        push(i, (i + j) // 2)
        push((i + j) // 2, j)
    log_t = low + spacing * np.array(list(sums))
    shares, log_total = normalise(n * log_t + np.array(list(sums.values())))
    return PathPosterior(trellis, log_total + np.log(spacing) - gammaln(n), np.exp(log_t), shares)
