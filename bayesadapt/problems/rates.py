"""The theory's rate for a smoothness, and the model size that attains it."""

import math


def minimax_exponent(smoothness: float) -> float:
    """The r of the rate n^(-r) for densities of the given smoothness."""
    return smoothness / (2 * smoothness + 1)


def round_up(x: float) -> int:
    """⌈x⌉, safe from rounding: in floating point (10⁵)^(1/5) exceeds 10."""
    return math.ceil(x * (1 - 1e-12))


def interval_count(n: int, smoothness: float, resolution: float = 1.0) -> int:
    """K = ⌈c · n^(1/(2α+1))⌉."""
    return round_up(resolution * n ** (1 / (2 * smoothness + 1)))
