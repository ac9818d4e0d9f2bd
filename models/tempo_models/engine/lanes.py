"""Rows of float32 that each fill a SIMD register, so that an equation serves many episodes at once.

Kernels see a float32 array as a sequence of such rows. Saying so outright, rather than hoping that
a loop vectorises, is what brings small matrix products near the processor's peak.
"""

import math
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from tempo_env.compiled import inline
from tempo_env.compiled.simd.lanes import Lanes
from tempo_env.compiled.simd.memory import address

_FEATURES = config.CPU_FEATURES
LANES = (
    16
    if "+avx512f" in (binding.get_host_cpu_features().flatten() if _FEATURES is None else _FEATURES)
    else 8
)

_ROW = Lanes(types.float32, LANES)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    """A scalar in every lane."""
    return _ROW(value), lambda context, builder, _, values: context.cast(
        builder, *values, value, _ROW
    )


def _row(context: Any, builder: Any, array: Any, values: Any, row: Any) -> Any:
    assert array.dtype == types.float32
    return address(context, builder, array, values[0], builder.mul(row, row.type(LANES)), _VECTOR)


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    """Row `row` of an array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_row(context, builder, array, values, values[1]), align=4)

    return _ROW(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, row: Any, value: Any) -> Any:
    """Set row `row` of an array, to lanes or to a scalar."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.cast(builder, values[2], value, _ROW)
        builder.store(vector, _row(context, builder, array, values, values[1]), align=4)

    return types.void(array, types.intp, value), generate


@intrinsic
def entry(typing: Any, array: Any, index: Any) -> Any:
    """The one number at flat `index` of an array, in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        scalar = builder.load(
            address(context, builder, array, values[0], values[1], ir.FloatType())
        )
        return context.cast(builder, scalar, types.float32, _ROW)

    return (_ROW(array, types.intp), generate) if array.dtype == types.float32 else None


@intrinsic(prefer_literal=True)
def load_rows(typing: Any, array: Any, first: Any, stride: Any, count: Any) -> Any:
    """A tuple of `count` rows, `stride` apart. `count` must be a constant."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows, row = [], values[1]
        for _ in range(count.literal_value):
            rows.append(builder.load(_row(context, builder, array, values, row), align=4))
            row = builder.add(row, values[2])
        return context.make_tuple(builder, signature.return_type, rows)

    result = types.UniTuple(_ROW, count.literal_value)
    return result(array, types.intp, types.intp, count), generate


@intrinsic
def store_rows(typing: Any, array: Any, first: Any, stride: Any, rows: Any) -> Any:
    """Store a tuple of rows, `stride` apart."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = values[1]
        for value in cgutils.unpack_tuple(builder, values[3]):
            builder.store(value, _row(context, builder, array, values, row), align=4)
            row = builder.add(row, values[2])

    return types.void(array, types.intp, types.intp, rows), generate


@intrinsic
def fence(typing: Any) -> Any:
    """Keep the compiler from holding rows in registers across this point.

    In a loop over more rows than there are registers, it would store each twice. What it still
    spills then starts on a cache line, since the stack frame takes the slot's alignment.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        slot = cgutils.alloca_once(builder, _VECTOR)
        builder.asm(
            ir.FunctionType(ir.VoidType(), [slot.type]), "", "r,~{memory}", [slot], side_effect=True
        )

    return types.void(), generate


@inline
def aligned(scratch: Any) -> Any:
    """Where a scratch array's first whole cache line starts; rows that straddle two cost double."""
    return (-np.int64(scratch.ctypes.data) // 4) % LANES


def scratch(rows: int) -> np.ndarray:
    """Room for `rows` rows after `aligned`."""
    return np.empty((rows + 1) * LANES, np.float32)


_LOG2 = math.log(2)
# Adding this leaves the rounded value, biased as an exponent, in the low bits.
_ROUNDER = 1.5 * 2**23 + 127


@intrinsic
def _power(typing: Any, n: Any) -> Any:
    """2ⁿ, where n sits in the low bits."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shifted = builder.shl(builder.bitcast(values[0], _INTEGERS), _INTEGERS(23))
        return builder.bitcast(shifted, _VECTOR)

    return _ROW(_ROW), generate


@inline
def exp(x: Any) -> Any:
    """eˣ = 2ⁿ·eʳ with |r| ≤ ln 2 / 2, good to 3 parts in 10⁷. x is held to ±30."""
    x = min(max(x, -30.0), 30.0)
    n = x * (1 / _LOG2) + _ROUNDER
    r = x - (n - _ROUNDER) * _LOG2
    square = r * r
    upper = (1 / 24 + r * (1 / 120)) + square * (1 / 720)
    return ((1 + r) + square * ((1 / 2 + r * (1 / 6)) + square * upper)) * _power(n)


@inline
def logistic(x: Any) -> Any:
    return 1 / (1 + exp(-x))


@inline
def tanh(x: Any) -> Any:
    return 1 - 2 / (1 + exp(x + x))
