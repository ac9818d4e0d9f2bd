"""The exponential, logistic, tanh and softplus functions, for lanes of float32."""

import math
from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from tempo_env.compiled import inline

_LOG2 = math.log(2)
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127  # of float32
# Adding this to x leaves round(x) + _EXPONENT_BIAS in the low bits of the sum.
_ROUNDER = 1.5 * 2**_MANTISSA_BITS + _EXPONENT_BIAS


@intrinsic
def _power_of_two(typing: Any, rounded: Any) -> Any:
    """2ⁿ from n + `_ROUNDER`, by shifting the low bits into the exponent."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integers = ir.VectorType(ir.IntType(32), rounded.count)
        shifted = builder.shl(builder.bitcast(values[0], integers), integers(_MANTISSA_BITS))
        return builder.bitcast(shifted, values[0].type)

    return rounded(rounded), generate


@inline
def exp(x: Any) -> Any:
    """eˣ = 2ⁿ·eʳ with |r| ≤ ln 2 / 2, good to 3 parts in 10⁷. x is clipped to ±30."""
    x = min(max(x, -30.0), 30.0)
    rounded = x * (1 / _LOG2) + _ROUNDER
    r = x - (rounded - _ROUNDER) * _LOG2
    square = r * r
    high_terms = (1 / 24 + r * (1 / 120)) + square * (1 / 720)
    series = (1 + r) + square * ((1 / 2 + r * (1 / 6)) + square * high_terms)
    return series * _power_of_two(rounded)


@inline
def logistic(x: Any) -> Any:
    """1 / (1 + e⁻ˣ)."""
    return 1 / (1 + exp(-x))


@inline
def tanh(x: Any) -> Any:
    """1 − 2 / (1 + e²ˣ)."""
    return 1 - 2 / (1 + exp(x + x))


@inline
def softplus(x: Any) -> Any:
    """ln(1 + eˣ) = max(x, 0) + 2·artanh s, by a series in s = z / (2 + z) with z = e^−|x|."""
    z = exp(-abs(x))
    s = z / (2 + z)
    q = s * s
    series = 1 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * (1 / 9 + q * (1 / 11 + q * (1 / 13))))))
    return max(x, 0.0) + 2 * s * series
