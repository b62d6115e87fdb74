"""Which sorted values are equal, and over what width they were rounded. The rules are ours."""

import numpy as np

from bayesadapt.numerics.compiled import kernel

FEW_VALUES = 10
_NOISE_JUMP = 30
_NEARBY, _ISOLATED = 8, 4.5  # not a whole number, which gaps on a lattice could equal
_LEAST_HEAPS, _OFF_LATTICE = 5, 0.005


def runs(x: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts, and then len(x). Floating-point noise splits none."""
    starts = np.flatnonzero(np.concatenate([[True], x[1:] != x[:-1], [True]]))
    if len(starts) > len(x):  # noise takes few values, so it leaves exact ties too
        return starts
    return starts[_without_noise(x[starts[:-1]])]


def _without_noise(values: np.ndarray) -> np.ndarray | slice:
    """Where each group of values that only noise separates starts, and then len(values).

    Noise lies orders of magnitude below every real gap, whereas at a pole gaps shrink gradually.
    """
    gaps = np.diff(values)
    ranked = np.sort(gaps)
    for least in ranked[1:][ranked[1:] > _NOISE_JUMP * ranked[:-1]][::-1]:
        starts = np.flatnonzero(np.concatenate([[True], gaps >= least, [True]]))
        largest = np.diff(starts).max()
        width = (values[starts[1:] - 1] - values[starts[:-1]]).max()
        # A few groups, or large ones, may be real clusters; they have to be tighter.
        tolerance = 1e-11 if len(starts) <= FEW_VALUES else 1e-3 if largest > 2 else 1.0
        if width < tolerance * least and 2 * largest <= len(values):
            return starts
    return slice(None)


def roundings(values: np.ndarray, counts: np.ndarray, tied: np.ndarray) -> np.ndarray:
    """For the runs ``tied``, the length of the interval that was rounded to their value."""
    gaps = np.diff(values)
    widths = _local_gaps(gaps, tied)
    if lattice := _lattice(values[tied], counts[tied]):
        origin, step = lattice
        places = (values[tied] - origin) / step
        # Where precisions are mixed, the coarse values stand out as heaps among the fine ones.
        close, padded = np.pad(gaps < (1 - _OFF_LATTICE) * step, 1), np.pad(counts, 1)
        beside = close[tied] * padded[tied] + close[tied + 1] * padded[tied + 2]
        heaps = (np.abs(places - places.round()) < _OFF_LATTICE) & (counts[tied] >= beside)
        widths[heaps & (widths < (1 - _OFF_LATTICE) * step)] = step
    return widths


@kernel
def _local_gaps(gaps: np.ndarray, tied: np.ndarray) -> np.ndarray:
    """The gap to the nearer neighbour or, for an isolated value, the typical gap nearby."""
    widths = np.empty(len(tied))
    for i, run in enumerate(tied):
        widths[i] = min(gaps[max(run - 1, 0)], gaps[min(run, len(gaps) - 1)])
        nearby, smaller = gaps[max(run - _NEARBY, 0) : run + _NEARBY], 0
        for gap in nearby:
            smaller += _ISOLATED * gap < widths[i]
        if 2 * smaller > len(nearby):
            widths[i] = np.median(nearby)
    return widths


def _lattice(values: np.ndarray, counts: np.ndarray) -> tuple[float, float] | None:
    """A point and the step of the lattice on which the most frequent values lie, if they do."""
    if len(values) < _LEAST_HEAPS:
        return None
    frequent = values[2 * counts > np.sort(counts)[-_LEAST_HEAPS]]
    gaps = np.diff(frequent)
    regular = np.abs(gaps / np.quantile(gaps, 0.5, method="lower") - 1) < _OFF_LATTICE
    if regular.sum() < max(_LEAST_HEAPS - 1, len(gaps) / 2):
        return None
    return frequent[regular.argmax()], gaps[regular].mean()


def atoms(
    values: np.ndarray, counts: np.ndarray, tied: np.ndarray, widths: np.ndarray
) -> np.ndarray:
    """Which of the runs ``tied`` outnumber their neighbours as no rounding could."""
    found = counts[tied] >= max(10, 0.02 * counts.sum())
    for i in np.flatnonzero(found):
        run = tied[i]
        first, stop = np.searchsorted(values, values[run] + widths[i] * np.array([-1.25, 1.25]))
        around = counts[max(min(first, run - 1), 0) : max(stop, run + 2)].sum() - counts[run]
        found[i] = counts[run] > 5 * around
    return found
