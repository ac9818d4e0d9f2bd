"""A task packed into the arrays that kernels read."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tempo_env.checks import number, one_of, whole
from tempo_env.outline import PIECE
from tempo_env.shapes import Object
from tempo_env.task import Task

SENSOR_RANGE = 2.5
FREE = -1  # in place of a label, phase or size: draw it, or use the shape's own

RULES = np.dtype(
    [(name, "f8", 2) for name in ("phase", "scale", "distance", "size")]
    + [("sensor_noise", "f8"), ("translation_noise", "f8")]
    + [("presentations", "i8"), ("circular", "i8")]
)
SHAPE = np.dtype([("first_bucket", "u4"), ("buckets", "u4"), ("size", "f8")])


class World(NamedTuple):
    rules: Any  # one RULES record
    steps: Any  # the choices of steps per lap
    first_shape: Any  # of each label, and one past the last shape
    shapes: Any  # SHAPE records
    buckets: Any  # indices into `pieces`
    pieces: Any  # PIECE records of all shapes


def pack(task: Task) -> World:
    """Pack a task. Its shapes are indexed once, whatever conditions follow."""
    if "geometry" not in task.derived:
        task.derived["geometry"] = _pack_shapes(task)
    c = task.conditions
    ranges = [ends or (FREE, FREE) for ends in (c.phase, c.scale, c.distance, c.size)]
    rules = (*ranges, c.sensor_noise, c.translation_noise, c.presentations, task.circular)
    return World(np.array([rules], RULES), np.array(c.steps, np.int64), *task.derived["geometry"])


def pins(task: Task, options: Mapping[str, Any] | None) -> tuple[int, float]:
    """The label and phase that `reset` options hold fixed for an episode."""
    options = options or {}
    for name in options:
        one_of("each key of options", name, ("label", "phase"))
    label, phase = options.get("label"), options.get("phase")
    if isinstance(label, str):
        label = task.label_names.index(one_of("label", label, task.label_names))
    return (
        FREE if label is None else whole("label", label, 0, task.n_categories - 1),
        float(FREE) if phase is None else number("phase", phase, 0, 1),
    )


def _pack_shapes(task: Task) -> tuple[Any, ...]:
    outlines = [shape.outline for shape in task.shapes]
    first_piece = np.cumsum([0] + [len(outline.pieces) for outline in outlines])
    bucket_counts = np.array([len(outline.buckets) for outline in outlines])
    shapes = np.zeros(len(outlines), SHAPE)
    shapes["first_bucket"] = np.cumsum(bucket_counts) - bucket_counts
    shapes["buckets"] = bucket_counts - 1
    shapes["size"] = [shape.size if isinstance(shape, Object) else 1 for shape in task.shapes]
    buckets = np.concatenate([outline.buckets for outline in outlines])
    buckets += np.repeat(first_piece[:-1], bucket_counts).astype(np.uint32)
    pieces = np.frombuffer(bytearray().join(o.pieces.tobytes() for o in outlines), PIECE)
    return np.searchsorted(task.labels, np.arange(task.n_categories + 1)), shapes, buckets, pieces
