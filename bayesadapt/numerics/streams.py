"""Uniform and normal numbers that vectorise, for samplers whose main cost they would be.

Entry i depends on a key and i alone, through SplitMix64 (Steele, Lea and Flood, 2014). Keys come
from a NumPy generator.
"""

import numpy as np
from numpy import float32 as single

from bayesadapt.numerics.compiled import inlined, kernel, polynomial

_ROOT_HALF = int(single(0.5**0.5).view(np.int32))
_CHUNK = 512
# Highest power first: sin(x)/x and cos(x) in x², and -2 log((1 + s)/(1 - s))/s in s².
_SINE = tuple(single(1 / k) for k in (-39916800, 362880, -5040, 120, -6, 1))
_COSINE = tuple(single(1 / k) for k in (479001600, -3628800, 40320, -720, 24, -2, 1))
_LOG = tuple(single(-4 / k) for k in (7, 5, 3, 1))


def new_key(rng: np.random.Generator) -> np.uint64:
    return np.uint64(rng.bit_generator.random_raw())


@inlined
def word(key: np.uint64, i: int) -> np.uint64:
    """The i-th 64 random bits. They serve as further keys, too."""
    z = key + np.uint64(i + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> np.uint64(31)


@inlined
def uniform(key: np.uint64, i: int) -> float:
    """The i-th number, in (0, 1)."""
    return (np.int64(word(key, i) >> np.uint64(12)) + 0.5) * 2.0**-52  # type: ignore


@inlined
def _normal_pair(first: np.int32, second: np.int32) -> tuple[single, single]:
    """Box and Muller's transform. libm's logarithm and sine would not vectorise."""
    one, two = single(1), single(2)
    u = (single(np.int32(first & 0x7FFFFFFF)) + single(0.5)) * single(2.0**-31)
    bits = single(u).view(np.int32)
    power = np.int32(np.int32(bits - _ROOT_HALF) >> 23)
    mantissa = np.int32(bits - (power << 23)).view(np.float32)
    s = (mantissa - one) / (mantissa + one)
    radius = np.sqrt(s * polynomial(_LOG, s * s) - single(power) * single(2 * np.log(2)))
    x = single(second) * single(np.pi * 2.0**-32)  # half the angle
    sine, cosine = x * polynomial(_SINE, x * x), polynomial(_COSINE, x * x)
    return radius * (one - two * sine * sine), radius * two * sine * cosine


@kernel
def fill_normal(key: np.uint64, out: np.ndarray) -> None:
    """Fill a contiguous array with standard normals, in single precision and within ±6.66."""
    flat, words, normals = (
        out.reshape(-1),
        np.empty(_CHUNK, np.uint64),
        np.empty(2 * _CHUNK, single),
    )
    halves = words.view(np.int32)
    for start in range(0, len(flat), 2 * _CHUNK):
        part = flat[start : start + 2 * _CHUNK]
        pairs = (len(part) + 1) // 2
        for i in range(pairs):
            words[i] = word(key, start + i)
        angles, others = halves[pairs:], normals[pairs:]
        for i in range(pairs):
            normals[i], others[i] = _normal_pair(halves[i], angles[i])
        for i in range(len(part)):
            part[i] = normals[i]
