"""Shapes packed into the arrays that rays are cast against."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from tempo_env.geometry.outline import PIECE
from tempo_env.geometry.segments import RUN, index_segments
from tempo_env.geometry.shapes import Object, Shape
from tempo_env.util.alignment import aligned_zeros

# `steps` is an item's own steps per lap. A shape has none: the conditions choose them.
SHAPE = np.dtype(
    [(name, "u4") for name in ("first_bucket", "buckets", "first_piece", "label", "steps")]
    + [("size", "f8")],
    align=True,
)
# A shape's runs of segments, a wall's length, and the greatest height or radius.
TREE = np.dtype([("first_run", "i8"), ("runs", "i8"), ("length", "f8"), ("top", "f8")])


class Outlines(NamedTuple):
    """All that a straight ray needs. `outline.py` describes slabs, pieces and buckets."""

    shapes: Any  # SHAPE records
    buckets: Any  # indices into one shape's `pieces`; shapes that are cut alike share them
    pieces: Any  # PIECE records of all shapes


class Trees(NamedTuple):
    """What a tilted ray needs besides, as `segments.py` builds it. Empty if no ray can tilt."""

    shapes: Any = np.empty(0, TREE)
    runs: Any = np.empty((0, 4, RUN))
    boxes: Any = np.empty((0, 4))


class Scene(Protocol):
    """What the ray casters read of a packed world: the fields of `Outlines`, and these."""

    @property
    def rules(self) -> Any:
        """One record, of which they read only `circular`."""

    @property
    def shapes(self) -> Any:
        """A SHAPE record for each shape."""

    @property
    def buckets(self) -> Any:
        """The tables that lead from a position to its slab."""

    @property
    def pieces(self) -> Any:
        """The PIECE records of all shapes."""

    @property
    def trees(self) -> Any:
        """The `Trees`."""


def pack_outlines(shapes: Sequence[Shape], labels: Sequence[int]) -> Outlines:
    """The outlines of labelled shapes, end to end."""
    outlines = [shape.outline for shape in shapes]
    tables: dict[bytes, int] = {}  # each distinct table of buckets, and its number
    table_of = [tables.setdefault(outline.buckets.tobytes(), len(tables)) for outline in outlines]
    buckets = np.frombuffer(bytearray().join(tables), np.uint32)
    records = np.zeros(len(outlines), SHAPE)
    records["first_bucket"] = starts([len(t) // buckets.itemsize for t in tables])[table_of]
    records["buckets"] = [len(outline.buckets) - 1 for outline in outlines]
    records["first_piece"] = starts([len(outline.pieces) for outline in outlines])
    records["size"] = [shape.size if isinstance(shape, Object) else 1 for shape in shapes]
    records["label"] = labels
    pieces = np.frombuffer(bytearray().join(o.pieces.tobytes() for o in outlines), PIECE)
    return Outlines(records, buckets, pieces)


def pack_trees(shapes: Sequence[Shape]) -> Trees:
    """The shapes' segments and the boxes around them, end to end."""
    indexed = [index_segments(shape.points, circular=shape.circular) for shape in shapes]
    records = np.array([(0, len(runs), *boxes[1, 2:]) for runs, boxes in indexed], TREE)
    if shapes[0].circular:
        records["top"] = [np.hypot(*shape.points.T).max() for shape in shapes]
    records["first_run"] = starts(records["runs"])
    runs = aligned_zeros((records["runs"].sum(), 4, RUN), np.float64)
    np.concatenate([segments.runs for segments in indexed], out=runs)
    return Trees(records, runs, np.concatenate([segments.boxes for segments in indexed]))


def starts(sizes: Any) -> np.ndarray:
    """Where each part begins, when parts of these sizes are laid end to end."""
    return np.cumsum(sizes) - sizes
