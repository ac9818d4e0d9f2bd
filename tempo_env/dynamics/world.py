"""A task packed into the arrays that kernels read."""

import hashlib
import itertools
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tempo_env.geometry.scene import Trees, pack_outlines, pack_trees
from tempo_env.tasks.base import BaseTask
from tempo_env.tasks.conditions import MAX_SENSORS, Conditions
from tempo_env.tasks.controls import ANGLE, CONTROLS
from tempo_env.tasks.layout import Layout
from tempo_env.tasks.task import Task
from tempo_env.util.checks import check_choice, check_float, check_int

FREE = -1  # in place of a label, phase or size: draw it, or use the shape's own

RULES = np.dtype(
    [(name, "i8") for name in Layout._fields]  # so that kernels can use the rules as a `Layout`
    + [(name, "f8", 2) for name in ("phase", "scale", "distance", "size")]
    + [("sensor_noise", "f8"), ("translation_noise", "f8")]
    + [(name, "i8") for name in ("presentations", "circular", "budget")]
    + [("stride", "i8")]  # from one item to the next, or 0 to draw them at random
    + [("slots", "u8", len(CONTROLS))]  # each control's place in the action, or 0
    + [("fixed", "f8", len(CONTROLS))]  # the command of a control that has no slot
    + [("tilts", "f8", MAX_SENSORS)]  # each sensor's angle, in turns
    + [("noise_keys", "u8", MAX_SENSORS)]
)


class World(NamedTuple):
    """A task of shapes, packed. The first four fields are all that drawing and moving need."""

    rules: Any  # one RULES record
    steps: Any  # the choices of steps per lap; empty for each item's own
    first_shape: Any  # the index of each label's first shape, and then the number of shapes
    shapes: Any  # this and the next two are the `Outlines`
    buckets: Any
    pieces: Any
    trees: Any  # `Trees`, or None for the passive step, whose calls are quicker without them


def is_passive(task: BaseTask) -> bool:
    """Whether one sensor follows the path and looks straight at the shape."""
    conditions = task.conditions
    return not (conditions.controls or any(conditions.fixed_controls)) and not conditions.sensors


def pack(task: Task, *, steered: bool = False) -> World:
    """Pack a task of shapes. They are indexed once, whatever conditions follow.

    Args:
        task: The task.
        steered: Pack it for the steered step even if it is passive.
    """
    conditions, cache = task.conditions, task.cache
    if "outlines" not in cache:
        cache["outlines"] = pack_outlines(task.shapes, task.labels)
    trees = Trees() if steered or not is_passive(task) else None
    if "angle" in conditions.controls or conditions.fixed_controls[ANGLE] or any(conditions.angles):
        if "trees" not in cache:
            cache["trees"] = pack_trees(task.shapes)
        trees = cache["trees"]
    return World(*pack_rules(task), *cache["outlines"], trees)  # type: ignore[call-arg]


def pack_rules(task: BaseTask) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A world's `rules`, `steps` and `first_shape`."""
    conditions, layout = task.conditions, task.layout
    if "first_shape" not in task.cache:
        task.cache["first_shape"] = np.searchsorted(task.labels, np.arange(layout.categories + 1))
    rules = _rules(conditions, layout, task.circular, task.n_episodes).copy()
    return rules, np.array(conditions.steps or (), np.int64), task.cache["first_shape"]


@lru_cache(maxsize=16)  # filling the record takes as long as sampling a thousand steps
def _rules(
    conditions: Conditions, layout: Layout, circular: bool, in_turn: int | None
) -> np.ndarray:
    """`in_turn` is the number of items, if they are taken in turn."""
    records = np.zeros(1, RULES)
    rules = records[0]
    rules["channels"], rules["categories"], rules["controls"] = layout
    for name in ("phase", "scale", "distance", "size"):
        rules[name] = getattr(conditions, name) or FREE
    for name in ("sensor_noise", "translation_noise", "presentations", "budget"):
        rules[name] = getattr(conditions, name) or 0
    rules["circular"] = circular
    rules["stride"] = _stride(in_turn) if in_turn else 0
    for slot, name in enumerate(conditions.controls, layout.commands.start):
        rules["slots"][CONTROLS.index(name)] = slot
    rules["fixed"] = np.array(conditions.fixed_controls, np.float32)  # as an action would give them
    rules["tilts"][: layout.channels] = np.divide(conditions.angles, 360)
    rules["noise_keys"][: layout.channels] = _noise_keys(conditions.angles)
    return records


def _stride(count: int) -> int:
    """A step that visits each of `count` items once, and spreads any run over the labels."""
    return next(k for k in itertools.count(round(0.618 * count)) if math.gcd(k, count) == 1)


def _noise_keys(angles: Sequence[float]) -> list[int]:
    """Name each sensor's noise by its angle, so that it reads the same beside any others.

    Sensors at one angle are told apart by their order. The first straight one has the key 0.
    """
    keys = []
    for place, angle in enumerate(angles):
        name = angle, angles[:place].count(angle)
        digest = hashlib.blake2b(repr(name).encode(), digest_size=7).digest()
        keys.append(0 if name == (0, 0) else int.from_bytes(digest, "little"))
    return keys


def pinned_by(task: BaseTask, options: Mapping[str, Any] | None) -> tuple[int, float]:
    """The label and the phase that the options of `reset` hold fixed. Each is FREE if not given.

    Raises:
        ValueError: If an option is unknown or out of range.
    """
    if not options:
        return FREE, float(FREE)
    for name in options:
        check_choice("each key of options", name, ("label", "phase"))
    label, phase = options.get("label"), options.get("phase")
    if isinstance(label, str):
        label = task.label_names.index(check_choice("label", label, task.label_names))
    if label in range(task.n_categories) and label not in task.labels:
        raise ValueError(f"label {label} has no series in this split")
    return (
        FREE if label is None else check_int("label", label, 0, task.n_categories - 1),
        float(FREE) if phase is None else check_float("phase", phase, 0, 1),
    )
