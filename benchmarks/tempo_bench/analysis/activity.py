"""A model's signals over time, by name."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tempo_bench.evaluation.adapter import adapt
from tempo_env.episodes.stream import sample
from tempo_env.registry import TaskLike, get_task
from tempo_env.tasks.base import BaseTask
from tempo_models.base import binding
from tempo_models.base.binding import Binding
from tempo_models.base.model import Model

Signals = dict[str, np.ndarray]


class Unavailable(ValueError):
    """The model does not expose what a tool needs."""


def exposed(model: Any) -> Model:
    """The agent as a `Model`, or else `Unavailable`."""
    found = adapt(model).model
    if found is None:
        raise Unavailable(
            f"{type(model).__name__} exposes no states or weights; analysis needs a zoo model or "
            "a module wrapped by from_torch"
        )
    return found


def bind(model: Model, env: TaskLike, conditions: dict[str, Any]) -> Binding:
    """The model and the task, once they are known to suit each other."""
    return binding.bind(exposed(model), env, **conditions)


def hidden_states(model: Model, readings: ArrayLike, lengths: Any = None) -> np.ndarray:
    states = exposed(model).states(readings, lengths)
    if "hidden" not in states:
        how = "; give the module a states(inputs) method that returns {'hidden': …}"
        raise Unavailable(f"{model.name} has no hidden states{how * (model.name == 'outside')}")
    return states["hidden"]


def _signals(model: Model, readings: np.ndarray, lengths: Any = None) -> Signals:
    actions, hidden = model.run(readings, lengths), model.states(readings, lengths).get("hidden")
    units: Any = [] if hidden is None else np.moveaxis(hidden, 2, 0)
    outputs = ["prediction", *(f"score {name}" for name in model.label_names)]
    return (
        {"input": readings}
        | {f"h{i + 1}": unit for i, unit in enumerate(units)}
        | {name: actions[..., i] for i, name in enumerate(outputs)}
    )


def respond(model: Model, series: ArrayLike) -> Signals:
    """ "input", "h1", "h2", …, "prediction" and "score LABEL" over any one series of readings."""
    readings = np.array(series, np.float32)
    if readings.ndim != 1:
        raise ValueError(f"series must be one row of readings, got shape {readings.shape}")
    return {name: values[0] for name, values in _signals(exposed(model), readings[None]).items()}


def activity(
    model: Model, env: TaskLike, episodes: int = 200, seed: int = 0, **conditions: Any
) -> Signals:
    """The same signals in test episodes, with "target" and "is LABEL".

    Each is (episodes, time), and NaN past an episode's end.
    """
    model, task = bind(model, env, conditions)
    batch = sample(task, episode_count(task, "test", episodes), seed=seed, split="test")
    signals = _signals(model, batch.readings[:, :-1], batch.lengths) | {"target": batch.targets}
    signals |= {f"is {name}": batch.labels == k for k, name in enumerate(model.label_names)}
    return {name: np.where(batch.labels >= 0, values, np.nan) for name, values in signals.items()}


def episode_count(task: BaseTask, split: str, wanted: int) -> int:
    """No recording is taken twice."""
    return min(wanted, task.for_split(split).n_episodes or wanted)


def laps_of(env: TaskLike, **conditions: Any) -> list[np.ndarray]:
    """One lap of readings for each label: without noise, from the start, at the middle speed."""
    task = get_task(env, **conditions)
    usual = task.conditions
    still: dict[str, Any] = {"sensor_noise": 0, "translation_noise": 0, "presentations": 1}
    still |= {name: np.mean(getattr(usual, name)) for name in ("scale", "distance")}
    still |= {"phase": usual.phase[0] if usual.phase else 0, "budget": None}
    if usual.steps:
        still["steps"] = sorted(usual.steps)[(len(usual.steps) - 1) // 2]
    return [
        sample(task, 1, seed=0, options={"label": label}, **still).readings[0, :-1]
        for label in range(task.n_categories)
    ]
