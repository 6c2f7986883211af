"""Special functions without branches or library calls, so that loops vectorise.

With hundreds of topics these cost more than the matrix-vector products, unless they run in SIMD.
exp and sigmoid are as exact as float32 allows; the others work in float64, to about 1e-8.
"""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from scaleda.arrays.dense import Array

# Reordering and fused multiply-adds only: infinities and NaN keep their meaning.
FAST = {"reassoc", "contract", "nsz", "arcp"}
compiled = numba.njit(cache=True, nogil=True, fastmath=FAST, error_model="numpy")
_inline = numba.njit(forceinline=True, fastmath=FAST, error_model="numpy")
_F = np.float32
_LN2 = 0.6931471805599453


@intrinsic
def _larger(typing: Any, x: Any, y: Any) -> Any:
    """max(x, y), with the promise of no NaN that lets LLVM vectorise a search for the largest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_larger = builder.fcmp_ordered(">", *args, flags=["nnan", "nsz"])
        return builder.select(is_larger, *args, flags=["nnan", "nsz"])

    return x(x, x), emit


@_inline
def largest(values: Array) -> float:
    """The largest of some numbers, none of which may be NaN."""
    top = values[0]
    for k in range(len(values)):
        top = _larger(values[k], top)
    return top


@_inline
def _to_bits(x: float) -> int:
    return int(np.float64(x).view(np.int64))


@_inline
def _from_bits(bits: int) -> float:
    return np.int64(bits).view(np.float64)


@_inline
def exp(x: float) -> np.float32:
    """exp(x) for x <= 0, in float32. Below -60 it gives 0, since subnormal numbers are slow."""
    y = _F(x)
    n = np.floor(y * _F(1 / _LN2) + _F(0.5))
    r = y - n * _F(_LN2)
    series = _F(1 / 6) + r * (_F(1 / 24) + r * (_F(1 / 120) + r * _F(1 / 720)))
    series = _F(1) + r * (_F(1) + r * (_F(1 / 2) + r * series))
    power = np.int32(_F(n + _F(2**23 + 127)).view(np.int32) << 23).view(np.float32)
    return _F(0) if y < _F(-60) else series * power


@_inline
def sigmoid(x: float) -> np.float32:
    """1 / (1 + exp(-x)), in float32."""
    small = exp(-abs(x))
    return (small if x < 0 else _F(1)) / (_F(1) + small)


@_inline
def log(x: float) -> float:
    """log(x) for x > 0, which is written as 2**n * m with m between the roots of 1/2 and 2."""
    bits = _to_bits(x) + 0x00095F619980C433
    n = np.float64(np.int32((bits >> 52) - 1023))
    m = _from_bits((bits & 0x000FFFFFFFFFFFFF) + 0x3FE6A09E667F3BCD)
    s = (m - 1) / (m + 1)
    q = s * s
    series = 1 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * (1 / 9 + q / 11))))
    return n * _LN2 + 2 * s * series


@_inline
def digamma(x: float) -> float:
    """digamma(x) for x > 0, by six steps of the recurrence and then the asymptotic series."""
    a, b, c = x * (x + 5), (x + 1) * (x + 4), (x + 2) * (x + 3)
    shared = 1 / (a * b * c * (x + 6))
    steps = (2 * x + 5) * (a * b + b * c + c * a) * (x + 6) * shared
    r = a * b * c * shared
    q = r * r
    tail = q * (1 / 12 - q * (1 / 120 - q * (1 / 252 - q / 240)))
    return log(x + 6) - r / 2 - tail - steps


@_inline
def trigamma(x: float) -> float:
    """trigamma(x) for x > 0, as the derivative of the formula in `digamma`."""
    a, b, c = x * (x + 5), (x + 1) * (x + 4), (x + 2) * (x + 3)
    shared = 1 / (a * b * c * (x + 6))
    r = a * b * c * shared
    u, v, w = b * c * (x + 6) * shared, a * c * (x + 6) * shared, a * b * (x + 6) * shared
    steps = (2 * x + 5) ** 2 * (u * u + v * v + w * w) - 2 * (u + v + w)
    q = r * r
    return steps + r + q / 2 + r * q * (1 / 6 - q * (1 / 30 - q * (1 / 42 - q / 30)))
