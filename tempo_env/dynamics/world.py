"""A task packed into the arrays that kernels read."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tempo_env.geometry.outline import PIECE
from tempo_env.geometry.segments import RUN, index_segments
from tempo_env.geometry.shapes import Object
from tempo_env.tasks.controls import ANGLE, CONTROLS
from tempo_env.tasks.task import Task
from tempo_env.util.alignment import aligned_zeros
from tempo_env.util.checks import check_choice, check_float, check_int

SENSOR_RANGE = 2.5
FREE = -1  # in place of a label, phase or size: draw it, or use the shape's own

RULES = np.dtype(
    [(name, "f8", 2) for name in ("phase", "scale", "distance", "size")]
    + [("sensor_noise", "f8"), ("translation_noise", "f8")]
    + [(name, "i8") for name in ("presentations", "circular", "budget")]
    + [("replayed", "i8")]  # the stride through the shapes, or 0 to draw them at random
    + [("slots", "u8", len(CONTROLS))]  # each control's place in the action, or 0
    + [("fixed", "f8", len(CONTROLS))]
)
SHAPE = np.dtype(
    [(name, "u4") for name in ("first_bucket", "buckets", "first_piece", "label", "samples")]
    + [("size", "f8")],
    align=True,
)
# A shape's runs of segments, a wall's length, and the greatest height or radius.
TREE = np.dtype([("first_run", "i8"), ("runs", "i8"), ("length", "f8"), ("top", "f8")])


class Extras(NamedTuple):
    """What only the steered step reads. Each is empty unless the task needs it."""

    trees: Any = np.empty(0, TREE)
    runs: Any = np.empty((0, 4, RUN))
    boxes: Any = np.empty((0, 4))
    missing: Any = np.empty(0, np.bool_)  # for each piece


class World(NamedTuple):
    rules: Any  # one RULES record
    steps: Any  # the choices of steps per lap; empty for each shape's own
    first_shape: Any  # of each label, and one past the last shape
    shapes: Any  # SHAPE records
    buckets: Any  # indices into one shape's `pieces`; shapes that are cut alike share them
    pieces: Any  # PIECE records of all shapes
    extras: Any  # None for a plain task, whose kernels then neither take nor compile them


def pack(task: Task, *, steered: bool = False) -> World:
    """Pack a task. Its shapes are indexed once, whatever conditions follow."""
    c, derived = task.conditions, task.derived
    if "geometry" not in derived:
        derived["geometry"] = _pack_shapes(task)
    ranges = [ends or (FREE, FREE) for ends in (c.phase, c.scale, c.distance, c.size)]
    slots = [
        1 + task.n_categories + c.controls.index(k) if k in c.controls else 0 for k in CONTROLS
    ]
    counts = (
        c.presentations,
        task.circular,
        c.budget or 0,
        task.replayed and _stride(len(task.labels)),
    )
    fixed = np.array(c.fixed_controls, np.float32)  # as an action would give them
    rules = np.array([(*ranges, c.sensor_noise, c.translation_noise, *counts, slots, fixed)], RULES)
    extras = Extras() if steered or c.controls or fixed.any() or task.recorded else None
    if extras and (slots[ANGLE] or fixed[ANGLE]):
        if "segments" not in derived:
            derived["segments"] = _pack_segments(task)
        extras = Extras(*derived["segments"])
    if extras and task.recorded:
        extras = extras._replace(missing=derived["missing"])
    return World(rules, np.array(c.steps or (), np.int64), *derived["geometry"], extras)  # type: ignore[call-arg]


def _stride(count: int) -> int:
    """A step that visits each of `count` shapes once, and spreads any run over the labels."""
    return next(k for k in itertools.count(round(0.618 * count)) if math.gcd(k, count) == 1)


def pins(task: Task, options: Mapping[str, Any] | None) -> tuple[int, float]:
    """The label and phase that `reset` options hold fixed for an episode."""
    options = options or {}
    for name in options:
        check_choice("each key of options", name, ("label", "phase"))
    label, phase = options.get("label"), options.get("phase")
    if isinstance(label, str):
        label = task.label_names.index(check_choice("label", label, task.label_names))
    if label in range(task.n_categories) and task.recorded and label not in task.labels:
        raise ValueError(f"label {label} has no series in this split")
    return (
        FREE if label is None else check_int("label", label, 0, task.n_categories - 1),
        float(FREE) if phase is None else check_float("phase", phase, 0, 1),
    )


def _pack_shapes(task: Task) -> tuple[Any, ...]:
    outlines = [shape.outline for shape in task.shapes]
    tables: dict[bytes, int] = {}
    table = [tables.setdefault(outline.buckets.tobytes(), len(tables)) for outline in outlines]
    buckets = np.frombuffer(bytearray().join(tables), np.uint32)
    shapes = np.zeros(len(outlines), SHAPE)
    shapes["first_bucket"] = _starts([len(t) // buckets.itemsize for t in tables])[table]
    shapes["buckets"] = [len(outline.buckets) - 1 for outline in outlines]
    shapes["first_piece"] = _starts([len(outline.pieces) for outline in outlines])
    shapes["size"] = [shape.size if isinstance(shape, Object) else 1 for shape in task.shapes]
    shapes["label"], shapes["samples"] = task.labels, [shape.samples for shape in task.shapes]
    if task.recorded:  # a piece for each sample, and the end marker
        task.derived["missing"] = np.concatenate([np.r_[s.missing, True] for s in task.shapes])
    pieces = np.frombuffer(bytearray().join(o.pieces.tobytes() for o in outlines), PIECE)
    return np.searchsorted(task.labels, np.arange(task.n_categories + 1)), shapes, buckets, pieces


def _pack_segments(task: Task) -> tuple[Any, ...]:
    indexed = [index_segments(shape.points, circular=task.circular) for shape in task.shapes]
    trees = np.array([(0, len(runs), *boxes[1, 2:]) for runs, boxes in indexed], TREE)
    if task.circular:
        trees["top"] = [np.hypot(*shape.points.T).max() for shape in task.shapes]
    trees["first_run"] = _starts(trees["runs"])
    runs = aligned_zeros((trees["runs"].sum(), 4, RUN), np.float64)
    np.concatenate([segments.runs for segments in indexed], out=runs)
    return trees, runs, np.concatenate([segments.boxes for segments in indexed])


def _starts(sizes: Any) -> np.ndarray:
    return np.cumsum(sizes) - sizes
