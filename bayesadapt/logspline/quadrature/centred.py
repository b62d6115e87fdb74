"""Mode-centred quadrature: importance sampling around the Laplace fit, in antithetic pairs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesadapt.logspline.peak import free_peak
from bayesadapt.logspline.target import Solution, Target
from bayesadapt.numerics import banded, bsplines, ensembles, montecarlo, streams
from bayesadapt.numerics.bsplines import Nodes
from bayesadapt.numerics.compiled import dot, exp, kernel
from bayesadapt.protocols import Diagnostics

_LEAST_SHARE = 0.6
_WIDEST = 0.25
"""Beyond this variance of the log density, its exponential left tail escapes the Gaussian."""
_MAX_PAIRS_TIMES_J = 2e7
_WARM_UP = 16


class _Proposal(NamedTuple):
    """The Gaussian with the curvature of the peak, moved by ``shift`` to about the mean."""

    peak: np.ndarray
    masses: np.ndarray
    factor: np.ndarray
    shift: np.ndarray
    pull: np.ndarray
    """The precision times the shift."""
    mild: np.ndarray
    rows: np.ndarray
    bounds: np.ndarray


@kernel
def _expand(nodes: Nodes, masses: np.ndarray, factor: np.ndarray) -> tuple:
    """The log density's largest variance, and the proposal's shift, pull and mild intervals."""
    terms, widest = bsplines.variance_at_nodes(nodes, banded.inverse_band(factor)), 0.0
    mild = np.empty(len(nodes.shape), np.bool_)
    for k in range(len(mild)):
        here = 0.0
        for g in range(len(masses)):
            here, terms[g, k] = max(here, terms[g, k]), -masses[g, k] * terms[g, k] / 2
        widest, mild[k] = max(widest, here), here < ensembles.MILD**2
    pull = bsplines.gather(nodes, terms)
    return widest, banded.solve(factor, pull), pull, mild


@kernel
def _weigh(
    nodes: Nodes, proposal: _Proposal, noise: np.ndarray, key: np.uint64
) -> tuple[np.ndarray, np.ndarray]:
    """Turn columns of white noise into η, in place; give each a weight and a level."""
    peak, masses, factor, shift, pull, mild, rows, bounds = proposal
    size, count = noise.shape
    banded.colour(factor, noise)
    for j in range(size):
        moved = shift[j]
        for d in range(count):
            noise[j, d] += moved
    weights = ensembles.exp_remainders(nodes, masses, noise, mild)
    for j in range(size):
        slope, top = pull[j], peak[j]
        for d in range(count):
            weights[d] += slope * noise[j, d]
            noise[j, d] += top
    room, levels = ensembles.room(rows, bounds, noise)
    for d in range(count):
        weights[d] = room[d] * exp(-weights[d])
    for d in range(count if rows.shape[1] == 1 else 0):
        levels[d] += room[d] * streams.uniform(key, d)
    return weights, levels


@kernel
def _batch(size: int) -> int:
    """Columns to handle together: long enough to vectorise, and small enough for the cache."""
    return 256 if size <= 128 else 128 if size <= 512 else 32


@kernel
def _pairs(
    nodes: Nodes, proposal: _Proposal, key: np.uint64, count: int, theta: np.ndarray
) -> np.ndarray:
    """The weights of antithetic pairs, side by side. ``theta`` takes the first columns."""
    size, weights = len(theta), np.empty(2 * count)
    for start in range(0, 2 * count, _batch(size)):
        half = min(_batch(size), 2 * count - start) // 2
        noise, eta = np.empty((size, half)), np.empty((size, 2 * half))
        streams.fill_normal(streams.word(key, start), noise)
        for j in range(size):
            for d in range(half):
                eta[j, 2 * d], eta[j, 2 * d + 1] = noise[j, d], -noise[j, d]
        found, levels = _weigh(nodes, proposal, eta, streams.word(key, start + 1))
        for d in range(2 * half):
            weights[start + d] = found[d]
        for j in range(size):
            kept = theta[j, start : start + 2 * half]
            for d in range(len(kept)):
                kept[d] = eta[j, d] - levels[d]
    return weights


@kernel
def _chain(
    nodes: Nodes, proposal: _Proposal, key: np.uint64, thinning: int, theta: np.ndarray
) -> None:
    """Fill columns of θ by independence Metropolis-Hastings, which corrects the Gaussian."""
    size, total = theta.shape
    width = max(min(_batch(size) // thinning, total), 1)
    eta, held, held_weight = np.empty((size, width * thinning)), np.zeros(size), 0.0
    sources, moves = np.empty(width, np.int64), np.empty(width, np.int64)
    for start in range(0, total, width):
        streams.fill_normal(streams.word(key, 3 * start), eta)
        weights, levels = _weigh(nodes, proposal, eta, streams.word(key, 3 * start + 1))
        coins, source, moved = streams.word(key, 3 * start + 2), -1, 0
        columns = min(width, total - start)
        for d in range(columns):
            for i in range(d * thinning, (d + 1) * thinning):
                if weights[i] > held_weight * streams.uniform(coins, i):
                    source, held_weight = i, weights[i]
            sources[d], moves[moved] = source, d
            moved += source != d
        for j in range(size):
            row, out = eta[j], theta[j, start : start + columns]
            for d in range(columns):  # most columns are their own proposal; then mend the rest
                out[d] = row[d] - levels[d]
            for d in moves[:moved]:
                out[d] = held[j] if sources[d] < 0 else row[sources[d]] - levels[sources[d]]
            held[j] = out[-1]


@dataclass(frozen=True)
class _Sampler:
    nodes: Nodes
    proposal: _Proposal
    thinning: int

    def __call__(self, size: int, rng: np.random.Generator) -> np.ndarray:
        theta = np.empty((len(self.proposal.peak), _WARM_UP + size))
        _chain(self.nodes, self.proposal, streams.new_key(rng), self.thinning, theta)
        return theta[:, _WARM_UP:]


def _pair_moments(weights: np.ndarray) -> tuple[float, float]:
    """The pairs' mean weight, and their variance over its square."""
    pairs = weights[::2] + weights[1::2]
    mean = pairs.sum() / len(pairs)
    pairs -= mean
    return mean / 2, dot(pairs, pairs) / (len(pairs) - 1) / mean**2


def solve(
    target: Target, tolerance: float, draws: int, rng: np.random.Generator
) -> Solution | None:
    """None where the posterior is too far from Gaussian for the weights to be trusted."""
    nodes, region = target.nodes, target.region
    peak = None if region.spacing else free_peak(target)
    if peak is None:
        return None
    widest, shift, pull, mild = _expand(nodes, peak.masses, peak.factor)
    if widest > _WIDEST:
        return None
    proposal = _Proposal(
        peak.eta, peak.masses, peak.factor, shift, pull, mild, region.rows, region.bounds
    )
    count = max(draws // 2, 32)
    theta = np.empty((len(shift), 2 * count))
    every = weights = _pairs(nodes, proposal, streams.new_key(rng), count, theta)
    if not (total := weights.sum()) > 0:
        return None
    weights = weights / total
    effective = montecarlo.effective_size(weights)
    if not effective >= _LEAST_SHARE * len(weights):
        return None
    mean, variance = _pair_moments(every)
    wanted = int(min(1.1 * variance / tolerance**2, _MAX_PAIRS_TIMES_J / len(shift)))
    if wanted > count:
        more = _pairs(nodes, proposal, streams.new_key(rng), wanted - count, theta[:, :0].copy())
        (mean, variance), count = _pair_moments(np.append(every, more)), wanted
    if not (inside := weights > 0).all():
        theta, weights = theta.compress(inside, axis=1), weights[inside]
    return Solution(
        log_evidence=peak.log_laplace(target) + pull @ shift / 2 + np.log(mean),
        log_evidence_se=np.sqrt(variance / count),
        diagnostics=Diagnostics("mode-centred", effective),
        theta=theta,
        weights=weights,
        sampler=_Sampler(nodes, proposal, 1 if effective > 0.85 * len(every) else 3),
    )
