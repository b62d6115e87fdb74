"""Mode-centred quadrature: importance sampling around the Laplace fit, in antithetic pairs."""

import numpy as np

from bayesadapt.logspline.peak import Peak, free_peak
from bayesadapt.logspline.region import differences
from bayesadapt.logspline.target import Solution, Target
from bayesadapt.numerics import banded, bsplines, montecarlo
from bayesadapt.numerics.compiled import kernel
from bayesadapt.protocols import Diagnostics

_LEAST_SHARE = 0.6
_WIDEST = 0.25
"""Beyond this variance of the log density, its exponential left tail escapes the Gaussian."""
_MAX_PAIRS_TIMES_J = 2e7


class LaplaceProposal:
    """The Gaussian with the curvature of the peak, moved to about the posterior mean."""

    def __init__(self, target: Target, peak: Peak) -> None:
        self.target, self.peak = target, peak
        variances = bsplines.variance_at_nodes(target.nodes, banded.inverse_band(peak.factor))
        self.widest = variances.max()
        self._pull = bsplines.gather(target.nodes, -peak.masses * variances / 2)
        self._shift = banded.solve(peak.factor, self._pull)
        z = differences(target.region.rows, peak.eta)
        self.log_scale = (
            target.log_constant
            + target.exponent(peak.eta[:, None])[0]
            - target.region.precisions @ z**2 / 2
            + banded.log_gaussian_volume(peak.factor)
            + self._pull @ self._shift / 2
        )
        self.batch = max(64, 2 ** int(np.log2(2**15 / len(z))))
        self.thinning = 1

    def weigh(self, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn columns of white noise into η, in place; the log weights ignore the bounds."""
        banded.colour(self.peak.factor, noise)
        noise += self._shift[:, None]
        log_weights = -bsplines.exp_remainders(self.target.nodes, self.peak.masses, noise)
        log_weights -= self._pull @ noise
        noise += self.peak.eta[:, None]
        return noise, log_weights

    def _log_room(self, eta: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.target.region.room(eta))

    def pairs(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        noise = rng.standard_normal((len(self._shift), count))
        eta, log_weights = self.weigh(np.hstack([noise, -noise]))
        return eta, log_weights + self._log_room(eta)

    def coefficients(self, eta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.target.region.coefficients(eta, self.target.region.draw_levels(eta, rng))

    def __call__(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Draws by independence Metropolis-Hastings, which corrects the Gaussian exactly."""
        region, warm_up = self.target.region, 16
        fast = np.random.Generator(np.random.SFC64(rng.integers(2**63)))  # normals cost the most
        out, held = np.empty((warm_up + size, len(self._shift))), np.zeros(len(self._shift) + 1)
        held[-1], rows = -np.inf, self.batch // self.thinning
        for start in range(0, len(out), rows):
            part = out[start : start + rows]
            noise = fast.standard_normal((out.shape[1], len(part) * self.thinning))
            eta, log_weights = self.weigh(noise)
            if not region.is_box:  # a box's room comes free with the level
                log_weights += self._log_room(eta)
            _advance(eta, log_weights, held, region.bounds[0] * region.is_box, part, fast)
        return out[warm_up:].T


@kernel
def _advance(
    eta: np.ndarray,
    log_weights: np.ndarray,
    held: np.ndarray,
    box: float,
    out: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Fill rows of θ from columns of proposals; ``held`` is the chain's η and its log weight."""
    size, thinning = len(eta), len(log_weights) // len(out)
    top, bottom = np.full(len(log_weights), -np.inf), np.full(len(log_weights), np.inf)
    for j in range(size):
        for i in range(len(top)):
            top[i] = eta[j, i] if eta[j, i] > top[i] else top[i]
        for i in range(len(top)):
            bottom[i] = eta[j, i] if eta[j, i] < bottom[i] else bottom[i]
    high, low = held[:-1].max(), held[:-1].min()
    for row in range(len(out)):
        for i in range(row * thinning, (row + 1) * thinning):
            if box:
                log_weights[i] += np.log(max(2 * box - top[i] + bottom[i], 0.0))
            if log_weights[i] > held[-1] - rng.standard_exponential():
                for j in range(size):
                    held[j] = eta[j, i]
                held[-1], high, low = log_weights[i], top[i], bottom[i]
        level = high - box + (2 * box - high + low) * rng.random() if box else held[0]
        for j in range(size):
            out[row, j] = held[j] - level


def solve(
    target: Target, tolerance: float, draws: int, rng: np.random.Generator
) -> Solution | None:
    """None where the posterior is too far from Gaussian for the weights to be trusted."""
    peak = None if target.region.spacing else free_peak(target)
    if peak is None:
        return None
    proposal = LaplaceProposal(target, peak)
    if proposal.widest > _WIDEST:
        return None
    eta, log_weights = proposal.pairs(max(draws // 2, 32), rng)
    weights, log_total = montecarlo.normalise(log_weights)
    effective = montecarlo.effective_size(weights)
    if not effective >= _LEAST_SHARE * len(weights):
        return None
    proposal.thinning = 1 if effective > 0.85 * len(weights) else 3

    means = len(weights) * weights.reshape(2, -1).mean(axis=0)
    wanted = min(1.1 * means.var() / tolerance**2, _MAX_PAIRS_TIMES_J / len(eta))
    log_mean = log_total - np.log(len(weights))
    more = [
        np.exp(proposal.pairs(proposal.batch // 2, rng)[1] - log_mean).reshape(2, -1).mean(axis=0)
        for _ in range(len(means), int(wanted), proposal.batch // 2)
    ]
    means = np.concatenate([means, *more])
    inside = weights > 0
    return Solution(
        log_evidence=proposal.log_scale + log_mean + np.log(means.mean()),
        log_evidence_se=means.std(ddof=1) / means.mean() / np.sqrt(len(means)),
        diagnostics=Diagnostics("mode-centred", effective),
        theta=proposal.coefficients(eta.compress(inside, axis=1), rng),
        weights=weights[inside],
        sampler=proposal,
    )
