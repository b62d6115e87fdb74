"""Importance weights, resampling and Markov-chain diagnostics."""

import numpy as np

from bayesadapt.numerics.compiled import kernel

R_HAT_LIMIT = 1.05


def normalise(log_weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Weights that sum to one, and the log of their former sum; NaN weights if that is zero."""
    top = log_weights.max()
    if not np.isfinite(top):
        return np.full(log_weights.shape, np.nan), float(top)
    weights = np.exp(log_weights - top)
    total = weights.sum()
    return weights / total, float(top + np.log(total))


def log_mean(log_weights: np.ndarray) -> float:
    """log mean exp, over all entries."""
    return normalise(log_weights)[1] - float(np.log(log_weights.size))


@kernel
def _log_expit_sum(values: np.ndarray, shift: float) -> tuple[float, float]:
    """log Σ expit(value + shift), and its derivative in the shift."""
    top, total, slope = -np.inf, 0.0, 0.0
    for value in values:
        top = max(top, min(value + shift, 0.0))
    for value in values:
        u = value + shift
        small = np.exp(-abs(u))
        term = np.exp(min(u, 0.0) - top) / (1 + small)
        total, slope = total + term, slope + term * (small if u > 0 else 1.0) / (1 + small)
    return top + np.log(total), slope / total


def bridge_root(at_draws: np.ndarray, at_reference: np.ndarray, odds: float = 0.0) -> float:
    """The log evidence by the optimal bridge of Bennett, and of Meng and Wong.

    The arrays hold log(unnormalised posterior / reference) at draws from each of the two.
    ``odds`` is the log ratio of their effective sizes.
    """
    first, second = -at_draws.ravel(), at_reference.ravel()
    offset, root = odds + np.log(len(second) / len(first)), float(np.median(at_draws))
    low, high = -np.inf, np.inf
    for attempt in range(200):  # Newton's method, kept within a bracket
        (left, rise), (right, fall) = (
            _log_expit_sum(first, root - odds),
            _log_expit_sum(second, odds - root),
        )
        excess = offset + left - right
        if not 1e-9 < abs(excess) < np.inf:
            return root if np.isfinite(excess) else np.nan
        low, high = (low, root) if excess > 0 else (root, high)
        root -= excess / max(rise + fall, 2.0**-attempt / 8)
        root = root if low < root < high else (low + high) / 2
    return root


def effective_size(weights: np.ndarray) -> float:
    """Kish's effective sample size of normalised weights."""
    return float(1 / (weights @ weights))


def resample(weights: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Systematic resampling, in random order."""
    cumulative = np.cumsum(weights)
    positions = (np.arange(size) + rng.random()) * (cumulative[-1] / size)
    return rng.permutation(np.searchsorted(cumulative[:-1], positions, side="right"))


def _halves(chains: np.ndarray) -> np.ndarray:
    half = chains.shape[1] // 2
    return np.concatenate([chains[:, :half], chains[:, -half:]])


def _variances(chains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean variance within chains, and the pooled estimate that adds their disagreement."""
    within = chains.var(axis=1).mean(axis=0)
    return within, within + chains.mean(axis=1).var(axis=0, ddof=1)


def r_hat(chains: np.ndarray) -> np.ndarray:
    """Split R-hat of an array (chain, draw, ...); 1 for a constant."""
    within, pooled = _variances(_halves(chains))
    tiny = np.finfo(float).tiny ** 0.5
    return np.sqrt((pooled + tiny) / (within + tiny))


def chain_effective_size(chains: np.ndarray) -> np.ndarray:
    """Effective size of an array (chain, draw, ...), by Geyer's initial monotone sequence."""
    chains = _halves(chains)
    count, length = chains.shape[:2]
    within, pooled = _variances(chains)
    spectrum = np.fft.rfft(chains - chains.mean(axis=1, keepdims=True), 2 * length, axis=1)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=0)
    covariance = np.fft.irfft(power, axis=0)[: length - length % 2] / length
    correlation = 1 - (within - covariance) / np.where(pooled > 0, pooled, 1)
    pairs = np.minimum.accumulate(correlation[0::2] + correlation[1::2], axis=0).clip(min=0)
    time = np.where(pooled > 0, 2 * pairs.sum(axis=0) - 1, 1)
    return count * length / np.maximum(time, 1 / np.log10(count * length))
