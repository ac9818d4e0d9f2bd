"""A numba type for one SIMD register of float32, so that an equation serves many episodes at once.

A value of this type holds `LANES` numbers and takes + − × ÷ with others and with scalars. Kernels
see a float32 array as a sequence of such rows. Saying so outright, rather than hoping that a loop
vectorises, is what brings small matrix products near the processor's peak.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from tempo_env.compiled import inline

_FEATURES = config.CPU_FEATURES
LANES = (
    16
    if "+avx512f" in (binding.get_host_cpu_features().flatten() if _FEATURES is None else _FEATURES)
    else 8
)

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    vector = builder.insert_element(_VECTOR(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, _INTEGERS(None))


def _elementwise(emit: Callable[..., Any]) -> Any:
    """An intrinsic of two arguments, each lanes or a scalar, from the code that `emit` builds."""

    def typer(typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(values, signature.args, strict=True)
            return emit(builder, *(_spread(context, builder, *pair) for pair in pairs))

        return _LANES(left, right), generate

    return intrinsic(typer)


def _arithmetic(instruction: str, *operators: Any) -> None:
    apply = _elementwise(lambda build, a, b: getattr(build, instruction)(a, b, flags=["contract"]))

    def choose(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if _LANES in (left, right) else None

    choose.__annotations__ = {}
    for symbol in operators:
        overload(symbol, inline="always")(choose)


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub, operator.isub)
_arithmetic("fmul", operator.mul, operator.imul)
_arithmetic("fdiv", operator.truediv)

# A NaN in the first argument of these two stays a NaN.
at_least = _elementwise(lambda build, a, b: build.select(build.fcmp_ordered("<", a, b), b, a))
at_most = _elementwise(lambda build, a, b: build.select(build.fcmp_ordered(">", a, b), b, a))
equals = _elementwise(lambda build, a, b: build.uitofp(build.fcmp_ordered("==", a, b), _VECTOR))
_spread_first = _elementwise(lambda build, a, b: a)
# a × 2ⁿ, where n sits in the low bits of b
_times_power = _elementwise(
    lambda build, a, b: build.fmul(
        a, build.bitcast(build.shl(build.bitcast(b, _INTEGERS), _INTEGERS(23)), _VECTOR)
    )
)


def _address(context: Any, builder: Any, signature: Any, values: Any, element: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    if element is _VECTOR:
        index = builder.mul(index, index.type(LANES))
    return builder.bitcast(builder.gep(data, [index]), element.as_pointer())


def _is_rows(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    """Row `row` of an array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, _VECTOR), align=4)

    return (_LANES(array, row), generate) if _is_rows(array) else None


@intrinsic
def store(typing: Any, array: Any, row: Any, value: Any) -> Any:
    """Set row `row` of an array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values, _VECTOR)
        builder.store(_spread(context, builder, values[2], signature.args[2]), address, align=4)

    return (types.void(array, row, value), generate) if _is_rows(array) else None


@intrinsic
def entry(typing: Any, array: Any, index: Any) -> Any:
    """The one number at flat `index` of an array, in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        scalar = builder.load(_address(context, builder, signature, values, ir.FloatType()))
        return _spread(context, builder, scalar, types.float32)

    return (_LANES(array, index), generate) if _is_rows(array) else None


@intrinsic(prefer_literal=True)
def load_rows(typing: Any, array: Any, first: Any, stride: Any, count: Any) -> Any:
    """A tuple of `count` rows, `stride` apart. `count` must be a constant."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows, row = [], values[1]
        for _ in range(count.literal_value):
            address = _address(context, builder, signature, [values[0], row], _VECTOR)
            rows.append(builder.load(address, align=4))
            row = builder.add(row, values[2])
        return context.make_tuple(builder, signature.return_type, rows)

    result = types.UniTuple(_LANES, count.literal_value)
    return result(array, types.intp, types.intp, count), generate


@intrinsic
def store_rows(typing: Any, array: Any, first: Any, stride: Any, rows: Any) -> Any:
    """Store a tuple of rows, `stride` apart."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = values[1]
        for value in cgutils.unpack_tuple(builder, values[3]):
            builder.store(
                value, _address(context, builder, signature, [values[0], row], _VECTOR), 4
            )
            row = builder.add(row, values[2])

    return types.void(array, types.intp, types.intp, rows), generate


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum over the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, half = values[0], LANES // 2
        while half:
            swapped = _INTEGERS([lane ^ half for lane in range(LANES)])
            vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, swapped))
            half //= 2
        return builder.extract_element(vector, ir.IntType(32)(0))

    return types.float32(value), generate


@inline
def spread(value: Any) -> Any:
    """A scalar in every lane."""
    return _spread_first(value, 0)


@inline
def aligned(scratch: Any) -> Any:
    """Where a scratch array's first whole cache line starts; rows that straddle two cost double."""
    return (-np.int64(scratch.ctypes.data) // 4) % LANES


def scratch(rows: int) -> np.ndarray:
    """Room for `rows` rows after `aligned`."""
    return np.empty((rows + 1) * LANES, np.float32)


_LOG2 = math.log(2)
_ROUNDER = (
    1.5 * 2**23 + 127
)  # adding it leaves the rounded value, biased as an exponent, in the low bits


@inline
def exp(x: Any) -> Any:
    """eˣ = 2ⁿ·eʳ with |r| ≤ ln 2 / 2, good to 3 parts in 10⁷. x is held to ±30."""
    x = at_most(at_least(x, -30.0), 30.0)
    n = x * (1 / _LOG2) + _ROUNDER
    r = x - (n - _ROUNDER) * _LOG2
    square = r * r
    upper = (1 / 24 + r * (1 / 120)) + square * (1 / 720)
    return _times_power((1 + r) + square * ((1 / 2 + r * (1 / 6)) + square * upper), n)


@inline
def logistic(x: Any) -> Any:
    return 1 / (1 + exp(0 - x))


@inline
def tanh(x: Any) -> Any:
    return 1 - 2 / (1 + exp(x + x))
