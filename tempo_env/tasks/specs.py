"""A user's task inside a Gymnasium spec, so that `to_json` works and `from_json` remakes the env.

Walls and objects are written out in full, and any process can read them back. Recordings are only
named, so the process that reads the spec must have registered the same ones.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from tempo_env.geometry.shapes import Object, Wall
from tempo_env.tasks.base import BaseTask
from tempo_env.tasks.controls import CONTROLS
from tempo_env.tasks.task import Task

_KINDS = {"Wall": Wall, "Object": Object}


@dataclass(init=False, repr=False, eq=False)
class TaskInSpec:
    """A task, or the function that builds one, as the argument `task` of a spec.

    `to_json` writes the fields of a dataclass. The only field is worked out when it is asked for,
    since a task can be large.
    """

    def __init__(
        self, source: BaseTask | Callable[..., BaseTask], settings: Mapping[str, Any]
    ) -> None:
        self.source, self._settings = source, dict(settings)

    def _describe(self) -> dict[str, Any]:
        task = self.source if isinstance(self.source, BaseTask) else self.source(**self._settings)
        conditions = task.conditions.as_json()
        if task.conditions.fixes_controls and not conditions["fixed_controls"]:
            conditions["fixed_controls"] = {CONTROLS[0]: 0.0}
        described = {"conditions": conditions, "settings": plain(self._settings)}
        if type(task) is not Task:
            return described | {"digest": task.digest}
        shapes: dict[str, list[Any]] = {name: [] for name in task.label_names}
        for shape, label in zip(task.shapes, task.labels, strict=True):
            shapes[task.label_names[label]].append(shape.points.tolist())
        kind = "Object" if task.circular else "Wall"
        return described | {"kind": kind, "shapes": [list(pair) for pair in shapes.items()]}

    description: Any = cached_property(_describe)  # noqa: RUF009

    def __eq__(self, other: object) -> bool:
        if isinstance(other, TaskInSpec):
            return self.description == other.description
        return other == {"description": self.description}

    def __deepcopy__(self, memo: dict[int, Any]) -> "TaskInSpec":
        return self

    def __repr__(self) -> str:
        return repr(self.source)


def spec_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The keyword arguments of an env, in a form that `to_json` can write."""
    written = plain(arguments)
    source = arguments.get("task")
    if isinstance(source, TaskInSpec):
        source = source.source
    if isinstance(source, BaseTask):
        written["task"] = TaskInSpec(source, {})
    elif callable(source):
        names = inspect.signature(source).parameters
        settings = {name: arguments[name] for name in names if name in arguments}
        written["task"] = TaskInSpec(source, settings)
        # The function must get an array or an enum as it was given. A number may lose NumPy's type.
        written |= {name: v for name, v in settings.items() if not isinstance(v, np.generic)}
    return written


def plain(value: Any) -> Any:
    """`value` with NumPy's types, ranges and enums replaced by what JSON has."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    if type(value) in (list, tuple):
        return type(value)(map(plain, value))
    return value.value if isinstance(value, Enum) else value


def source_in(argument: Any) -> Any:
    """The task or the function behind a spec's argument `task`, also after `from_json`.

    Raises:
        ValueError: If it names recordings that are not registered.
    """
    if isinstance(argument, TaskInSpec):
        return argument.source
    if not (isinstance(argument, Mapping) and "description" in argument):
        return argument
    description = argument["description"]
    if "digest" in description:
        return _registered_source(description)
    kind = _KINDS[description["kind"]]
    shapes = {name: list(map(kind, outlines)) for name, outlines in description["shapes"]}
    return _built_with(Task(shapes, **description["conditions"]), description["settings"])


def _registered_source(description: Mapping[str, Any]) -> Any:
    for spec in gym.registry.values():
        held = spec.kwargs.get("task")
        if isinstance(held, TaskInSpec) and _gives(held.source, description):
            return held.source
    raise ValueError(
        "this spec names its task, as for recordings, and does not hold it; call "
        "tempo_env.register with the same data and conditions before making the env"
    )


def _gives(source: Any, description: Mapping[str, Any]) -> bool:
    settings = description["settings"]
    if isinstance(source, BaseTask):
        return source.digest == description["digest"] and (
            TaskInSpec(source, {}).description == description
        )
    try:
        inspect.signature(source).bind(**settings)
    except TypeError:
        return False
    return TaskInSpec(source, settings).description == description


def _built_with(task: BaseTask, settings: Mapping[str, Any]) -> BaseTask | Callable[..., BaseTask]:
    """A stand-in for the function that built `task`, which takes only the same settings."""
    if not settings:
        return task

    def build(**given: Any) -> BaseTask:
        for name, value in given.items():
            if not np.array_equal(value, settings[name]):
                raise ValueError(
                    f"this spec holds the shapes for {name}={settings[name]!r}, not the function "
                    f"that built them; for {name}={value!r}, make the env by its id"
                )
        return task

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [inspect.Parameter(name, keyword, default=v) for name, v in settings.items()]
    build.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return build
