"""Moving lanes to and from arrays. Bounds are checked only with `NUMBA_BOUNDSCHECK=1`."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
)

from tempo_env.compiled.simd.lanes import INDEX, Lanes, PerLane, joined, shuffle

_SIZE = ir.IntType(64)


def check_bounds(context: Any, builder: Any, first: Any, count: int, size: Any) -> None:
    """If numba checks bounds, raise IndexError unless 0 ≤ first and first + count ≤ size."""
    if context.enable_boundscheck:
        last = builder.add(first, _SIZE(count - 1))
        outermost = builder.select(cgutils.is_neg_int(builder, first), first, last)
        cgutils.do_boundscheck(context, builder, outermost, size)


def address(
    context: Any, builder: Any, kind: Any, array: Any, index: Any, pointee: Any, count: int = 1
) -> Any:
    """A pointer to `pointee`, which covers `count` items from a flat index of an array."""
    assert kind.layout == "C"
    parts = context.make_array(kind)(context, builder, array)
    check_bounds(context, builder, index, count, parts.nitems)
    return builder.bitcast(builder.gep(parts.data, [index]), pointee.as_pointer())


def _vector_of(builder: Any, scalars: list[Any]) -> Any:
    vector = ir.VectorType(scalars[0].type, len(scalars))(None)
    for lane, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar, INDEX(lane))
    return vector


class _Records(PerLane):
    """A copy of one record for each lane. Its attributes are lanes."""


@register_model(_Records)
class _RecordsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Records) -> None:
        super().__init__(manager, kind, ir.VectorType(_SIZE, kind.count * kind.dtype.size // 8))


@infer_getattr
class _RecordsAttribute(AttributeTemplate):
    key = _Records

    def generic_resolve(self, kind: _Records, name: str) -> Any:
        return Lanes(kind.dtype.typeof(name), kind.count)


@lower_getattr_generic(_Records)
def _field(context: Any, builder: Any, kind: _Records, value: Any, name: str) -> Any:
    dtype = kind.dtype.typeof(name)
    first, stride = (8 * at // dtype.bitwidth for at in (kind.dtype.offset(name), kind.dtype.size))
    cells = builder.bitcast(
        value, ir.VectorType(context.get_value_type(dtype), stride * kind.count)
    )
    return shuffle(builder, cells, cells, range(first, stride * kind.count, stride))


class _Rows(PerLane):
    """One row of a table for each lane, to be indexed like a single row."""


@register_model(_Rows)
class _RowsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Rows) -> None:
        pointer = manager.lookup(kind.dtype).get_data_type().as_pointer()
        super().__init__(manager, kind, ir.LiteralStructType([pointer, _SIZE]))


@intrinsic(prefer_literal=True)
def rows(typing: Any, table: Any, first: Any, count: Any) -> Any:
    """`count` rows of a table from `first` on."""
    if not isinstance(count, types.IntegerLiteral) or table.layout != "C":
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(table)(context, builder, values[0])
        height, width = cgutils.unpack_tuple(builder, array.shape)
        check_bounds(context, builder, values[1], count.literal_value, height)
        start = builder.gep(array.data, [builder.mul(values[1], width)])
        return cgutils.make_anonymous_struct(builder, [start, width])

    return _Rows(table.dtype, count.literal_value)(table, types.intp, count), generate


def _cells(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """A pointer for each lane into one column of some rows."""
    column = context.cast(builder, values[1], signature.args[1], types.intp)
    start, width = (builder.extract_value(values[0], i) for i in range(2))
    check_bounds(context, builder, column, 1, width)
    cells = [builder.gep(start, [column])]
    while len(cells) < signature.args[0].count:
        cells.append(builder.gep(cells[-1], [width]))
    return cells


@type_callable(operator.getitem)
def _type_reading(typing: Any) -> Any:
    def result(source, index):  # type: ignore[no-untyped-def]
        if isinstance(source, _Rows):
            return Lanes(source.dtype, source.count)
        if isinstance(source, types.Array) and isinstance(index, Lanes):
            kind = _Records if isinstance(source.dtype, types.Record) else Lanes
            return kind(source.dtype, index.count)
        return None

    return result


@lower_builtin(operator.getitem, _Rows, types.Integer)
def _read_column(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _vector_of(builder, list(map(builder.load, _cells(context, builder, signature, values))))


def _chosen(context: Any, builder: Any, signature: Any, values: Any, pointee: Any) -> list[Any]:
    """A pointer for each lane into an array that lanes index."""
    table, index = signature.args[:2]
    places = context.cast(builder, values[1], index, Lanes(types.intp, index.count))
    lanes = (builder.extract_element(places, INDEX(lane)) for lane in range(index.count))
    return [address(context, builder, table, values[0], place, pointee) for place in lanes]


@lower_builtin(operator.getitem, types.Array, Lanes)
def _gather(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """A load for each lane, and a transposition, beat the processor's own gather."""
    dtype = signature.args[0].dtype
    if isinstance(dtype, types.Record):
        cells = _chosen(context, builder, signature, values, ir.VectorType(_SIZE, dtype.size // 8))
        return joined(builder, [builder.load(cell, align=1) for cell in cells])
    cells = _chosen(context, builder, signature, values, context.get_data_type(dtype))
    return _vector_of(builder, [context.unpack_value(builder, dtype, cell) for cell in cells])


@type_callable(operator.setitem)
def _type_writing(typing: Any) -> Any:
    def result(target, index, value):  # type: ignore[no-untyped-def]
        return types.none if isinstance(target, _Rows) or isinstance(index, Lanes) else None

    return result


@lower_builtin(operator.setitem, _Rows, types.Integer, Lanes)
@lower_builtin(operator.setitem, types.Array, Lanes, Lanes)
def _scatter(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    target, _, given = signature.args
    vector = context.cast(builder, values[2], given, _stored(target, given.count))
    if isinstance(target, _Rows):
        cells = _cells(context, builder, signature, values)
    else:
        cells = _chosen(context, builder, signature, values, vector.type.element)
    for lane, cell in enumerate(cells):
        builder.store(builder.extract_element(vector, INDEX(lane)), cell)
    return context.get_dummy_value()


def _stored(array: Any, count: int) -> Lanes:
    return Lanes(types.uint8 if array.dtype == types.boolean else array.dtype, count)


@intrinsic(prefer_literal=True)
def take(typing: Any, array: Any, first: Any, count: Any) -> Any:
    """The `count` numbers of an array from flat index `first` on."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    result = Lanes(array.dtype, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = _stored(array, result.count)
        vector = context.get_value_type(stored)
        place = address(context, builder, array, values[0], values[1], vector, result.count)
        return context.cast(builder, builder.load(place, align=1), stored, result)

    return result(array, types.intp, count), generate


@intrinsic
def put(typing: Any, array: Any, first: Any, value: Any) -> Any:
    """Store lanes from flat index `first` on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.cast(builder, values[2], value, _stored(array, value.count))
        place = address(context, builder, array, values[0], values[1], vector.type, value.count)
        builder.store(vector, place, align=1)

    return types.none(array, types.intp, value), generate
