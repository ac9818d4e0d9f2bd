"""The options that several commands share."""

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from tempo_env.tasks.base import BaseTask

Conditions = Annotated[
    list[str] | None,
    Option(
        "--condition", "-c", metavar="NAME=VALUE", help="As in gym.make, e.g. sensors=[-20,0,20]."
    ),
]
Train = Annotated[Path | None, Option(help="A file of labelled series to train on.")]
Test = Annotated[Path | None, Option(help="Series to test on; otherwise a quarter of --train.")]
TaskFile = Annotated[Path | None, Option("--task", help="A TOML file of walls or polygons.")]
Module = Annotated[
    str | None, Option(metavar="FILE.py:CLASS", help="The class of a saved outside module.")
]
Presentations = Annotated[int | None, Option(min=1, help="The training budget, in laps.")]
Workers = Annotated[int | None, Option(min=1, help="Processes; by default one for each core.")]


def assignments(pairs: list[str] | None) -> dict[str, Any]:
    """Each NAME=VALUE, with the value read as JSON or else kept as text."""
    values: dict[str, Any] = {}
    for pair in pairs or []:
        name, equals, text = pair.partition("=")
        if not equals:
            raise ValueError(f"expected NAME=VALUE, as in sensor_noise=0.1, got {pair!r}")
        if name in values:
            raise ValueError(f"{name} is given twice; give it once")
        values[name] = text
        with suppress(json.JSONDecodeError):
            values[name] = json.loads(values[name])
    return values


def own_tasks(task: Path | None, train: Path | None, test: Path | None) -> "dict[str, BaseTask]":
    """The tasks in the user's files, by those files' names."""
    import tempo_env

    if test and not train:
        raise ValueError("--test needs --train")
    tasks: dict[str, BaseTask] = {task.name: tempo_env.load_task(task)} if task else {}
    return tasks | ({train.name: tempo_env.load_recordings(train, test)} if train else {})


def saved_model(file: Path, module: str | None) -> Any:
    """The model in a file. `module` must be given for an outside module, and only then."""
    import tempo_models

    model = tempo_models.load(file, module)
    if module and model.record.model in tempo_models.names():
        raise ValueError(f"{file} holds the zoo's {model.name}, so it takes no --module")
    return model


def one_task(env: str | None, tasks: "dict[str, BaseTask]") -> "str | BaseTask":
    """The one task that the options name. Raises a ValueError if they name none, or several."""
    given: list[str | BaseTask] = [*([env] if env else []), *tasks.values()]
    if len(given) != 1:
        raise ValueError("give one of --env, --task and --train")
    return given[0]
