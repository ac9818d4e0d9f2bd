"""Records stored field by field in groups, so that one load fetches a field of a whole group."""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)
from numpy.typing import NDArray

from tempo_env.compiled.simd.lanes import Lanes
from tempo_env.compiled.simd.memory import check_bounds
from tempo_env.util.alignment import aligned_zeros

GROUP = 16
_FIELD = 8  # bytes. With fields of one size, each member is a record too, with gaps in it


@cache
def _layout(record: np.dtype[np.void], size: int) -> np.dtype[np.void]:
    assert all(record[name].itemsize == _FIELD for name in record.names or ())
    return np.dtype([(name, record[name], (size,)) for name in record.names or ()])


def grouped(record: np.dtype[np.void], count: int, size: int = GROUP) -> NDArray[np.void]:
    """Zeroed room for `count` records or a few more. Each field has shape (groups, size)."""
    return aligned_zeros((-(-count // size),), _layout(record, size))


def ungrouped(groups: NDArray[np.void], record: np.dtype[np.void], count: int) -> NDArray[np.void]:
    """A copy of the first `count` records."""
    return groups.view(np.uint64).reshape(len(groups), -1, GROUP).mT.flatten().view(record)[:count]


class Group(types.Type):
    """A group in place. Its attributes are lanes, and can be set."""

    def __init__(self, record: Any) -> None:
        self.record, self.count = record, record.size // (_FIELD * len(record))
        fields = [
            (name, {"type": f.type.dtype, "offset": f.offset}) for name, f in record.fields.items()
        ]
        self.member = types.Record(fields, record.size, aligned=False)
        super().__init__(f"Group({record})")


@register_model(Group)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Group) -> None:
        super().__init__(manager, kind, ir.IntType(8).as_pointer())


@infer_getattr
class _Attribute(AttributeTemplate):
    key = Group

    def generic_resolve(self, kind: Group, name: str) -> Any:
        return Lanes(kind.member.typeof(name), kind.count)


def _place(context: Any, builder: Any, kind: Group, group: Any, name: str) -> Any:
    vector = context.get_value_type(Lanes(kind.member.typeof(name), kind.count))
    field = builder.gep(group, [ir.IntType(64)(kind.record.offset(name))])
    return builder.bitcast(field, vector.as_pointer())


@lower_getattr_generic(Group)
def _get(context: Any, builder: Any, kind: Group, group: Any, name: str) -> Any:
    return builder.load(_place(context, builder, kind, group, name), align=_FIELD)


@lower_setattr_generic(Group)
def _set(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    kind, given = signature.args
    vector = context.cast(builder, values[1], given, Lanes(kind.member.typeof(name), kind.count))
    builder.store(vector, _place(context, builder, kind, values[0], name), align=_FIELD)


@intrinsic
def together(typing: Any, record: Any) -> Any:
    """An element of `grouped`'s array as a `Group`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(signature.return_type))

    return Group(record)(record), generate


def member_at(context: Any, builder: Any, kind: Group, group: Any, lane: Any) -> Any:
    """A pointer to one record of a group."""
    check_bounds(context, builder, lane, 1, lane.type(kind.count))
    place = builder.gep(group, [builder.mul(lane, lane.type(_FIELD))])
    return builder.bitcast(place, context.get_value_type(kind.member))


@intrinsic
def member(typing: Any, group: Any, lane: Any) -> Any:
    """One record of a `Group`, in place."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return member_at(context, builder, group, *values)

    return group.member(group, types.intp), generate
