"""What a model remembers of its training. A model file holds this as JSON."""

from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any, Self

from tempo_env.registry import TaskLike, get_task
from tempo_env.tasks.base import BaseTask
from tempo_env.tasks.conditions import NAMES, PER_EPISODE, Conditions
from tempo_models.base.scaling import Scaling


@dataclass(frozen=True)
class TaskRecord:
    """The task that a model was fitted on.

    Attributes:
        env: Its id, if `fit` was given one.
        conditions: All its conditions and settings, as `gym.make` takes them.
        label_names: The names of its categories, in order.
        digest: The fingerprint of its shapes or series.
        data: What its `data_record` gave: for recordings, their scaling and fingerprints.
    """

    env: str | None
    conditions: dict[str, Any]
    label_names: list[str]
    digest: str
    data: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, task: BaseTask, env: TaskLike, conditions: dict[str, Any]) -> Self:
        """Describe a task. `env` and `conditions` are as `fit` was given them."""
        written = conditions | task.conditions.as_json()
        written.pop(PER_EPISODE, None)
        env_id = env if isinstance(env, str) else None
        return cls(env_id, written, list(task.label_names), task.digest, task.data_record())

    @cached_property
    def parsed_conditions(self) -> Conditions:
        """The conditions, without the task's own settings."""
        return Conditions().updated({k: v for k, v in self.conditions.items() if k in NAMES})

    def rebuild(self) -> BaseTask:
        """The task itself.

        Raises:
            ValueError: If it was not a registered env, or that env has changed since.
        """
        task = get_task(self.env, **self.conditions) if self.env else None
        if task is None or task.digest != self.digest:
            raise ValueError(
                "this model's task is not a registered env; give it with --env, --task or --train"
            )
        return task


@dataclass
class Record:
    """How a model was fitted.

    Attributes:
        model: Its name in the zoo, or "outside".
        settings: The arguments of `make` or `from_torch`.
        task: What it was fitted on.
        presentations, seed: As given to `fit`.
        history: The learning curve: scores on validation episodes, by presentations seen.
        scaling: How a network's inputs and outputs are scaled.
        module: The name of a user's module class.
        notes: Whatever else one kind of model needs, as JSON values.
    """

    model: str
    settings: dict[str, Any]
    task: TaskRecord
    presentations: int
    seed: int
    history: list[dict[str, float]]
    scaling: Scaling | None = None
    module: str | None = None
    notes: dict[str, Any] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        """The record as a model file has it, with `notes` and the task's `data` spread out."""
        written = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        written["scaling"] = self.scaling and self.scaling.as_json()
        written["task"] = task = asdict(self.task)
        task |= task.pop("data")
        written |= written.pop("notes")
        return {name: value for name, value in written.items() if value is not None}

    @classmethod
    def from_json(cls, written: dict[str, Any]) -> Self:
        """The reverse of `as_json`."""
        known, notes = _sorted_out(written, cls)
        task, data = _sorted_out(known["task"], TaskRecord)
        known["task"] = TaskRecord(**task, data=data)
        if "scaling" in known:
            known["scaling"] = Scaling.from_json(known["scaling"])
        return cls(**known, notes=notes)


def _sorted_out(written: dict[str, Any], kind: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The entries that are fields of a dataclass, and the others."""
    names = {entry.name for entry in fields(kind)}
    known = {name: value for name, value in written.items() if name in names}
    return known, {name: value for name, value in written.items() if name not in names}
