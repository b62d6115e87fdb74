r"""Exact sums over the paths of a trellis, for likelihoods of the form exp(gain) / cost^n.

A path collects a gain at each node and a cost on each edge. Since
:math:`S^{-n} = \int t^n e^{-tS} d\log t / \Gamma(n)`, the sum of exp(gain) / cost^n over all
paths is a one-dimensional integral of sums that the forward recursion gives exactly.

The integrand can have several peaks, so work is saved by bounds alone. The log sum over any set
of paths is convex in t and lies below its chords. As an interval of t is halved, a place (step,
node) is dropped once the chord of the paths through it shows that they hold nothing there.
"""

import heapq
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from bayesadapt.numerics.compiled import exp, inlined, kernel
from bayesadapt.numerics.montecarlo import normalise

_NEGLIGIBLE = 25.0
_UNSEEN = 37.0  # a term this far below the largest does not change a sum in double precision
_LEAF = 16


class Trellis(NamedTuple):
    """A graph that is walked for ``len(shape)`` steps. Edges are sorted by target, then source."""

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
    bonus: np.ndarray = np.zeros(0)
    """(edges,): log weight of taking an edge; empty if there is none."""


class _Places(NamedTuple):
    """The nodes still in play: after s steps, the sorted nodes[offsets[s]:offsets[s + 1]]."""

    offsets: np.ndarray
    nodes: np.ndarray

    @classmethod
    def everywhere(cls, trellis: Trellis) -> "_Places":
        steps, nodes = trellis.gain.shape
        every = np.arange(nodes, dtype=np.int32)
        return cls(np.arange(steps + 2) * nodes, np.tile(every, steps + 1))


@inlined
def _edges(first: np.ndarray, source: np.ndarray, node: int, low: int, high: int) -> tuple:
    """A range of edges into a node that holds all those from the nodes low to high."""
    begin, end = first[node], first[node + 1]
    if end - begin > 8:  # sources are distinct and sorted, so they rise by at least one an edge
        begin, end = (
            max(begin, end - 1 - (source[end - 1] - low)),
            min(end, begin + 1 + (high - source[begin])),
        )
    return begin, end


@kernel
def _forward(trellis: Trellis, t: float, places: _Places, dense: np.ndarray) -> np.ndarray:
    """log Σ exp(gain - t · cost) up to each place. ``dense`` is scratch, all -inf, and stays so."""
    first, source, cost, shape, start, gain, bonus = trellis
    offsets, nodes = places
    sums, terms = np.full(len(nodes), -np.inf), np.empty(len(start))
    for i in range(offsets[1]):
        sums[i] = start[nodes[i]]
    for step in range(len(shape)):
        here, there, row = offsets[step], offsets[step + 1], shape[step]
        if here == there:
            break
        for i in range(here, there):
            dense[nodes[i]] = sums[i]
        for i in range(there, offsets[step + 2]):
            begin, end = _edges(first, source, nodes[i], nodes[here], nodes[there - 1])
            top, total = -np.inf, 0.0
            for e in range(begin, end):
                term = dense[source[e]] - t * cost[row, e] + (bonus[e] if len(bonus) else 0.0)
                terms[e - begin], top = term, max(top, term)
            for e in range(end - begin):
                if terms[e] > top - _UNSEEN:
                    total += exp(terms[e] - top) if terms[e] < top else 1.0
            sums[i] = gain[step, nodes[i]] + top + (np.log(total) if total > 1 else 0.0)
        for i in range(here, there):
            dense[nodes[i]] = -np.inf
    return sums


@kernel
def _add_onward(trellis: Trellis, t: float, places: _Places, sums: np.ndarray) -> None:
    """Turn the forward sums into log sums over the whole paths through each place."""
    first, source, cost, shape, start, gain, bonus = trellis
    offsets, nodes = places
    onward, top, total = np.zeros(len(nodes)), np.empty(len(start)), np.empty(len(start))
    for step in range(len(shape) - 1, -1, -1):
        here, there, row = offsets[step], offsets[step + 1], shape[step]
        for i in range(here, there):
            top[nodes[i]], total[nodes[i]] = -np.inf, 0.0
        for i in range(there, offsets[step + 2]):
            begin, end = _edges(first, source, nodes[i], nodes[here], nodes[there - 1])
            ahead = onward[i] + gain[step, nodes[i]]
            for e in range(begin, end):
                term, u = ahead - t * cost[row, e] + (bonus[e] if len(bonus) else 0.0), source[e]
                if term > top[u]:
                    total[u] = 1 + (total[u] * exp(top[u] - term) if term < top[u] + _UNSEEN else 0)
                    top[u] = term
                elif term > top[u] - _UNSEEN:
                    total[u] += exp(term - top[u])
        for i in range(here, there):
            u = nodes[i]
            onward[i] = top[u] + (np.log(total[u]) if total[u] > 1 else 0.0)
            sums[i] += onward[i]


@kernel
def _backward(
    trellis: Trellis, t: float, places: _Places, sums: np.ndarray, paths: np.ndarray, u: np.ndarray
) -> None:
    """Complete paths whose last node is given."""
    first, source, cost, shape, start, _, bonus = trellis
    offsets, nodes = places
    dense, terms = np.full(len(start), -np.inf), np.empty(len(start))
    for step in range(len(shape) - 1, -1, -1):
        here, there, row = offsets[step], offsets[step + 1], shape[step]
        for i in range(here, there):
            dense[nodes[i]] = sums[i]
        for p in range(len(paths)):
            begin, end = _edges(first, source, paths[p, step + 1], nodes[here], nodes[there - 1])
            top, total, pick = -np.inf, 0.0, 0
            for e in range(begin, end):
                term = dense[source[e]] - t * cost[row, e] + (bonus[e] if len(bonus) else 0.0)
                terms[e - begin], top = term, max(top, term)
            for e in range(end - begin):
                total += exp(terms[e] - top) if terms[e] > top - _UNSEEN else 0.0
                terms[e] = total
            while terms[pick] <= u[p, step] * total and terms[pick] < total:
                pick += 1
            paths[p, step] = source[begin + pick]
        for i in range(here, there):
            dense[nodes[i]] = -np.inf


@inlined
def _chord_peak(n: float, log_t: float, width: float, left: float, right: float) -> float:
    """The maximum of n log t + the chord in t, up to log t + width."""
    if left == -np.inf or right == -np.inf:
        return -np.inf
    fall = (left - right) / np.expm1(width)  # the chord's slope, times t at the left end
    if fall >= n:
        return n * log_t + left
    if fall + (left - right) <= n:
        return n * (log_t + width) + right
    return n * (log_t + np.log(n / fall)) + left - (n - fall)


@kernel
def _survivors(
    n: float, log_t: float, width: float, left: np.ndarray, right: np.ndarray, floor: float
) -> np.ndarray:
    """The places whose chord rises above the floor."""
    kept, count = np.empty(len(left), np.int64), 0
    slack = n * width * width / 8  # the most that n log t exceeds its own chord
    for i in range(len(left)):
        ends = max(n * log_t + left[i], n * (log_t + width) + right[i])
        if ends > floor or (
            ends + slack > floor and _chord_peak(n, log_t, width, left[i], right[i]) > floor
        ):
            kept[count] = i
            count += 1
    return kept[:count]


def _total(places: _Places, sums: np.ndarray) -> float:
    return normalise(sums[places.offsets[-2] :])[1]


def log_path_sum(trellis: Trellis, t: float) -> float:
    """log Σ exp(gain - t · cost) over all paths."""
    places, scratch = _Places.everywhere(trellis), np.full(len(trellis.start), -np.inf)
    return _total(places, _forward(trellis, t, places, scratch))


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
    places: tuple[_Places, ...]

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Independent paths as nodes, shape (size, steps + 1)."""
        steps, scratch = len(self.trellis.shape), np.full(len(self.trellis.start), -np.inf)
        batches, counts = [], rng.multinomial(size, self.shares)
        for i in np.flatnonzero(counts):
            places, paths = self.places[i], np.empty((counts[i], steps + 1), np.int64)
            sums, last = _forward(self.trellis, self.t[i], places, scratch), places.offsets[-2]
            paths[:, -1] = rng.choice(places.nodes[last:], counts[i], p=normalise(sums[last:])[0])
            _backward(self.trellis, self.t[i], places, sums, paths, rng.random((counts[i], steps)))
            batches.append(paths)
        return rng.permutation(np.concatenate(batches))


def solve(trellis: Trellis, n: float, least_cost: float, most_cost: float) -> PathPosterior:
    """Integrate over t, given bounds on a whole path's cost; the most promising interval first."""
    low, spacing, size = log_t_grid(n := float(n), least_cost, most_cost)
    scratch, best = np.full(len(trellis.start), -np.inf), -np.inf
    # All the dropped places together must be negligible, not just each of them.
    margin = _NEGLIGIBLE + np.log(trellis.gain.size)
    found: dict[int, tuple[float, _Places]] = {}
    queue: list[tuple] = []

    def evaluate(i: int, places: _Places, through: bool = True) -> np.ndarray:
        nonlocal best
        sums = _forward(trellis, np.exp(low + i * spacing), places, scratch)
        value = n * (low + i * spacing) + _total(places, sums)
        if value > best - _NEGLIGIBLE:
            found[i], best = (value, places), max(best, value)
        if through:
            _add_onward(trellis, np.exp(low + i * spacing), places, sums)
        return sums

    def push(i: int, j: int, places: _Places, left: np.ndarray, right: np.ndarray) -> None:
        ends, width = (_total(places, left), _total(places, right)), (j - i) * spacing
        peak = _chord_peak(n, low + i * spacing, width, *ends)
        if j > i + 1 and peak > best - _NEGLIGIBLE:
            heapq.heappush(queue, (-peak, i, j, places, left, right))

    places = _Places.everywhere(trellis)
    push(0, size - 1, places, evaluate(0, places), evaluate(size - 1, places))
    while queue and -queue[0][0] > best - _NEGLIGIBLE:
        _, i, j, places, left, right = heapq.heappop(queue)
        kept = _survivors(n, low + i * spacing, (j - i) * spacing, left, right, best - margin)
        if len(kept) < len(left):
            places = _Places(np.searchsorted(kept, places.offsets), places.nodes[kept])
            left, right = left[kept], right[kept]
        if not np.diff(places.offsets).all():
            continue
        if j - i <= _LEAF:
            for k in range(i + 1, j):
                evaluate(k, places, through=False)
        else:
            middle = evaluate((i + j) // 2, places)
            push(i, (i + j) // 2, places, left, middle)
            push((i + j) // 2, j, places, middle, right)
    found = {i: entry for i, entry in found.items() if entry[0] > best - _NEGLIGIBLE}
    values, used = zip(*found.values(), strict=True)
    shares, log_total = normalise(np.array(values))
    t = np.exp(low + spacing * np.array(list(found)))
    return PathPosterior(trellis, log_total + np.log(spacing) - gammaln(n), t, shares, used)
