"""Importance weights, resampling and Markov-chain diagnostics."""

import numpy as np


def normalise(log_weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Weights that sum to one, and the log of their former sum; NaN weights if that is zero."""
    top = log_weights.max()
    if not np.isfinite(top):
        return np.full(log_weights.shape, np.nan), float(top)
    weights = np.exp(log_weights - top)
    total = weights.sum()
    return weights / total, float(top + np.log(total))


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
