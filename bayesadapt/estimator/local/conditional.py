r"""A cubic log-spline's posterior given a Gaussian prior on its differences.

The unknowns are the coefficients η and one standard normal c. The residuals
:math:`z = A\eta - m - bc` are independent centred normals, and the likelihood is that of
:mod:`~bayesadapt.logspline.target`. The Hessian is a band of width four, bordered by c.

A fit takes a thousand Newton steps, so the band has its own routines here: unrolled, and stored
by diagonals as ``band[k, j] = P[j, j - k]``, so that everything but the recursions vectorises.
"""

from typing import NamedTuple

import numpy as np

from bayesadapt.numerics.compiled import dot, exp, kernel, summing_kernel

_TOLERANCE = 5e-3
_MAX_STEPS = 200


class Problem(NamedTuple):
    """What stays fixed while the prior's precisions and means vary."""

    statistic: np.ndarray
    values: np.ndarray
    """(4, nodes): the B-splines at one interval's Gauss nodes."""
    weights: np.ndarray
    """n times the nodes' weights."""
    rows: np.ndarray
    """(4, J): A, by diagonals."""
    loadings: np.ndarray
    """b."""


class Mode(NamedTuple):
    """The conditional posterior's maximum, and the Gaussian with the curvature there."""

    log_volume: float
    """Laplace's log evidence, up to a constant; -inf if the search failed."""
    eta: np.ndarray
    c: float
    residuals: np.ndarray
    masses: np.ndarray
    factor: np.ndarray
    """The band is L D Lᵀ: row 0 holds 1/D, and the others L."""
    follow: np.ndarray
    """How η moves with c."""
    c_precision: float


@kernel
def _factorise(band: np.ndarray) -> float:
    """Factorise in place, and return the log determinant: NaN unless the band is positive."""
    inverse1 = inverse2 = inverse3 = last1 = last2 = before1 = log_determinant = 0.0
    product = 1.0
    for j in range(band.shape[1]):
        t3 = band[3, j]
        t2 = band[2, j] - t3 * before1
        t1 = band[1, j] - t3 * last2 - t2 * last1
        l1, l2, l3 = t1 * inverse1, t2 * inverse2, t3 * inverse3
        pivot = band[0, j] - t3 * l3 - t2 * l2 - t1 * l1
        if not pivot > 0:
            return np.nan
        inverse1, inverse2, inverse3 = 1 / pivot, inverse1, inverse2
        last1, last2, before1 = l1, l2, last1
        band[0, j], band[1, j], band[2, j], band[3, j] = inverse1, l1, l2, l3
        product *= pivot
        if j % 8 == 7:
            log_determinant, product = log_determinant + np.log(product), 1.0
    return log_determinant + np.log(product)


@kernel
def _backward(factor: np.ndarray, x: np.ndarray) -> None:
    """x becomes L⁻ᵀx."""
    owed1 = owed2 = owed3 = 0.0
    for j in range(len(x) - 1, -1, -1):
        x[j] = value = x[j] - owed1
        owed1, owed2 = owed2 + factor[1, j] * value, owed3 + factor[2, j] * value
        owed3 = factor[3, j] * value


@kernel
def _solve(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    x, y1, y2, y3 = np.empty(len(right)), 0.0, 0.0, 0.0
    for j in range(len(x)):
        y1, y2, y3 = right[j] - factor[3, j] * y3 - factor[2, j] * y2 - factor[1, j] * y1, y1, y2
        x[j] = y1 * factor[0, j]
    _backward(factor, x)
    return x


@kernel
def _inverse_band(factor: np.ndarray) -> np.ndarray:
    """Takahashi's recursion; s holds the covariances of the three later coefficients."""
    size = factor.shape[1]
    inverse = np.zeros((4, size + 3))
    s11 = s12 = s13 = s22 = s23 = s33 = 0.0
    for j in range(size - 1, -1, -1):
        l1 = factor[1, j + 1] if j + 1 < size else 0.0
        l2 = factor[2, j + 2] if j + 2 < size else 0.0
        l3 = factor[3, j + 3] if j + 3 < size else 0.0
        s1 = -(l3 * s13 + l2 * s12 + l1 * s11)
        s2 = -(l3 * s23 + l2 * s22 + l1 * s12)
        s3 = -(l3 * s33 + l2 * s23 + l1 * s13)
        s0 = factor[0, j] - l3 * s3 - l2 * s2 - l1 * s1
        inverse[0, j], inverse[1, j + 1], inverse[2, j + 2], inverse[3, j + 3] = s0, s1, s2, s3
        s11, s12, s13, s22, s23, s33 = s0, s1, s2, s11, s12, s22
    return inverse


@kernel
def _add(total: np.ndarray, weight: float, x: np.ndarray) -> None:
    for j in range(len(x)):
        total[j] += weight * x[j]


@kernel
def _add_product(total: np.ndarray, weight: float, x: np.ndarray, y: np.ndarray) -> None:
    for j in range(len(x)):
        total[j] += weight * x[j] * y[j]


@kernel
def _differences(rows: np.ndarray, eta: np.ndarray) -> np.ndarray:
    z = np.zeros(len(eta))
    for k in range(4):
        _add_product(z[k:], 1.0, rows[k, k:], eta)
    return z


@kernel
def _pull_back(rows: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    result = np.zeros(len(slopes))
    for k in range(4):
        _add_product(result, 1.0, rows[k, k:], slopes[k:])
    return result


@kernel
def _at_nodes(values: np.ndarray, eta: np.ndarray) -> np.ndarray:
    result = np.zeros((values.shape[1], len(eta) - 3))
    for g in range(len(result)):
        for i in range(4):
            _add(result[g], values[i, g], eta[i : len(eta) - 3 + i])
    return result


@kernel
def _objective(
    problem: Problem, precisions: np.ndarray, means: np.ndarray, eta: np.ndarray, c: float
) -> tuple[float, np.ndarray, np.ndarray]:
    masses, ones = _at_nodes(problem.values, eta), np.ones(len(eta))
    z = _differences(problem.rows, eta) - means - c * problem.loadings
    value = dot(eta, problem.statistic) - (dot(z, precisions * z) + c * c) / 2
    for g in range(len(masses)):
        row, weight = masses[g], problem.weights[g]
        for k in range(len(row)):
            row[k] = weight * exp(row[k])
        value -= dot(ones, row)
    return value, z, masses


@kernel
def find_mode(
    problem: Problem, precisions: np.ndarray, means: np.ndarray, eta: np.ndarray, c: float
) -> Mode:
    """Newton's method, from (η, c)."""
    rows, values, loaded = problem.rows, problem.values, precisions * problem.loadings
    border, penalty = _pull_back(rows, loaded), np.zeros(rows.shape)
    for k in range(4):
        weighted = precisions[k:] * rows[k, k:]
        for i in range(k, 4):
            _add_product(penalty[i - k], 1.0, weighted, rows[i, k:])
    value, z, masses = _objective(problem, precisions, means, eta, c)
    for _ in range(_MAX_STEPS):
        band, gradient = penalty.copy(), problem.statistic - _pull_back(rows, precisions * z)
        for g in range(len(masses)):
            for i in range(4):
                _add(gradient[i:], -values[i, g], masses[g])
                for k in range(i + 1):
                    _add(band[k, i:], values[i, g] * values[i - k, g], masses[g])
        log_determinant = _factorise(band)
        step, follow = _solve(band, gradient), _solve(band, border)
        c_precision = 1 + dot(problem.loadings, loaded) - dot(border, follow)
        c_gradient = dot(z, loaded) - c
        c_step = (c_gradient + dot(step, border)) / c_precision
        _add(step, c_step, follow)
        rise = dot(step, gradient) + c_gradient * c_step
        log_volume = value + (rise - log_determinant - np.log(c_precision)) / 2
        if not np.isfinite(log_volume):
            break
        if rise < _TOLERANCE:
            return Mode(log_volume, eta, c, z, masses, band, follow, c_precision)
        length, before = 2.0, value
        while length > 1e-12 and not value > before:
            length /= 2
            trial = eta + length * step
            value, z, masses = _objective(problem, precisions, means, trial, c + length * c_step)
        eta, c = trial, c + length * c_step
    return Mode(-np.inf, eta, c, z, masses, band, follow, c_precision)


@kernel
def residual_moments(problem: Problem, mode: Mode) -> tuple[np.ndarray, np.ndarray]:
    """How far each residual's mean lies from its mode, to first order, and its variance."""
    rows, values, size = problem.rows, problem.values, len(mode.eta)
    covariance, pull = _inverse_band(mode.factor), np.zeros(size)
    moved = _differences(rows, mode.follow) - problem.loadings
    variances = moved * moved / mode.c_precision
    for k in range(4):
        for i in range(k, 4):
            products = rows[k, k:] * rows[i, k:]
            _add_product(variances[k:], 1.0 if i == k else 2.0, products, covariance[i - k])
    followed = _at_nodes(values, mode.follow)
    for g in range(len(followed)):
        spread = followed[g] ** 2 / mode.c_precision
        for i in range(4):
            for k in range(i + 1):
                weight = values[i, g] * values[i - k, g] * (2 if k else 1)
                _add(spread, weight, covariance[k, i : size - 3 + i])
        for i in range(4):
            _add_product(pull[i:], -values[i, g] / 2, spread, mode.masses[g])
    shifts = _differences(rows, _solve(mode.factor, pull))
    return shifts + moved * (dot(pull, mode.follow) / mode.c_precision), variances


@summing_kernel
def _excess(masses: np.ndarray, x: np.ndarray, y: np.ndarray, angle: float) -> float:
    """What the Gaussian leaves out of minus the log posterior, on the ellipse through x and y."""
    total, cosine, sine = 0.0, np.cos(angle), np.sin(angle)
    for i in range(len(masses)):
        u = cosine * x[i] + sine * y[i]
        total += masses[i] * (exp(u) - 1 - u * (1 + u / 2))
    return total


@kernel
def draw(problem: Problem, mode: Mode, noise: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """η after elliptical slice steps from the mode, one per row of noise (J + 1) and uniforms.

    Far from the data the Gaussian alone would give huge spikes of density; this corrects it.
    """
    masses, scales = mode.masses.ravel(), np.sqrt(mode.factor[0])
    offset, x, excess = np.zeros(len(scales)), np.zeros(len(masses)), 0.0
    for step in range(len(noise)):
        direction = noise[step, 1:] * scales
        _backward(mode.factor, direction)
        _add(direction, noise[step, 0] / np.sqrt(mode.c_precision), mode.follow)
        y = _at_nodes(problem.values, direction).ravel()
        limit, low = excess - np.log(uniforms[step, 0]), -np.pi * uniforms[step, 1]
        high = low + np.pi
        for uniform in uniforms[step, 2:]:
            angle = low + (high - low) * uniform
            trial = _excess(masses, x, y, angle)
            if trial < limit:
                offset = np.cos(angle) * offset + np.sin(angle) * direction
                x, excess = np.cos(angle) * x + np.sin(angle) * y, trial
                break
            low, high = (angle, high) if angle < 0 else (low, angle)
    return mode.eta + offset
