"""Arrays of float32 seen as rows that each fill a SIMD register, for the networks' kernels.

              lane 0    lane 1   ...   lane LANES − 1
    row 0     a[0]      a[1]
    row 1     a[LANES]  a[LANES + 1]

A lane usually holds one episode, so one instruction on a row serves `LANES` episodes. Saying so
outright, rather than hoping that a loop vectorises, brings small matrix products near the
processor's peak.
"""

import os
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from tempo_env.compiled import inline
from tempo_env.compiled.simd.lanes import Lanes, repeat
from tempo_env.compiled.simd.memory import address, put, take


def _lane_count() -> int:
    """`TEMPO_LANES` if it is set, and else the float32 numbers that fill the widest register."""
    if setting := os.environ.get("TEMPO_LANES"):
        if setting not in ("8", "16"):
            raise ValueError(f"TEMPO_LANES must be 8 or 16, got {setting!r}")
        return int(setting)
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return 16 if "+avx512f" in features else 8


LANES = _lane_count()

_ROW = Lanes(types.float32, LANES)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def scratch(rows: int) -> np.ndarray:
    """Uninitialised memory, in which `aligned` finds `rows` rows."""
    return np.empty((rows + 1) * LANES, np.float32)


@inline
def aligned(memory: Any) -> Any:
    """The slice of `scratch`'s memory whose rows straddle no cache line; that would cost double."""
    start = (-np.int64(memory.ctypes.data) // 4) % LANES
    return slice(start, start + len(memory) - LANES)


@inline
def broadcast(value: Any) -> Any:
    """A row with a scalar in every lane."""
    return repeat(value, np.float32, LANES)


@inline
def load(array: Any, row: int) -> Any:
    """One row of an array."""
    return take(array, row * LANES, LANES)


@inline
def store(array: Any, row: int, value: Any) -> None:
    """Set one row of an array, to lanes or to a scalar."""
    put(array, row * LANES, repeat(value, np.float32, LANES))


@inline
def add_to_row(array: Any, row: int, value: Any) -> None:
    """Add lanes to one row of an array."""
    store(array, row, load(array, row) + value)


@inline
def flat_index(row: int, lane: int) -> Any:
    """Where one lane of a row lies. It is unsigned, which spares numba's test for a negative."""
    return np.uint64(row * LANES + lane)


@inline
def fill_rows(array: Any, first: int, count: int, value: float) -> None:
    """Set every lane of `count` rows to a scalar."""
    for row in range(first, first + count):
        store(array, row, value)


@inline
def store_rows(array: Any, first: int, stride: int, rows: Any) -> None:
    """Store a tuple of rows, `stride` apart."""
    for i in range(len(rows)):
        store(array, first + i * stride, rows[i])


@intrinsic(prefer_literal=True)
def load_rows(typing: Any, array: Any, first: Any, stride: Any, count: Any) -> Any:
    """A tuple of `count` rows, `stride` apart. `count` must be a constant.

    This is an intrinsic because a loop in a kernel cannot build a tuple.
    """
    if not isinstance(count, types.IntegerLiteral) or array.dtype != types.float32:
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows, row = [], values[1]
        for _ in range(count.literal_value):
            index = builder.mul(row, row.type(LANES))
            place = address(context, builder, array, values[0], index, _VECTOR, LANES)
            rows.append(builder.load(place, align=4))
            row = builder.add(row, values[2])
        return context.make_tuple(builder, signature.return_type, rows)

    result = types.UniTuple(_ROW, count.literal_value)
    return result(array, types.intp, types.intp, count), generate


@intrinsic
def fence(typing: Any) -> Any:
    """Keep the compiler from holding rows in registers across this point.

    In a loop over more rows than there are registers, the compiler would store each row twice.
    The fence also aligns the stack frame for a row, so spilled rows do not straddle cache lines.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        slot = cgutils.alloca_once(builder, _VECTOR)
        builder.asm(
            ir.FunctionType(ir.VoidType(), [slot.type]), "", "r,~{memory}", [slot], side_effect=True
        )

    return types.void(), generate
