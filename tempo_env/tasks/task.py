"""A task is labelled shapes plus conditions."""

import copy
import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from tempo_env.geometry.shapes import Shape
from tempo_env.tasks.conditions import Conditions

MAX_PADDING = 4  # how many times its own steps a batch of uneven recordings may take up


class Task:
    """Labelled shapes, and the conditions they are presented under.

    Each presentation draws a label, all equally likely, and then one of that label's shapes.

    Args:
        shapes: Each label's name, with its shape or list of shapes: all walls or all objects.
            Labels are numbered in this order.
        **conditions: Defaults that differ from the paper's.

    Example:
        >>> from tempo_env import Wall
        >>> low, high = Wall.from_levels([0, 1]), Wall.from_levels([0, 2])
        >>> task = Task({"low": low, "high": high}, steps=8)
        >>> task.label_names, task.conditions.steps
        (('low', 'high'), (8,))
    """

    recorded = False  # whether the shapes are recorded series
    holds_out = False  # whether some training series are kept aside for validation
    replayed = False  # whether presentations take the shapes in turn, and not at random

    def __init__(self, shapes: Mapping[Any, Shape | Iterable[Shape]], **conditions: Any) -> None:
        if not isinstance(shapes, Mapping) or not shapes:
            raise ValueError(
                "shapes must map each label's name to a shape or a list of shapes, "
                f"as in {{'low': Wall(...), 'high': Wall(...)}}, got {shapes!r:.80}"
            )
        groups = [_group(name, group) for name, group in shapes.items()]
        self._label_names = tuple(map(str, shapes))
        if len(set(self._label_names)) < len(groups):
            raise ValueError(f"shapes must have distinct label names, got {self._label_names}")
        self._shapes = tuple(shape for group in groups for shape in group)
        self._labels = tuple(label for label, group in enumerate(groups) for _ in group)
        if len({shape.circular for shape in self._shapes}) > 1:
            raise ValueError("shapes must be all walls or all objects; see to_wall and to_object")
        self.derived: dict[str, Any] = {}  # made from the shapes alone, and shared between copies
        self._conditions = Conditions()
        self._conditions = self.with_conditions(**conditions).conditions

    @property
    def shapes(self) -> tuple[Shape, ...]:
        """All shapes, grouped by label."""
        return self._shapes

    @property
    def labels(self) -> tuple[int, ...]:
        """The label of each shape."""
        return self._labels

    @property
    def label_names(self) -> tuple[str, ...]:
        return self._label_names

    @property
    def conditions(self) -> Conditions:
        return self._conditions

    @property
    def n_categories(self) -> int:
        return len(self._label_names)

    @property
    def circular(self) -> bool:
        """Whether the shapes are objects."""
        return self._shapes[0].circular

    @property
    def observation_space(self) -> Box:
        """The reading. With controls, then their last values and the share of the budget left."""
        count = len(self.conditions.controls)
        low = np.array([0] + [-1] * count + [0] * bool(count), np.float32)
        return Box(low, np.ones_like(low))

    @property
    def action_space(self) -> Box:
        """The predicted next reading, then a score for each category, then any controls."""
        return Box(-1, 1, (1 + self.n_categories + len(self.conditions.controls),), np.float32)

    @property
    def laps(self) -> tuple[int, ...]:
        """The steps per lap that can occur."""
        return self.conditions.steps or tuple(shape.samples for shape in self.shapes)

    @property
    def longest(self) -> int:
        """The most steps that an episode can have."""
        return (self.conditions.budget or max(self.laps)) * self.conditions.presentations

    @property
    def usual_length(self) -> int:
        """The steps to allow for each episode when choosing how many go into a batch.

        It is less than `longest` only where a few recordings are far longer than the rest.
        """
        return self.longest

    def for_split(self, split: str) -> "Task":
        """The task that a split's episodes come from. Only recordings have one for each."""
        return self

    def for_seed(self, seed: int) -> "Task":
        """The task that a training seed gets. Only recordings differ: in what is held out."""
        return self

    @property
    def digest(self) -> str:
        """A fingerprint of the labelled shapes, whatever the conditions."""
        if "digest" not in self.derived:
            sizes = [len(shape.points) for shape in self.shapes]
            digest = hashlib.sha256(repr((self.label_names, self.labels, sizes)).encode())
            digest.update(b"objects" if self.circular else b"walls")
            for shape in self.shapes:  # rounded, since sines differ in their last bit between CPUs
                digest.update((shape.points.round(9) + 0.0).tobytes())
            self.derived["digest"] = digest.hexdigest()[:16]
        return str(self.derived["digest"])

    def with_conditions(self, **conditions: Any) -> "Task":
        """The same shapes under changed conditions."""
        if not conditions:
            return self
        changed = copy.copy(self)
        changed._conditions = self._conditions.updated(conditions)
        if changed._conditions.size is not None and not self.circular:
            raise ValueError("size applies only to objects; for walls vary scale and distance")
        if changed._conditions.steps is None and not self.recorded:
            raise ValueError("steps must be a whole number or a list of choices, got None")
        return changed

    def __deepcopy__(self, memo: dict[int, Any]) -> "Task":
        return self  # it never changes, and Gymnasium copies a spec for each env

    def __repr__(self) -> str:
        kind = "objects" if self.circular else "walls"
        return f"<Task of {len(self.shapes)} {kind} labelled {list(self.label_names)}>"


def _group(name: Any, group: Any) -> list[Shape]:
    members = list(group) if isinstance(group, Iterable) else [group]
    if not members or not all(isinstance(member, Shape) for member in members):
        raise ValueError(
            f"shapes[{name!r}] must be a Wall, an Object or a list of them, got {group!r:.80}"
        )
    return members
