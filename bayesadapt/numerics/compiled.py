"""The package's numba decorators, and elementary functions that vectorise."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
import platformdirs
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])

_CACHE = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("bayesadapt"))  # type: ignore


@cache
def _cache_folder(source: Path) -> str:
    """numba misses changes to a callee in another file.

    A kernel calls only into its own folder and this one, so a cache that is named after their
    contents cannot go stale.
    """
    files = sorted({*source.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    return str(_CACHE / hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:16])


def _compile(function: F, fastmath: set[str], **more: bool) -> F:
    config: Any = numba.config
    folder = _cache_folder(Path(function.__code__.co_filename).parent)
    previous, config.CACHE_DIR = config.CACHE_DIR, folder
    try:
        options = {
            "fastmath": fastmath,
            "error_model": "numpy",
            "nogil": True,
            "no_cfunc_wrapper": True,
            **more,
        }
        return numba.njit(cache=True, **options)(function)  # type: ignore
    finally:
        config.CACHE_DIR = previous


def kernel(function: F) -> F:
    """Compile with IEEE arithmetic and fused multiply-add, and cache on disk."""
    return _compile(function, {"contract"})


def inlined(function: F) -> F:
    """A :func:`kernel` that is always compiled into its callers, so that their loops vectorise."""
    return _compile(function, {"contract"}, forceinline=True)


def summing_kernel(function: F) -> F:
    """Like :func:`kernel`, but sums may be reordered, which lets them vectorise."""
    return _compile(function, {"contract", "reassoc", "nsz"})


@intrinsic
def _power_of_two(typing_context: Any, exponent: Any) -> Any:
    """2^k for an integer-valued float k, written straight into the exponent bits."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide, narrow = (context.get_value_type(t) for t in (numba.int64, numba.int32))
        k = builder.sext(builder.fptosi(arguments[0], narrow), wide)
        bits = builder.shl(builder.add(k, wide(1023)), wide(52))
        return builder.bitcast(bits, arguments[0].type)

    return numba.float64(numba.float64), generate


@inlined
def exp(x: float) -> float:
    """e^x to rounding error, clamped to |x| <= 700. Unlike libm's, it runs in SIMD lanes."""
    x = x if x > -700.0 else -700.0
    x = x if x < 700.0 else 700.0
    k = np.rint(x * 1.4426950408889634)
    r = (x - k * 0.6931471803691238) - k * 1.9082149292705877e-10
    r2 = r * r
    r4 = r2 * r2
    low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    high = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600 + r * (1 / 6227020800))
    return (1.0 + (r + r2 * (low + r4 * (middle + r4 * high)))) * _power_of_two(k)  # type: ignore


@kernel
def log(x: float) -> float:
    """log x to rounding error, for finite x > 10⁻³⁰⁰. Unlike libm's, it vectorises."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52  # leaves a mantissa between √½ and √2
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s, series = (mantissa - 1) / (mantissa + 1), 2 / 19
    for k in range(17, 0, -2):
        series = series * (s * s) + 2 / k
    return s * series + np.int32(exponent) * np.log(2.0)


@inlined
def polynomial(coefficients: tuple, x: Any) -> Any:
    """Horner's rule, highest power first."""
    value = coefficients[0]
    for k in range(1, len(coefficients)):
        value = value * x + coefficients[k]
    return value


@summing_kernel
def dot(first: np.ndarray, second: np.ndarray) -> float:
    """Σ first · second over the length of ``second``, without a call into BLAS."""
    total = 0.0
    for i in range(len(second)):
        total += first[i] * second[i]
    return total


@summing_kernel
def add_up(values: np.ndarray) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total
