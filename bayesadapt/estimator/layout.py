"""The axes worth trying for given data. All these rules are ours, and free of the data's units."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesadapt.estimator.axis import Axis, warp, warp_slope
from bayesadapt.estimator.data import Support

Foci = tuple[tuple[float, float], ...]

PADDING = 0.35
"""The room left beyond the data on each side, as a share of their range on the axis."""
_MAX_LOG_PADDING = 3.0
_TAIL = 0.01
_QUANTILES = 2000
_CROWDED = 0.3  # the share of the data in one interval, above which an axis is too coarse
_CLUMP_POINTS, _CLUMP_SHARE = 5, 0.8
_MAX_FOCI = 12
_EDGE_POINTS, _EDGE_RATIO = 8, 6.0
_FOCUS_COST, _EDGE_COST = 2.5, 2.5


@dataclass(frozen=True)
class Layout:
    """An axis, with a log prior weight that charges for what the data chose in it."""

    axis: Axis
    log_prior: float
    edges: int
    """At how many ends the density drops abruptly, just beyond the data."""


def thinned(x: np.ndarray) -> np.ndarray:
    """Evenly spaced order statistics, with both extremes."""
    return x[np.linspace(0, len(x) - 1, min(len(x), _QUANTILES)).round().astype(int)]


def layouts(x: np.ndarray, support: Support, intervals: int, padding: float) -> list[Layout]:
    """Axes on which ``intervals`` equal intervals resolve the sorted, distinct points x."""
    quantiles = thinned(x)
    spread = quantiles[-1 - len(quantiles) // 4] - quantiles[len(quantiles) // 4]
    # The mean gap near an end is also the distance to an abrupt edge, if there is one.
    k = min(_EDGE_POINTS, len(x) - 1)
    gaps = np.array([x[k] - x[0], x[-1] - x[-1 - k]]) / k
    room = np.array([x[0] - support[0], support[1] - x[-1]])
    abrupt = (len(x) * gaps < _EDGE_RATIO * spread) & (room > 4 * gaps) & (len(x) > 2 * k)
    edge_choices = [np.zeros(2)] + [gaps * abrupt] * bool((gaps * abrupt).any())

    def lay_out(foci: Foci, edges: np.ndarray) -> Layout:
        cost = _FOCUS_COST * len(foci) + (_EDGE_COST + np.log1p(spread / edges[edges > 0])).sum()
        axis = _axis(x[[0, -1]], support, foci, edges, padding)
        return Layout(axis, -float(cost), int(np.count_nonzero(edges)))

    def unresolved(axis: Axis) -> tuple[float, float] | None:
        return _crowd(quantiles, axis, intervals) or _clump(x, axis, intervals)

    choices = list(_foci(quantiles, x, room, support))
    options = [lay_out(foci, edges) for foci in choices for edges in edge_choices]
    fine = [option for option in options if not unresolved(option.axis)]
    if fine:
        return fine
    foci: Foci = ()
    while len(foci) < _MAX_FOCI:
        crowd = unresolved(lay_out(foci, edge_choices[0]).axis)
        if not crowd:
            break
        foci += (crowd,)
    return [lay_out(foci, edges) for edges in edge_choices]


def _foci(quantiles: np.ndarray, x: np.ndarray, room: np.ndarray, support: Support) -> Iterator:
    """Linear; stretched about the densest part; and logarithmic from the short side."""
    yield ()
    span, size = x[-1] - x[0], len(quantiles)
    centre, width = _densest(quantiles, quantiles, max(size // 5, min(4, size - 1)))
    position, long_tail = (np.median(quantiles) - x[0]) / span, span > 30 * width
    skewed = abs(position - 0.5) > 0.15
    if not (long_tail and abs(centre - x[0] - span / 2) > span / 2 - 2 * width):
        yield ((centre, 4 * width),)
    if long_tail:
        yield ((centre, width),)
    near = room < PADDING * span
    ends = []
    for side, inward in enumerate((quantiles, quantiles[::-1])):
        if near[side]:
            distances = np.abs(inward - support[side])
            ends.append((support[side], max(distances[distances > 0][0] / 4, 1e-100 * span)))
        else:
            ends.append((inward[0], abs(inward[max(size // 10, 1)] - inward[0])))
    if near.all():
        yield tuple(ends)
    if skewed and ends[int(position > 0.5)][1] > 0:
        yield (ends[int(position > 0.5)],)


def _densest(x: np.ndarray, u: np.ndarray, count: int) -> tuple[float, float]:
    """The centre and width in x of the run of points that is shortest in u.

    Nearly equal runs are blended, or rounding error could decide between them.
    """
    lengths = (u[count:] - u[:-count]).clip(min=1e-300)
    best = int(np.argmax(lengths <= lengths.min() * 1.001))
    near = slice(max(best - count // 2, 0), best + count // 2 + 1)
    weights = (lengths[best] / lengths[near]) ** 16
    left, right = (np.average(ends[near], weights=weights) for ends in (x[:-count], x[count:]))
    return (left + right) / 2, max(right - left, 4 * abs(np.spacing(left)), 1e-100 * np.ptp(x))


def _crowd(quantiles: np.ndarray, axis: Axis, intervals: int) -> tuple[float, float] | None:
    """A focus on the largest run of points that the axis packs too densely, if any."""
    u, size = axis(quantiles)[0], len(quantiles)
    for share in (0.2, 0.05, 0.01):
        count = max(round(share * size), min(12, size // 2))
        if count / size > _CROWDED * intervals * (u[count:] - u[:-count]).min():
            return _densest(quantiles, u, count)
    return None


def _clump(x: np.ndarray, axis: Axis, intervals: int) -> tuple[float, float] | None:
    """A focus on the largest group, however small its share, that sits alone in one interval."""
    halves = axis.breakpoints(np.linspace(0, 1, 2 * intervals + 1))[1:-1]
    below = np.concatenate([[0] * 7, np.searchsorted(x, halves), [len(x)] * 7])
    starts, stops, around = below[6:-8], below[8:-6], below[14:] - below[:-14]
    sizes = np.where(stops - starts >= _CLUMP_SHARE * around, stops - starts, 0)
    if sizes.max() < _CLUMP_POINTS:
        return None
    group = thinned(x[starts[sizes.argmax()] : stops[sizes.argmax()]])
    return _densest(group, group, len(group) * 2 // 3)


def _axis(
    extent: np.ndarray, support: Support, foci: Foci, edges: np.ndarray, padding: float
) -> Axis:
    """Pad the data's extent, except at abrupt edges, whose tails ``edges`` gives."""
    span = float(np.ptp(warp(extent, foci)))
    pad = min(padding * span, _MAX_LOG_PADDING * len(foci)) if foci else padding * span
    ends, tails = [], []
    for end, bound, edge, sign in zip(extent, support, edges, (-1, 1), strict=True):
        if not edge:
            end = _step_out(end, sign, pad, foci, np.ptp(extent))
        reached = sign * (end - bound) >= 0
        ends.append(bound if reached else end)
        tails.append(0.0 if reached else edge or _TAIL * span / float(warp_slope(end, foci)))
    return Axis(ends[0], ends[1], (tails[0], tails[1]), foci, support)


def _step_out(end: float, sign: int, pad: float, foci: Foci, span: float) -> float:
    """The point that lies ``pad`` beyond ``end`` on the axis."""
    if not foci:
        return end + sign * pad
    distances = np.geomspace(pad / warp_slope(end, foci) / 4, 50 * span, 200)
    gains = sign * (warp(end + sign * distances, foci) - warp(end, foci))
    return end + sign * float(np.interp(pad, gains, distances))
