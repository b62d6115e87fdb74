"""What real data need before a fit: checks, ties spread out, and large samples grouped."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesadapt.numerics import legendre
from bayesadapt.numerics.compiled import kernel

Support = tuple[float, float]
REAL_LINE = (-np.inf, np.inf)
FEW_VALUES = 10
_LARGEST, _SMALLEST = 1e150, 1e-150


class TiesWarning(UserWarning):
    """The data have an atom or are nearly discrete, so a density describes them badly."""


class WeightedSample:
    """Sorted values, each of which stands for a number of observations."""

    def __init__(self, values: np.ndarray, counts: np.ndarray) -> None:
        self.values, self.counts, self.n = values, counts, round(counts.sum())
        self.extent = float(values[0]), float(values[-1])

    @classmethod
    def of(cls, sample: Any) -> "WeightedSample":
        if isinstance(sample, cls):
            return sample
        return cls(np.sort(sample.points), np.ones(sample.n))

    @classmethod
    def grouped(cls, x: np.ndarray, cuts: np.ndarray) -> "WeightedSample":
        """Replace the sorted points between neighbouring cuts by their mean."""
        starts = np.union1d(0, np.searchsorted(x, cuts[cuts <= x[-1]]))
        counts = np.diff(starts, append=len(x))
        means = (np.add.reduceat(x, starts) / counts).clip(x[starts], x[starts + counts - 1])
        return cls(means, counts.astype(float))

    def moments(self, edges: np.ndarray, degree: int) -> np.ndarray:
        return legendre.atom_moments(self.values, self.counts, np.asarray(edges, float), degree)


def as_support(support: Any) -> Support:
    """Read (low, high), where None stands for no bound."""
    if support is None:
        return REAL_LINE
    try:
        low, high = (
            default if end is None else float(end)
            for end, default in zip(support, REAL_LINE, strict=True)
        )
    except (TypeError, ValueError):
        low = high = np.nan
    if not low < high:
        raise ValueError(
            f"support is {support!r}; give (low, high) with low < high, such as (0, np.inf)."
        )
    return low, high


def check_support(x: np.ndarray, support: Support) -> None:
    """Refuse sorted points that lie outside the support."""
    low, high = support
    if x[0] < low or x[-1] > high:
        outside = x[(x < low) | (x > high)]
        raise ValueError(
            f"{len(outside)} of {len(x)} observations lie outside the support [{low:g}, {high:g}] "
            f"(such as {outside[0]}). Widen the support, or remove them."
        )


@dataclass(frozen=True)
class Untied:
    """Sorted observations, with each run of equal values spread over its rounding interval."""

    points: np.ndarray
    roundings: np.ndarray
    """That interval's length, per point; zero for single values and atoms."""
    warning: str | None


@kernel
def _spread(x: np.ndarray, starts: np.ndarray, low: float, high: float) -> np.ndarray:
    """Spread each run in place, halfway to its nearer neighbour on both sides."""
    roundings, previous = np.zeros(len(x)), -np.inf
    for run in range(len(starts) - 1):
        start, stop = starts[run], starts[run + 1]
        value = x[start]
        if stop - start > 1:
            width = min(value - previous, x[stop] - value if stop < len(x) else np.inf)
            left, right = max(value - width / 2, low), min(value + width / 2, high)
            for i in range(start, stop):
                x[i] = left + (right - left) * ((i - start + 0.5) / (stop - start))
                roundings[i] = width
        previous = value
    return roundings


def untie(points: np.ndarray, support: Support) -> Untied:
    """Check that finite observations can have a density, and undo their rounding."""
    x, n = np.sort(points), len(points)
    check_support(x, support)
    if n == 1:
        raise ValueError("there is only 1 sample; a density needs at least two different values.")
    if x[0] == x[-1]:
        raise ValueError(f"all {n} values are {x[0]:g}; constant data have no density.")
    if max(-x[0], x[-1]) > _LARGEST or x[-1] - x[0] < _SMALLEST:
        raise ValueError(f"the data run from {x[0]:g} to {x[-1]:g}. Use less extreme units.")
    starts = np.flatnonzero(np.concatenate([[True], x[1:] != x[:-1], [True]]))
    counts = np.diff(starts)
    atoms = _atoms(counts)
    warning = _judge_ties(x, starts, counts, atoms)
    roundings = _spread(x, starts, *support)
    for run in atoms:
        roundings[starts[run] : starts[run + 1]] = 0
    return Untied(x, roundings, warning)


def _atoms(counts: np.ndarray) -> list[int]:
    """Runs that are far longer than both their neighbours, which rounding cannot explain."""
    long = np.flatnonzero(counts >= max(10, 0.02 * counts.sum())).tolist()
    return [i for i in long if counts[i] > 5 * (counts[max(i - 1, 0) : i + 2].sum() - counts[i])]


def _judge_ties(
    x: np.ndarray, starts: np.ndarray, counts: np.ndarray, atoms: list[int]
) -> str | None:
    """Refuse data that plainly have no density; for doubtful ones, return a warning."""

    def atom(run: int) -> str:
        return (
            f"{counts[run]} of {len(x)} values equal {x[starts[run]]:g}: the data have an atom, "
            "which no density describes. Report its share, and fit the other values."
        )

    n, longest = len(x), int(counts.argmax())
    if len(counts) < FEW_VALUES and n >= 2 * len(counts):
        raise ValueError(
            f"the {n} observations take only {len(counts)} distinct values: the data are discrete "
            "and have no density. Tabulate their frequencies instead."
        )
    if counts[longest] > n / 2:
        raise ValueError(atom(longest))
    if atoms:
        return atom(max(atoms, key=lambda run: counts[run]))
    if counts[longest] > max(10, n / 5):
        return (
            f"{counts[longest]} of {n} values equal {x[starts[longest]]:g}: the data are discrete "
            "or coarsely rounded. The fit treats them as rounded."
        )
    return None
