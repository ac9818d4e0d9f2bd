"""What a model records of the task that it was fitted on, and what that means for other tasks."""

from statistics import median_low
from typing import Any

from tempo_env.recordings.first_column import Expected
from tempo_env.recordings.spikes import Limits
from tempo_env.recordings.task import RecordedTask, Units
from tempo_env.registry import TaskLike, get_task
from tempo_env.tasks.conditions import NAMES, PER_EPISODE, Conditions
from tempo_env.tasks.task import Task

Learnt = dict[str, Any]  # the "task" of a model's record


def describe(task: Task, env: TaskLike, conditions: dict[str, Any]) -> Learnt:
    """`env` and `conditions` are as `fit` was given them."""
    learnt: Learnt = {
        "env": env if isinstance(env, str) else None,
        "conditions": conditions | task.conditions.as_json(),
        "label_names": list(task.label_names),
        "digest": task.digest,
    }
    learnt["conditions"].pop(PER_EPISODE, None)
    if isinstance(task, RecordedTask):
        learnt["units"] = task.units._asdict()
        learnt["limits"] = task.limits._asdict()
        expected = task.expected()
        learnt["layout"] = {
            "length": expected.length,
            "starts_like_label": expected.starts_like_label,
        }
        learnt["series"] = task.marks("train", "validation")
    return learnt


def rebuild(learnt: Learnt) -> Task:
    task = learnt["env"] and get_task(learnt["env"], **learnt["conditions"])
    if not task or task.digest != learnt["digest"]:
        raise ValueError(
            "this model's task is not a registered env; give it with --env, --task or --train"
        )
    return task


def scaling_of(learnt: Learnt) -> tuple[Units, Limits]:
    """How the training's recordings became readings. A file of format 1 has no limits."""
    return Units(**learnt["units"]), Limits(**learnt.get("limits", {}))


def expected_series(learnt: Learnt) -> Expected:
    """What the training's recordings say about how to read a file of new ones."""
    return Expected(learnt["label_names"], **learnt.get("layout", {}))


def typical_conditions(learnt: Learnt) -> dict[str, Any]:
    """The conditions of the training with nothing left to chance, for one presentation.

    There is no noise. The phase is the earliest, and any other range or choice is at its middle.
    """
    trained = Conditions().updated({k: v for k, v in learnt["conditions"].items() if k in NAMES})
    return trained.as_json() | {
        "steps": median_low(trained.steps) if trained.steps else None,
        "phase": trained.phase[0] if trained.phase else 0,
        "scale": sum(trained.scale) / 2,
        "distance": sum(trained.distance) / 2,
        "sensor_noise": 0,
        "translation_noise": 0,
        "presentations": 1,
    }


def with_its_scaling(learnt: Learnt, seed: int, task: Task) -> Task:
    """Recordings in the units of the training, with the validation series that it left out."""
    if isinstance(task, RecordedTask) and "units" in learnt:
        return task.in_units(*scaling_of(learnt)).for_seed(seed)
    return task


def with_its_controls(learnt: Learnt, task: Task) -> Task:
    """The task under the fixed controls of the training, unless it fixes any itself."""
    fixed = {} if task.conditions.fixes_controls else learnt["conditions"]["fixed_controls"]
    held = {name: value for name, value in fixed.items() if name in task.conditions.controls}
    return task.with_conditions(fixed_controls=held) if held else task


def check_suits(learnt: Learnt, model: str, task: Task) -> None:
    """Raise if the model's answers would not mean the task's labels, or it has seen its tests."""
    names, wanted = list(learnt["label_names"]), list(task.label_names)
    if len(names) != len(wanted):
        raise ValueError(
            f"this {model} model was fitted on {len(names)} categories {names}, "
            f"but the task has {len(wanted)}: {wanted}"
        )
    if any(name in wanted and wanted.index(name) != i for i, name in enumerate(names)):
        raise ValueError(
            f"this {model} model numbers its labels as {names}, but the task as {wanted}; "
            "list the task's labels in the model's order"
        )
    if isinstance(task, RecordedTask):
        others = {*learnt.get("series", ())} - {*task.marks("train", "validation")}
        if count := sum(mark in others for mark in task.marks("test")):
            raise ValueError(
                f"{count} of this task's test series were in this model's training data; give "
                "the test file and the seed that it was trained with, or new test series"
            )
