"""Gaussian factors exp(-precision y²/2 + slope y) on an interval or on a lattice within one.

Everything is computed relative to the factor's highest point on the interval, so it stays
accurate when the unconstrained peak lies thousands of standard deviations outside.
"""

import math

import numpy as np

from bayesadapt.numerics.compiled import exp, inlined, kernel, polynomial

_NEGLIGIBLE = 1e-12
LATTICE_POINTS = 256
"""Lattice sums with more terms than this are treated as integrals."""
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(24)


def _tail_polynomial() -> tuple[float, ...]:
    """Interpolate exp(x²/2) P(Z > x) in t = 4 / (4 + x), for x from 0 to 8."""
    scaled = np.vectorize(lambda x: math.exp(x * x / 2) * math.erfc(x / 2**0.5) / 2)
    fit = np.polynomial.Chebyshev.interpolate(lambda t: scaled(4 / t - 4), 11, domain=(1 / 3, 1))
    return tuple(fit.convert(kind=np.polynomial.Polynomial).coef[::-1])


_TAIL = _tail_polynomial()


@inlined
def upper_tail(x: float) -> float:
    """P(Z > x) to within 10⁻¹⁰. Unlike libm's erfc, it vectorises."""
    tail = exp(-x * x / 2) * polynomial(_TAIL, 4 / (4 + abs(x)))
    return tail if x > 0 else 1 - tail


@kernel
def _mills(x: float) -> float:
    """∫ exp(-xt - t²/2) dt over t > 0, for x >= 0."""
    if x < 25:
        return 1.2533141373155003 * math.exp(x * x / 2) * math.erfc(x * 0.7071067811865476)
    v = 1 / (x * x)
    return (1 - v * (1 - 3 * v * (1 - 5 * v * (1 - 7 * v)))) / x


@kernel
def log_mass(precision: float, slope: float, low: float, high: float) -> float:
    """The log of the factor's integral over [low, high]."""
    root = math.sqrt(precision)
    a, b = root * low - slope / root, root * high - slope / root
    if a < 0 < b:
        share = 1.0
        if a > -7 or b < 7:
            share = (math.erf(b * 0.7071067811865476) - math.erf(a * 0.7071067811865476)) / 2
        return slope * slope / (2 * precision) + math.log(2.5066282746310002 * share / root)
    edge = low if a >= 0 else high
    near, far = min(abs(a), abs(b)), max(abs(a), abs(b))
    mass = _mills(near) - math.exp(-root * (high - low) * (far + near) / 2) * _mills(far)
    return edge * (slope - precision * edge / 2) + math.log(mass / root)


@kernel
def _reach(precision: float, fall: float, drop: float) -> float:
    """How far from a point with downward slope ``fall`` the log factor has fallen by ``drop``."""
    return 2 * drop / (abs(fall) + math.sqrt(fall * fall + 2 * drop * precision))


@kernel
def moments(precision: float, slope: float, low: float, high: float) -> tuple[float, float]:
    """Mean and variance on [low, high]."""
    peak = min(max(slope / precision, low), high)
    fall = slope - precision * peak
    reach = _reach(precision, fall, 18.0)
    left, right = max(low - peak, -reach), min(high - peak, reach)
    if left == -reach and right == reach:
        return peak, 1 / precision
    mass = first = second = 0.0
    for i in range(len(_NODES)):
        y = (left + right) / 2 + (right - left) / 2 * _NODES[i]
        term = _WEIGHTS[i] * math.exp(y * (fall - precision * y / 2))
        mass, first, second = mass + term, first + term * y, second + term * y * y
    return peak + first / mass, second / mass - (first / mass) ** 2


@inlined
def draw(
    precision: float, slope: float, low: float, high: float, rng: np.random.Generator
) -> float:
    """One exact draw on [low, high], by rejection from whichever envelope fits."""
    sd, centre = 1 / math.sqrt(precision), slope / precision
    peak = min(max(centre, low), high)
    if high - low > 2 * sd and abs(peak - centre) < 0.3 * sd:
        while True:
            y = centre + sd * rng.standard_normal()
            if low <= y <= high:
                return y
    fall = slope - precision * peak
    if abs(fall) * (high - low) < 1:
        while True:
            y = low + (high - low) * rng.random() - peak
            if rng.standard_exponential() > y * (precision * y / 2 - fall):
                return peak + y
    while True:
        y = -rng.standard_exponential() / fall
        if low <= peak + y <= high and rng.standard_exponential() > precision * y * y / 2:
            return peak + y


@inlined
def lattice_terms(
    precision: float, slope: float, low: float, high: float, spacing: float, terms: np.ndarray
) -> tuple[int, float, float]:
    """Tabulate the factor at those of low, low + spacing, ..., high where it matters.

    Returns the number of ``terms`` filled (0 if there would be too many), the first point, and
    the log of the scale that was divided out.
    """
    last = np.rint((high - low) / spacing)
    best = min(max(np.rint((slope / precision - low) / spacing), 0.0), last)
    peak = low + best * spacing
    fall = slope - precision * peak
    steps = np.ceil(_reach(precision, fall, -math.log(_NEGLIGIBLE)) / spacing)
    below, above = int(min(best, steps)), int(min(last - best, steps))
    if below + above >= len(terms):
        return 0, 0.0, 0.0
    curve = precision * spacing * spacing
    shrink = math.exp(-curve)
    terms[below] = 1.0
    for direction, count in ((1, above), (-1, below)):
        term, ratio = 1.0, math.exp(min(direction * fall * spacing - curve / 2, 0.0))
        for i in range(1, count + 1):
            term *= ratio
            ratio *= shrink
            terms[below + direction * i] = term
    return below + above + 1, peak - below * spacing, peak * (slope - precision * peak / 2)
