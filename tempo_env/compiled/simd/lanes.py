"""Lanes: several numbers side by side, which take the operators that one number takes.

A function written with these operators, `where` and `cast` compiles for scalars and for lanes
alike, and in float64 gives the same bits either way. float32 is the networks' type: a scalar does
not widen it, and its multiplications and additions may fuse.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    type_callable,
)

_SCALARS = (types.Number, types.Boolean)
INDEX = ir.IntType(32)


class PerLane(types.Type):
    """The type of something with elements of `dtype` in each of `count` lanes."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = types.unliteral(dtype), count
        super().__init__(f"{type(self).__name__}({self.dtype}, {count})")


class Lanes(PerLane):
    """A number in each lane."""

    def unify(self, typing: Any, other: Any) -> Any:
        """A variable that holds a scalar at one time and lanes at another is lanes."""
        if isinstance(other, (Lanes, *_SCALARS)):
            return Lanes(typing.unify_types(*_elements(self, other)), self.count)
        return None


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def shaped_like(dtype: Any, *kinds: Any) -> Any:
    """Lanes of `dtype` if any of `kinds` is lanes, and else `dtype` itself."""
    return next((Lanes(dtype, kind.count) for kind in kinds if isinstance(kind, Lanes)), dtype)


def _elements(*kinds: Any) -> list[Any]:
    if types.float32 in [kind.dtype for kind in kinds if isinstance(kind, Lanes)]:
        kinds = tuple(kind if isinstance(kind, Lanes) else types.float32 for kind in kinds)
    return [kind.dtype if isinstance(kind, Lanes) else types.unliteral(kind) for kind in kinds]


def shuffle(builder: Any, first: Any, second: Any, places: Any) -> Any:
    """The lanes at `places` of two vectors laid end to end."""
    places = list(map(int, places))
    return builder.shuffle_vector(first, second, ir.VectorType(INDEX, len(places))(places))


def joined(builder: Any, vectors: list[Any]) -> Any:
    """Vectors of one type, a power of two of them, laid end to end."""
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return vectors[0]


@lower_cast(types.Number, Lanes)
@lower_cast(types.Boolean, Lanes)
def _from_scalar(context: Any, builder: Any, source: Any, target: Lanes, value: Any) -> Any:
    scalar = context.cast(builder, value, source, target.dtype)
    vector = builder.insert_element(context.get_value_type(target)(None), scalar, INDEX(0))
    return shuffle(builder, vector, vector, [0] * target.count)


@lower_cast(Lanes, Lanes)
def _convert(context: Any, builder: Any, source: Lanes, target: Lanes, value: Any) -> Any:
    old, new, result = source.dtype, target.dtype, context.get_value_type(target)
    signed = getattr(old, "signed", False)
    if isinstance(old, types.Float) and isinstance(new, types.Float):
        instruction = "fpext" if new.bitwidth > old.bitwidth else "fptrunc"
    elif isinstance(old, types.Float):
        instruction = "fptosi" if new.signed else "fptoui"
    elif isinstance(new, types.Float):
        instruction = "sitofp" if signed else "uitofp"
    elif result.element.width < value.type.element.width:
        instruction = "trunc"
    else:
        instruction = "sext" if signed else "zext"
    return getattr(builder, instruction)(value, result)


def _binary(function: Any, emit: Callable[..., Any], *aliases: Any) -> None:
    """Let `function` take lanes, with the types that it has for their elements."""

    def scalar_form(typing: Any, kinds: Any) -> tuple[Any, Any]:
        signature = typing.resolve_function_type(function, _elements(*kinds), {})
        compares = signature.return_type == types.boolean
        return signature.args[0] if compares else signature.return_type, signature.return_type

    def typer(typing: Any) -> Any:
        def result(left, right):  # type: ignore[no-untyped-def]
            if Lanes in (type(left), type(right)):
                return shaped_like(scalar_form(typing, (left, right))[1], left, right)
            return None

        return result

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operand = scalar_form(context.typing_context, signature.args)[0]
        kind = shaped_like(operand, *signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, operand, *(context.cast(builder, *pair, kind) for pair in pairs))

    for name in (function, *aliases):
        type_callable(name)(typer)
        for other in _SCALARS:
            lower_builtin(name, Lanes, other)(generate)
            lower_builtin(name, other, Lanes)(generate)
        lower_builtin(name, Lanes, Lanes)(generate)


def _arithmetic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        if isinstance(dtype, types.Float):
            flags = ["contract"] * (dtype == types.float32)
            return getattr(builder, "f" + name)(left, right, flags=flags)
        return getattr(builder, name)(left, right)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        if isinstance(dtype, types.Float):
            kind = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        else:
            kind = "icmp_signed" if getattr(dtype, "signed", False) else "icmp_unsigned"
        return getattr(builder, kind)(symbol, left, right)

    return emit


def _extreme(symbol: str) -> Callable[..., Any]:
    """As in Python, the first argument stands unless the second beats it, so its NaN stays."""
    beats = _comparison(symbol)
    return lambda builder, dtype, a, b: builder.select(beats(builder, dtype, b, a), b, a)


def _shift_right(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
    return (builder.ashr if dtype.signed else builder.lshr)(left, right)


_binary(operator.add, _arithmetic("add"), operator.iadd)
_binary(operator.sub, _arithmetic("sub"), operator.isub)
_binary(operator.mul, _arithmetic("mul"), operator.imul)
_binary(operator.truediv, _arithmetic("div"), operator.itruediv)
_binary(operator.and_, _arithmetic("and_"), operator.iand)
_binary(operator.or_, _arithmetic("or_"), operator.ior)
_binary(operator.xor, _arithmetic("xor"))
_binary(operator.rshift, _shift_right)
_binary(operator.lt, _comparison("<"))
_binary(operator.le, _comparison("<="))
_binary(operator.gt, _comparison(">"))
_binary(operator.ge, _comparison(">="))
_binary(operator.eq, _comparison("=="))
_binary(operator.ne, _comparison("!="))
_binary(min, _extreme("<"))
_binary(max, _extreme(">"))


def _built_in(name: str) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        kind = vector.type
        full_name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
        function = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(kind, [kind]), full_name
        )
        return builder.call(function, [vector])

    return emit


def _unary(function: Any, emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda typing: lambda x: x if isinstance(x, Lanes) else None)
    lower_builtin(function, Lanes)(lambda context, builder, _, values: emit(builder, *values))


_unary(operator.neg, lambda builder, x: builder.fneg(x))
_unary(operator.invert, lambda builder, x: builder.not_(x))
_unary(abs, _built_in("fabs"))
_unary(np.floor, _built_in("floor"))
_unary(np.sqrt, _built_in("sqrt"))


@intrinsic
def cast(typing: Any, value: Any, dtype: Any) -> Any:
    """`dtype(value)`, in each lane."""
    result = shaped_like(dtype.instance_type, value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.cast(builder, values[0], value, result)

    return result(value, dtype), generate


@intrinsic(prefer_literal=True)
def repeat(typing: Any, value: Any, dtype: Any, count: Any) -> Any:
    """`dtype(value)` in each of `count` lanes. `count` must be a constant."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    result = Lanes(dtype.instance_type, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.cast(builder, values[0], value, result)

    return result(value, dtype, count), generate


@intrinsic
def where(typing: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """`chosen if condition else other`, in each lane and without a branch."""
    dtype = typing.unify_types(*_elements(chosen, other))
    result = shaped_like(dtype, condition, chosen, other)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values[1:], (chosen, other), strict=True)
        return builder.select(values[0], *(context.cast(builder, *pair, result) for pair in pairs))

    return result(condition, chosen, other), generate


def _fold(emit: Callable[..., Any]) -> Any:
    """An intrinsic that folds lanes to a scalar, or a tuple of lanes to a lane for each."""

    def typer(typing: Any, value: Any) -> Any:
        kind, parts = (value, 1) if isinstance(value, Lanes) else (value.dtype, value.count)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vectors = values if value is kind else cgutils.unpack_tuple(builder, values[0])
            vector, half = joined(builder, list(vectors)), kind.count // 2
            while half:
                lows = [2 * half * part + i for part in range(parts) for i in range(half)]
                low, high = (shuffle(builder, vector, vector, np.add(lows, k)) for k in (0, half))
                vector, half = emit(builder, kind.dtype, low, high), half // 2
            return builder.extract_element(vector, INDEX(0)) if value is kind else vector

        return (kind.dtype if value is kind else Lanes(kind.dtype, parts))(value), generate

    return intrinsic(typer)


total = _fold(lambda builder, dtype, left, right: builder.fadd(left, right))  # the sum
least = _fold(_extreme("<"))  # the minimum
