"""A particle filter along the coefficients, for lattices, binding bounds and sparse data.

Independent filters, the islands, each run at one level. Each gives an unbiased estimate of the
evidence there, so their spread gives the standard error.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from bayesadapt.logspline.mcmc.bouncing import Bouncing
from bayesadapt.logspline.mcmc.continuation import Continuation
from bayesadapt.logspline.quadrature.guide import Guide, Sites
from bayesadapt.logspline.target import Solution, Target, imprecision
from bayesadapt.numerics import montecarlo, truncated
from bayesadapt.numerics.bsplines import Nodes
from bayesadapt.numerics.compiled import exp, inlined, kernel
from bayesadapt.protocols import Diagnostics, UnreliableError

_DRAWS_PER_ISLAND = 8
_CHAINS_FROM = 2000
_REMEDY = "Raise the engine's effort, try MCMC(), or use a model that suits the data better."


@inlined
def _draw_difference(
    precision: float,
    slope: float,
    low: float,
    high: float,
    spacing: float,
    terms: np.ndarray,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """Draw y from a Gaussian factor on its support; return it and the log importance weight."""
    sd, centre = 1 / math.sqrt(precision), slope * (1 / precision)
    if sd > spacing and low + 6 * sd < centre < high - 6 * sd:
        # Far from the bounds a lattice sum equals the integral. A rounded Gaussian with the
        # right variance then has the lattice law but for its fourth cumulant (error 10^-5).
        step, unit = spacing / sd, spacing if spacing else 1.0
        y = centre + sd * math.sqrt(1 - step * step / 12) * rng.standard_normal()
        y = min(max(low + np.rint((y - low) * (1 / unit)) * unit if spacing else y, low), high)
        square = (y - centre) ** 2 * precision
        kurtosis = step**4 / 2880 * (square * (square - 6) + 3)
        return y, slope * centre / 2 + math.log(2.5066282746310002 * sd / unit) + kurtosis
    if spacing > 0:
        count, start, scale = truncated.lattice_terms(precision, slope, low, high, spacing, terms)
        if count:
            total = 0.0
            for i in range(count):
                total += terms[i]
            left, i = total * rng.random(), 0
            while i < count - 1 and left > terms[i]:
                left -= terms[i]
                i += 1
            return start + i * spacing, scale + math.log(total)
    u = truncated.draw(precision, slope, low - spacing / 2, high + spacing / 2, rng)
    log_mass = truncated.log_mass(precision, slope, low - spacing / 2, high + spacing / 2)
    if spacing == 0:
        return u, log_mass
    y = min(max(low + np.rint((u - low) / spacing) * spacing, low), high)
    return y, log_mass - math.log(spacing) + (y - u) * (slope - precision * (y + u) / 2)


@inlined
def add_interval(
    nodes: Nodes, sites: Sites, k: int, recent: np.ndarray, x: np.ndarray, gains: np.ndarray
) -> None:
    """Swap interval k's sites for its exact factor; ``recent[0]`` is the newest coefficient."""
    _, order, count = nodes.values.shape
    for g in range(count):
        for i in range(order):
            value = nodes.values[nodes.shape[k], order - 1 - i, g]
            for p in range(len(x)):
                x[p] += value * recent[i, p]
        mass, half, slope = (
            sites.masses[g, k],
            sites.node_precisions[g, k] / 2,
            sites.node_slopes[g, k],
        )
        for p in range(len(x)):
            gains[p] += x[p] * (half * x[p] - slope) - mass * (exp(x[p]) - 1 - x[p])
            x[p] = 0.0


@inlined
def _resample(weights: np.ndarray, u: float, chosen: np.ndarray) -> None:
    """Systematic resampling from weights that sum to one."""
    p, reached = 0, weights[0]
    for i in range(len(chosen)):
        while reached < (i + u) / len(chosen) and p < len(weights) - 1:
            p += 1
            reached += weights[p]
        chosen[i] = p


@kernel
def _filter(
    nodes: Nodes,
    sites: Sites,
    rows: np.ndarray,
    factor: np.ndarray,
    widen: float,
    whitened: np.ndarray,
    level: float,
    particles: int,
    kept: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """Run one island, write some paths into ``kept``, and return log(evidence / guide's mass)."""
    size, width = factor.shape
    order = nodes.values.shape[1]
    history, parents = np.empty((size, particles)), np.empty((size, particles), np.int32)
    recent, earlier = np.zeros((width, particles)), np.zeros((width, particles))
    weights, log_weights, x = np.empty(particles), np.zeros(particles), np.zeros(particles)
    terms, log_total, log_mean = np.empty(truncated.LATTICE_POINTS), 0.0, 0.0
    uneven = False
    for j in range(size):
        if uneven:
            _resample(weights, rng.random(), parents[j])
            log_total += log_mean
        for p in range(particles):
            if uneven:
                log_weights[p] = 0.0
            else:
                parents[j, p] = p
        recent, earlier = earlier, recent
        for k in range(1, width):
            for p in range(particles):
                recent[k, p] = earlier[k - 1, parents[j, p]]

        root = factor[j, 0]
        exact = root * root - sites.precisions[j]
        # Weakly determined coefficients have heavier tails than the guide's: propose wider.
        precision = max(exact * (1 - widen / (1 + root * root)), 1e-6 * root * root)
        log_total += math.log(root / 2.5066282746310002)
        low, high, spacing = sites.low[j], sites.high[j], sites.spacings[j]
        for p in range(particles):
            mean, offset = whitened[j], -level
            for k in range(1, width):
                mean -= factor[j, k] * recent[k, p]
            for k in range(1, rows.shape[1]):
                offset += rows[j, k] * recent[k, p]
            mean = mean / root + offset
            slope = (root * root + precision - exact) * mean - sites.slopes[j]
            y, log_mass = _draw_difference(precision, slope, low, high, spacing, terms, rng)
            widening = (precision - exact) * y * (y / 2 - mean)
            log_weights[p] += log_mass + widening - (root * mean) ** 2 / 2
            history[j, p] = recent[0, p] = y - offset
        if j >= order - 1:
            add_interval(nodes, sites, j - order + 1, recent, x, log_weights)

        top, total, crowding = -np.inf, 0.0, 0.0
        for p in range(particles):
            top = max(top, log_weights[p])
        for p in range(particles):
            weights[p] = exp(log_weights[p] - top)
        for p in range(particles):
            total += weights[p]
        for p in range(particles):
            weights[p] /= total
            crowding += weights[p] ** 2
        log_mean, uneven = top + math.log(total / particles), crowding * particles > 1.5

    chosen = np.empty(kept.shape[1], np.int32)
    _resample(weights, rng.random(), chosen)
    for j in range(size - 1, -1, -1):
        for i in range(len(chosen)):
            kept[j, i] = history[j, chosen[i]]
            chosen[i] = parents[j, chosen[i]]
    return log_total + log_mean


@kernel
def _filters(
    nodes: Nodes,
    sites: Sites,
    rows: np.ndarray,
    factor: np.ndarray,
    widen: float,
    whitened: np.ndarray,
    levels: np.ndarray,
    particles: int,
    paths: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    ratios = np.empty(len(levels))
    for i, level in enumerate(levels):
        ratios[i] = _filter(
            nodes, sites, rows, factor, widen, whitened[i], level, particles, paths[i], rng
        )
    return ratios


@dataclass(frozen=True)
class Islands:
    """Runs independent filters of one size."""

    guide: Guide
    particles: int
    efficiency: float = 1.0
    """The islands' effective share, once their weights are counted."""

    def run(self, count: int, keep: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Each island's log evidence, and ``keep`` columns of θ from each."""
        guide, target = self.guide, self.guide.target
        levels, log_densities = guide.draw_levels(count, rng)
        paths, widen = np.empty((count, target.basis.dimension, keep)), 0.3 + 0.6 / (1 + target.n)
        fixed = (target.nodes, guide.sites, target.region.rows, guide.factor, widen)
        ratios = _filters(*fixed, guide.whitened_mean(levels), levels, self.particles, paths, rng)
        log_evidences = guide.log_mass(levels) + ratios - log_densities
        eta = guide.peak.eta[:, None] + paths.transpose(1, 0, 2).reshape(len(guide.factor), -1)
        theta = target.region.coefficients(eta, guide.peak.level + levels.repeat(keep))
        return log_evidences, theta

    def __call__(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """For many draws in a continuous box, islands start Markov chains, which cost less."""
        target = self.guide.target
        suited = size >= _CHAINS_FROM and target.region.is_box and not target.region.spacing
        if suited and (ready := Bouncing.warmed_up(target, rng)):
            starts = self._draw(8 * Bouncing.chains, rng)[:, ::8].copy()
            return Continuation(ready[0], starts, 2)(size, rng)
        return self._draw(size, rng)

    def _draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """A few draws from each island. They stay side by side, so that their kinship shows."""
        count = max(int(size / _DRAWS_PER_ISLAND / self.efficiency), 64)
        log_evidences, theta = self.run(count, 16, rng)
        weights = montecarlo.normalise(log_evidences)[0].repeat(16)
        chosen = montecarlo.resample(weights, size, rng)
        return theta[:, chosen[np.argsort(rng.permutation(count)[chosen // 16], kind="stable")]]


def solve(
    target: Target, tolerance: float, draws: int, budget: float, rng: np.random.Generator
) -> Solution:
    """Add particles until the error is within tolerance or ``budget`` particle steps are spent."""
    guide, size = Guide(target), target.basis.dimension
    guide.soften()
    count, particles = (64 if target.region.is_box and size < 200 else 32), 16
    while True:
        islands, keep = Islands(guide, particles), -(-draws // count)
        log_evidences, theta = islands.run(count, keep, rng)
        weights, log_total = montecarlo.normalise(log_evidences)
        if not np.isfinite(log_total):
            raise UnreliableError(f"the particle filter failed on rounding error. {_REMEDY}")
        effective = montecarlo.effective_size(weights)
        variance = count * weights.var(ddof=1)
        if target.region.is_box:  # neighbouring strata show the noise, and any wall between them
            variance = np.sum(np.diff(weights, prepend=0, append=0) ** 2) / 2
        # A few islands that carry all the weight cannot tell how much was missed.
        collapsed = effective < 8 + count / 32
        error = np.std(log_evidences, ddof=1) if collapsed else np.sqrt(variance)
        growth = min(
            1.5 * (error / tolerance) ** 2,
            4 if collapsed else 16,
            budget / (count * particles * size),
        )
        hopeless = target.region.spacing and error > 10
        if error <= tolerance or growth < 1.5 or hopeless:
            break
        more_islands = min(growth, 2) if effective > count / 3 else 1
        count, particles = 2 * int(count * more_islands / 2), int(particles * growth / more_islands)
    diagnostics = Diagnostics("particle filter", effective, problem=imprecision(error, _REMEDY))
    log_evidence = log_total - np.log(count)
    islands = replace(islands, efficiency=max(effective / count, 0.25))
    return Solution(log_evidence, error, diagnostics, theta, weights.repeat(keep) / keep, islands)
