"""Bring a fitted model and a task together, or say why they do not suit each other."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple

from tempo_env.registry import TaskLike, get_task
from tempo_env.tasks.base import BaseTask
from tempo_models.base.model import Model


class Binding(NamedTuple):
    """A model that answers in a task's layout, and that task as the model must be shown it."""

    model: Model
    task: BaseTask


def bind(model: Model, env: TaskLike, **conditions: Any) -> Binding:
    """Prepare a model for a task, which may differ from the one that it was fitted on.

    The task gets the fixed controls of the training, unless it fixes any itself. Recordings come
    in the scaling of the training, with the validation series that the model did not train on. A
    model that does not learn, such as `ideal`, is told the new task. The given model is unchanged.

    Args:
        model: A zoo model, or one from `from_torch`.
        env: An env id, an env or a `Task`.
        **conditions: As in `gym.make`.

    Returns:
        The model and the task.

    Raises:
        ValueError: If the model is not fitted, has other labels or another number of sensors, or
            was trained on the task's test series.
    """
    task = get_task(env, **conditions)
    if model.is_fitted:
        task = _with_controls_of(model, task)
    if not model.learns:
        seed = model.record.seed if model.is_fitted else 0
        return Binding(replace(model).fit(task, seed=seed), task)
    task = task.as_trained(model.record.task.data, model.record.seed)
    _check_labels(model, task)
    _check_sensors_and_controls(model, task)
    task.check_unseen(model.record.task.data)
    bound = copy.copy(model)
    bound._use_conditions(task.conditions)
    return Binding(bound, task)


def _with_controls_of(model: Model, task: BaseTask) -> BaseTask:
    if task.conditions.fixes_controls:
        return task
    fixed = model.record.task.conditions["fixed_controls"]
    held = {name: value for name, value in fixed.items() if name in task.conditions.controls}
    return task.with_conditions(fixed_controls=held) if held else task


def _check_labels(model: Model, task: BaseTask) -> None:
    names, wanted = model.label_names, list(task.label_names)
    if len(names) != len(wanted):
        raise ValueError(
            f"this {model.name} model was fitted on {len(names)} categories {names}, "
            f"but the task has {len(wanted)}: {wanted}"
        )
    if any(name in wanted and wanted.index(name) != i for i, name in enumerate(names)):
        raise ValueError(
            f"this {model.name} model numbers its labels as {names}, but the task as {wanted}; "
            "list the task's labels in the model's order"
        )


def _check_sensors_and_controls(model: Model, task: BaseTask) -> None:
    trained, given = model.record.task.parsed_conditions, task.conditions
    if len(trained.angles) != len(given.angles):
        raise ValueError(
            f"this {model.name} model was fitted with {len(trained.angles)} sensor(s), but the "
            f"task has {len(given.angles)}; give sensors={list(trained.angles)}, as in training"
        )
    if model.acts and trained.controls != given.controls:
        raise ValueError(
            f"this policy was fitted with the controls {list(trained.controls)}, "
            f"but the task has {list(given.controls)}"
        )
