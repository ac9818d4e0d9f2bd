"""What only some lanes need is ordinary scalar code, called for each of them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tempo_env.compiled.simd.groups import Group, member_at
from tempo_env.compiled.simd.lanes import Lanes, shaped_like

_BITS = ir.IntType(64)


def _bits(builder: Any, kind: Any, mask: Any) -> Any:
    count = kind.count if isinstance(kind, Lanes) else 1
    return builder.zext(builder.bitcast(mask, ir.IntType(count)), _BITS)


@intrinsic
def any_of(typing: Any, mask: Any) -> Any:
    """Whether a condition holds in any lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.is_true(builder, _bits(builder, mask, values[0]))

    return types.boolean(mask), generate


def _one(kind: Any) -> Any:
    if isinstance(kind, Group):
        return kind.member
    return kind.dtype if isinstance(kind, Lanes) else types.unliteral(kind)


def _spill(builder: Any, vector: Any) -> tuple[Any, Callable[[Any], Any]]:
    """A vector's copy on the stack, and a function from a lane's number to its address there."""
    stored = cgutils.alloca_once(builder, vector.type)
    builder.store(vector, stored)
    cells = builder.bitcast(stored, vector.type.element.as_pointer())
    return stored, lambda lane: builder.gep(cells, [lane])


def _picker(context: Any, builder: Any, kind: Any, value: Any) -> Callable[[Any], Any]:
    """A function from a lane's number to that lane's part of a value."""
    if isinstance(kind, Group):
        return lambda lane: member_at(context, builder, kind, value, lane)
    if isinstance(kind, Lanes):
        assert kind.dtype != types.boolean, "they are stored as bits"
        cell = _spill(builder, value)[1]
        return lambda lane: builder.load(cell(lane))
    return lambda lane: value


@contextmanager
def _each_set_bit(builder: Any, bits: Any) -> Iterator[Any]:
    """Repeat the code built within for the number of each set bit. There must be one."""
    before, loop = builder.block, builder.append_basic_block("lane")
    builder.branch(loop)
    builder.position_at_end(loop)
    waiting = builder.phi(_BITS)
    waiting.add_incoming(bits, before)
    yield builder.cttz(waiting, cgutils.true_bit)
    rest = builder.and_(waiting, builder.sub(waiting, _BITS(1)))
    waiting.add_incoming(rest, builder.block)
    after = builder.append_basic_block("done")
    builder.cbranch(cgutils.is_true(builder, rest), loop, after)
    builder.position_at_end(after)


@intrinsic
def patched(typing: Any, usual: Any, mask: Any, function: Any, arguments: Any) -> Any:
    """`function(*arguments) if mask else usual`, in each lane. `usual` may be None."""
    kinds = [_one(kind) for kind in arguments]
    called = typing.resolve_function_type(function, kinds, {})
    result = usual if usual == types.none else shaped_like(called.return_type, mask)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        outcome = cgutils.alloca_once_value(
            builder, context.cast(builder, values[0], usual, result)
        )
        bits = _bits(builder, mask, values[1])
        with builder.if_then(cgutils.is_true(builder, bits)):
            pairs = zip(arguments, cgutils.unpack_tuple(builder, values[3]), strict=True)
            pickers = [_picker(context, builder, *pair) for pair in pairs]
            stored, cell = outcome, lambda lane: outcome
            if isinstance(result, Lanes):
                stored, cell = _spill(builder, builder.load(outcome))
            with _each_set_bit(builder, bits) as lane:
                parts = zip(pickers, kinds, called.args, strict=True)
                given = [context.cast(builder, pick(lane), *both) for pick, *both in parts]
                builder.store(context.get_function(function, called)(builder, given), cell(lane))
            builder.store(builder.load(stored), outcome)
        return builder.load(outcome)

    return result(usual, mask, function, arguments), generate
