"""A task is labelled shapes plus conditions."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tempo_env.geometry.shapes import Shape
from tempo_env.tasks.base import BaseTask
from tempo_env.tasks.conditions import Conditions


class Task(BaseTask):
    """Labelled shapes, and the conditions they are presented under.

    Each presentation draws a label, all equally likely, and then one of that label's shapes.

    Args:
        shapes: Each label's name, with its shape or list of shapes: all walls or all objects.
            Labels are numbered in this order.
        **conditions: Defaults that differ from the paper's.

    Raises:
        ValueError: If the shapes are not as above, or a condition does not apply to them.

    Example:
        >>> from tempo_env import Wall
        >>> low, high = Wall.from_levels([0, 1]), Wall.from_levels([0, 2])
        >>> task = Task({"low": low, "high": high}, steps=8)
        >>> task.label_names, task.conditions.steps
        (('low', 'high'), (8,))
    """

    is_simulated = True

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
        self.cache = {}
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
    def circular(self) -> bool:
        """Whether the shapes are objects."""
        return self._shapes[0].circular

    @property
    def laps(self) -> tuple[int, ...]:
        """The steps per lap that can occur."""
        return self.conditions.steps or ()

    def profile(self, item: int) -> np.ndarray:
        """The points of shape number `item`."""
        return self._shapes[item].points

    @property
    def digest(self) -> str:
        """A fingerprint of the labelled shapes, whatever the conditions."""
        if "digest" not in self.cache:
            sizes = [len(shape.points) for shape in self.shapes]
            digest = hashlib.sha256(repr((self.label_names, self.labels, sizes)).encode())
            digest.update(b"objects" if self.circular else b"walls")
            for shape in self.shapes:  # rounded, since sines differ in their last bit between CPUs
                digest.update((shape.points.round(9) + 0.0).tobytes())
            self.cache["digest"] = digest.hexdigest()[:16]
        return str(self.cache["digest"])

    def _check_conditions(self) -> None:
        if self._conditions.size is not None and not self.circular:
            raise ValueError("size applies only to objects; for walls vary scale and distance")
        if self._conditions.steps is None:
            raise ValueError("steps must be a whole number or a list of choices, got None")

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
