"""Summaries of posterior draws of a density, given as rows of values on a grid."""

import numpy as np

_FLOOR = 1e-300


def pointwise(values: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Equal-tailed intervals."""
    lower, upper = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return lower, upper


def simultaneous(values: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Stretch the pointwise band about the median until it holds that share of whole draws.

    It stretches in √p downwards and in log p upwards. On these scales the draws have short tails
    even where the density nearly vanishes, so that no such place dictates the stretch.
    """
    lower, upper = (end.clip(min=_FLOOR) for end in pointwise(values, level))
    middle = np.median(values, axis=0).clip(min=_FLOOR)
    down = (np.sqrt(middle) - np.sqrt(lower)).clip(min=_FLOOR)
    up = (np.log(upper) - np.log(middle)).clip(min=1e-9)
    clipped = values.clip(min=_FLOOR)
    below = (np.sqrt(middle) - np.sqrt(clipped)) / down
    above = (np.log(clipped) - np.log(middle)) / up
    worst = np.fmax.reduce(np.maximum(below, above), axis=1, initial=0)  # it passes over NaN
    stretch = max(np.quantile(worst, level), 1.0)
    with np.errstate(over="ignore"):
        upper = np.minimum(middle * np.exp(stretch * up), 2 * values.max(axis=0))
    lower = (np.sqrt(middle) - stretch * down).clip(min=0) ** 2
    return np.minimum(lower, upper), upper


def count_modes(density: np.ndarray, prominence: float) -> int:
    """The peaks that rise above their surroundings by this share of the highest one."""
    from scipy.signal import find_peaks  # slow to import

    padded = np.pad(density, 1)  # so that a peak at a bound counts
    padded *= 1 + 1e-12 * np.arange(len(padded))  # or two equal heights would both count in full
    return len(find_peaks(padded, prominence=prominence * density.max())[0])
