"""Noise and systematic variations, validated once."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from statistics import median_low
from typing import Any

import numpy as np

from tempo_env.geometry.shapes import MAX_LENGTH
from tempo_env.tasks.controls import ANSWER, CONTROLS
from tempo_env.util.checks import check_choice, check_float, check_int

SENSOR_RANGE = 2.5  # the distance that reads 1
MAX_STEPS = 10_000_000
MAX_PRESENTATIONS = 1_000_000
MAX_SENSORS = 32
MAX_ANGLE = 90  # degrees

# `fit` already uses `presentations` for its budget, so the condition has a longer name too.
PER_EPISODE = "presentations_per_episode"

Range = tuple[float, float]


@dataclass(frozen=True)
class Conditions:
    """How shapes are presented. A number is held as a range whose ends are equal.

    Attributes:
        steps: Choices of steps per lap. None, for recordings, is one for each sample.
        phase: The start, as a fraction of the lap. None is a random multiple of 1/steps.
        scale: Multiplies both shape and distance.
        distance: From the wall's base or the object's centre.
        size: An object's half-width. None is each object's own.
        sensor_noise: The reading is multiplied by 1 + U(−p, p).
        translation_noise: Each step's length is multiplied by 1 + U(−p, p).
        presentations: Laps per episode.
        budget: Actions in a presentation. None is its steps per lap.
        controls: Those that the action sets.
        fixed_controls: The values of the others, and of all when there is no action to set them.
        sensors: Each ray's angle in degrees from straight at the shape, forward positive. None is
            one straight ray, whose readings come without a channel axis.
    """

    steps: tuple[int, ...] | None = tuple(range(16, 129, 8))
    phase: Range | None = None
    scale: Range = (1.0, 1.0)
    distance: Range = (2.5, 2.5)
    size: Range | None = None
    sensor_noise: float = 0.05
    translation_noise: float = 0.05
    presentations: int = 1
    budget: int | None = None
    controls: tuple[str, ...] = ()
    fixed_controls: tuple[float, ...] = (0.0,) * len(CONTROLS)
    sensors: tuple[float, ...] | None = None
    fixes_controls: bool = field(default=False, compare=False)  # whether any was given, even as 0

    @property
    def angles(self) -> tuple[float, ...]:
        """The angle of each sensor, in degrees."""
        return self.sensors or (0.0,)

    def updated(self, changes: Mapping[str, Any]) -> "Conditions":
        """Return these conditions with `changes`, given as users write them."""
        if PER_EPISODE in changes and "presentations" in changes:
            raise ValueError(f"presentations and {PER_EPISODE} are one condition; give only one")
        parsed = {
            "presentations" if name == PER_EPISODE else name: _parse(name, value)
            for name, value in changes.items()
        }
        if "fixed_controls" in changes:
            parsed["fixes_controls"] = bool(changes["fixed_controls"])
        return replace(self, **parsed)

    def as_json(self) -> dict[str, Any]:
        """The conditions as users write them; `updated` takes them back."""
        written = {}
        for name in NAMES:
            value = getattr(self, name)
            if name in ("controls", "sensors") and value is not None:
                value = list(value)
            elif name == "fixed_controls":
                value = {control: v for control, v in zip(CONTROLS, value, strict=True) if v}
            elif isinstance(value, tuple):
                value = value[0] if len(set(value)) == 1 else list(value)
            written[name] = value
        return written

    def typical(self) -> "Conditions":
        """These conditions with nothing left to chance, for one presentation.

        There is no noise. The phase is the earliest, and a range or a choice is at its middle.
        """
        return self.updated(
            {
                "steps": median_low(self.steps) if self.steps else None,
                "phase": self.phase[0] if self.phase else 0,
                "scale": sum(self.scale) / 2,
                "distance": sum(self.distance) / 2,
                "size": sum(self.size) / 2 if self.size else None,
                "sensor_noise": 0,
                "translation_noise": 0,
                "presentations": 1,
            }
        )

    def changes(self) -> dict[str, Any]:
        """The conditions that differ from the paper's, as users write them."""
        usual = Conditions().as_json()
        return {name: value for name, value in self.as_json().items() if value != usual[name]}


NAMES = tuple(entry.name for entry in fields(Conditions) if entry.compare)


def for_fit(conditions: Mapping[str, Any]) -> dict[str, Any]:
    """The same conditions, named as `fit` takes them."""
    return {PER_EPISODE if name == "presentations" else name: v for name, v in conditions.items()}


def _parse(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if name in ("steps", "phase", "size", "budget", "sensors") and value is None:
        return None
    if name == "budget":
        return check_int(name, value, 1, MAX_STEPS)
    if name == "controls":
        return _controls(value)
    if name == "fixed_controls":
        return _fixed_controls(value)
    if name == "sensors":
        return _sensors(value)
    if name == "steps":
        choices = value if isinstance(value, list | tuple | range) else [value]
        if not 0 < len(choices) <= MAX_STEPS:
            raise ValueError(f"steps must be a whole number or a list of choices, got {value!r}")
        return tuple(check_int(name, choice, 1, MAX_STEPS) for choice in choices)
    if name == "phase":
        return _range(name, value, 1.0, above=False)
    if name in ("scale", "distance", "size"):
        return _range(name, value, MAX_LENGTH, above=True)
    if name in ("sensor_noise", "translation_noise"):
        return check_float(name, value, 0, 1)
    if name in ("presentations", PER_EPISODE):
        return check_int(name, value, 1, MAX_PRESENTATIONS)
    raise ValueError(f"unknown condition {name!r}; the conditions are {', '.join(NAMES)}")


def _controls(value: Any) -> tuple[str, ...]:
    if value is None or isinstance(value, bool):
        return CONTROLS if value else ()
    for control in (chosen := value if isinstance(value, list | tuple) else [value]):
        check_choice("each of controls", control, CONTROLS)
    if list(chosen) != [control for control in CONTROLS if control in chosen]:
        raise ValueError(f"controls must be listed once each, in the order {list(CONTROLS)}")
    return tuple(chosen)


def _fixed_controls(value: Any) -> tuple[float, ...]:
    if not isinstance(value, Mapping):
        raise ValueError(f"fixed_controls must be like {{'speed': 0.5}}, got {value!r}")
    for control in value:
        check_choice("each key of fixed_controls", control, CONTROLS[:ANSWER])
    return tuple(check_float(f"fixed_controls[{c!r}]", value.get(c, 0), -1, 1) for c in CONTROLS)


def _sensors(value: Any) -> tuple[float, ...]:
    if not isinstance(value, list | tuple | range) or not 1 <= len(value) <= MAX_SENSORS:
        raise ValueError(
            f"sensors must be a list of 1 to {MAX_SENSORS} angles in degrees, such as "
            f"[-20, 0, 20], got {value!r:.80}"
        )
    angles = (check_float("each angle of sensors", a, -MAX_ANGLE, MAX_ANGLE) for a in value)
    return tuple(angle + 0.0 for angle in angles)  # adding 0 turns −0 into 0


def _range(name: str, value: Any, limit: float, *, above: bool) -> Range:
    ends = value if isinstance(value, list | tuple) else [value, value]
    if len(ends) != 2:
        raise ValueError(f"{name} must be a number or a range [low, high], got {value!r}")
    low, high = (check_float(name, end, 0, limit, above=above) for end in ends)
    if low > high:
        raise ValueError(f"{name} must be a range [low, high] with low <= high, got {value!r}")
    return low, high
