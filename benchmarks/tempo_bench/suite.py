"""Suites: TOML files that say which models meet which tasks under which conditions."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from tempo_bench.util.folders import SUITES, suite_names
from tempo_bench.util.names import describe
from tempo_env.episodes.stream import Stream
from tempo_env.tasks.base import BaseTask
from tempo_env.util.checks import check_choice
from tempo_env.util.toml_tables import Table
from tempo_models.plugins.sources import is_file_spec

MAX_SEEDS = 10_000
DEFAULT_PRESENTATIONS = 100_000


class Entry(Table):
    """A model in a suite.

    Attributes:
        model: A zoo name, or "file.py:Class".
        name: Its name in the results, if that is another.
        settings: The arguments of `make`.
        seeds: How many runs it gets, if not as many as the suite says.
    """

    model: str
    name: str | None = None
    settings: dict[str, Any] = {}
    seeds: int | None = Field(default=None, ge=1, le=MAX_SEEDS)

    @property
    def label(self) -> str:
        """The model's name in the results."""
        return self.name or (Path(self.model).name if is_file_spec(self.model) else self.model)


class Condition(NamedTuple):
    """Named conditions. On a curve, they are place number `level` along `axis`."""

    name: str
    values: dict[str, Any]
    axis: str = ""
    level: int = 0


class Study(Table):
    """Envs under `conditions`. With no `envs`, those of the command line.

    Attributes:
        models: If given, only these of the suite's models.
        sweep: For a setting or condition, levels to train and test at, each on its own.
        test: For a condition, levels to test at, after training once.
    """

    envs: list[str] = []
    name: str | None = None
    models: list[str] | None = None
    conditions: dict[str, Any] = {}
    sweep: dict[str, list[Any]] = {}
    test: dict[str, list[Any]] = {}

    @model_validator(mode="after")
    def _every_key_takes_effect(self) -> Self:
        for axis, levels in (*self.sweep.items(), *self.test.items()):
            if not levels:
                raise ValueError(f"{axis} has no levels")
        if len(self.sweep) == 1 and (axis := next(iter(self.sweep))) in self.conditions:
            raise ValueError(
                f"the condition {axis} would be ignored, since the study sweeps it; "
                "change the levels in a suite of your own"
            )
        return self

    def trainings(self) -> Iterator[tuple[Condition, list[Condition]]]:
        """Each condition to train under, with those to test it under."""
        base = Condition(self.name or describe(self.conditions), self.conditions)
        for training in _along(base, self.sweep) or [base]:
            yield training, _along(training, self.test) or [training]


class Suite(Table):
    """The same budget and the same test `episodes` for every model.

    The budget is in `presentations`; or, if `training_steps` is given, as many as make that up.
    By default there are 100,000 presentations, and 2,000 episodes or each test series once.
    """

    description: str = ""
    models: list[Entry] = Field(min_length=1)
    study: list[Study] = []
    seeds: int = Field(5, ge=1, le=MAX_SEEDS)
    presentations: int | None = Field(None, ge=1)
    training_steps: int | None = Field(None, ge=1)
    episodes: int | None = Field(None, ge=1)
    tune: bool = False

    @field_validator("models", mode="before")
    @classmethod
    def _bare_names(cls, models: Any) -> Any:
        if not isinstance(models, list):
            return models
        return [{"model": model} if isinstance(model, str) else model for model in models]

    @model_validator(mode="after")
    def _studies_name_its_models(self) -> Self:
        labels = [entry.label for entry in self.models]
        for name in (name for study in self.study for name in study.models or ()):
            check_choice("each of a study's models", name, labels)
        return self

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if self.presentations is not None and self.training_steps is not None:
            raise ValueError("give the budget as presentations or as training_steps, not both")
        return self

    def budget(self, task: BaseTask) -> int:
        """How many presentations each model is trained for on a task."""
        if self.training_steps is None:
            return self.presentations or DEFAULT_PRESENTATIONS
        lengths = Stream(task, 0).lengths(256) / task.conditions.presentations
        return max(1, round(self.training_steps / lengths.mean()))

    def narrowed(
        self, envs: list[str], models: list[str], conditions: dict[str, Any], **numbers: int | None
    ) -> "Suite":
        """This suite with the command line's choices.

        A model that it lacks is added. An env that it lacks joins the studies that have `test`
        levels, or else runs under its own defaults.
        """
        values = self.model_dump()
        values.update({name: n for name, n in numbers.items() if n is not None})
        if numbers.get("presentations") is not None:
            values["training_steps"] = None
        known = {entry.label: entry.model_dump() for entry in self.models}
        if models:
            values["models"] = [known.get(name, {"model": name}) for name in dict.fromkeys(models)]
            labels = [Entry(**entry).label for entry in values["models"]]
            for study in (study for study in values["study"] if study["models"] is not None):
                study["models"] = [name for name in study["models"] if name in labels]
        if numbers.get("seeds") is not None:
            values["models"] = [entry | {"seeds": None} for entry in values["models"]]
        if envs:
            studied = {env for study in self.study for env in study.envs}
            new = [env for env in envs if env not in studied]
            studies = [
                s | {"envs": [e for e in s["envs"] if e in envs] if s["envs"] else envs}
                for s in values["study"]
            ]
            if all(study.envs for study in self.study):
                tested = [s | {"envs": new} for s in values["study"] if s["test"]]
                studies += tested or [{"envs": new, "conditions": {}}]
            values["study"] = [study for study in studies if study["envs"]]
        if not any(study["envs"] for study in values["study"]):
            raise ValueError("this suite names no env; give --env, --task or --train")
        if not all(study["envs"] for study in values["study"]):
            raise ValueError("a study of this suite names no env; give --env, --task or --train")
        for study in values["study"] if conditions else []:
            study["name"] = study.get("name") and f"{study['name']}, {describe(conditions)}"
            study["conditions"] |= conditions
        return Suite.checked(values)


def load_suite(name: str) -> Suite:
    """Read and check a suite.

    Args:
        name: The name of a built-in suite, or the path of a TOML file.

    Returns:
        The suite. The paths of its model files, which are relative to its folder, are completed.

    Raises:
        ValueError: If there is no such suite, or a key is unknown, wrong or could not take effect.
    """
    path = SUITES / f"{name}.toml" if name in suite_names() else Path(name)
    if not path.is_file():
        raise ValueError(
            f"unknown suite {name!r}; give one of {', '.join(suite_names())}, or a TOML file"
        )
    suite = Suite.read(path)
    for entry in suite.models:
        if is_file_spec(entry.model):
            entry.model = str(path.parent / entry.model)
    return suite


def _along(base: Condition, axes: dict[str, list[Any]]) -> list[Condition]:
    """`base` with one axis at one of its levels, for each level of each axis in the given order."""

    def name(axis: str, value: Any) -> str:
        if base.name == describe(base.values):
            return describe({k: v for k, v in base.values.items() if k != axis} | {axis: value})
        return f"{base.name}, {describe({axis: value})}"

    return [
        Condition(name(axis, value), base.values | {axis: value}, axis, level)
        for axis, values in axes.items()
        for level, value in enumerate(values)
    ]
