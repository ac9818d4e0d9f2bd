"""A model's signals over time, by name."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tempo_bench.analysis.access import as_fitted_model
from tempo_bench.analysis.episodes import batches, bind_agent, scored_split
from tempo_env.registry import TaskLike
from tempo_env.tasks.base import MAX_PADDING
from tempo_models.base.abilities import channel_names, output_names
from tempo_models.base.model import Model

Signals = dict[str, np.ndarray]

HARMLESS_PADDING = 2**20  # steps of one signal


def unit_names(units: int) -> list[str]:
    """The names of the hidden units: "h1", "h2" and so on."""
    return [f"h{unit + 1}" for unit in range(units)]


def _by_name(names: list[str], values: np.ndarray) -> Signals:
    return dict(zip(names, np.moveaxis(values, -1, 0), strict=True))


def _signals(model: Model, readings: np.ndarray, lengths: Any = None) -> Signals:
    """Each (n, time) signal of a model that is shown (n, time, channels) readings."""
    channels = model.layout.channels
    actions = model.run(readings, lengths)
    hidden = model.states(readings, lengths).get("hidden")
    signals = _by_name(channel_names("input", channels), readings)
    if hidden is not None:
        signals |= _by_name(unit_names(hidden.shape[-1]), hidden)
    return signals | _by_name(output_names(channels, model.label_names), actions)


def respond(model: Model, series: ArrayLike) -> Signals:
    """Play one series of readings to a model, from its resting state.

    Args:
        model: A fitted zoo model, or one from `from_torch`.
        series: (time, channels) readings, or (time,) readings that every sensor gets alike.

    Returns:
        (time,) signals named "input", "h1", "h2", …, "prediction" and "score LABEL". With several
        sensors, each has its own "input 1", "prediction 1" and so on.

    Raises:
        ValueError: If the model is not fitted, or the series is not finite or has another shape.
        Unavailable: If the agent is not a Tempo model.
    """
    model, given = as_fitted_model(model), np.array(series, np.float32)
    channels = model.layout.channels
    if given.ndim == 0 or given.shape[1:] not in ((), (1,), (channels,)) or not given.size:
        raise ValueError(
            f"series must be one row of readings, or have shape (time, {channels}) for this "
            f"model's {channels} sensor(s), got shape {given.shape}"
        )
    readings = np.empty((1, len(given), channels), np.float32)
    readings[0] = given.reshape(len(given), -1)
    return {name: values[0] for name, values in _signals(model, readings).items()}


def activity(
    model: Model, env: TaskLike, episodes: int = 200, seed: int = 0, **conditions: Any
) -> Signals:
    """Record a model's signals in test episodes.

    Args:
        model: A fitted zoo model, or one from `from_torch`.
        env: An env id, an env or a `Task`. If it was made for a split, that split is used.
        episodes: How many. No recording is taken twice.
        seed: Which episodes.
        **conditions: As in `gym.make`.

    Returns:
        The signals of `respond`, a "target" for each prediction, and "is LABEL". Each is
        (episodes, time), and NaN past an episode's end. Where a few recordings are so long that
        nearly all of that would be NaN, each of those continues over several rows.

    Raises:
        ValueError: If the model does not suit the task, or an argument is not allowed.
        Unavailable: If the agent is not a Tempo model.
    """
    model, task = bind_agent(model, env, conditions)
    steps, lengths = defaultdict(list), []
    for batch in batches(task, scored_split(env), episodes, seed):
        signals = _signals(model, batch.inputs, batch.lengths)
        signals |= _by_name(channel_names("target", task.layout.channels), batch.channel_targets)
        signals |= {f"is {name}": batch.labels == k for k, name in enumerate(model.label_names)}
        for name, values in signals.items():
            steps[name].append(values[batch.inside])
        lengths.append(batch.lengths)
    inside = _rows_for(np.concatenate(lengths))
    return {name: _padded(np.concatenate(parts), inside) for name, parts in steps.items()}


def _rows_for(lengths: np.ndarray) -> np.ndarray:
    """A (rows, time) mask whose true entries are, in order, the steps of these episodes."""
    width = lengths.max()
    if len(lengths) * width > MAX_PADDING * lengths.sum() + HARMLESS_PADDING:
        width = int(MAX_PADDING * lengths.mean())
    steps_left = np.concatenate([np.arange(length, 0, -width) for length in lengths])
    return np.arange(width) < steps_left[:, None]


def _padded(steps: np.ndarray, inside: np.ndarray) -> np.ndarray:
    rows = np.full(inside.shape, np.nan, np.result_type(steps, np.nan))
    rows[inside] = steps
    return rows
