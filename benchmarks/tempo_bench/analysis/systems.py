"""A model as a map that `dynamics` can study."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tempo_bench.analysis.access import as_fitted_model, as_system
from tempo_bench.analysis.dynamics import Map
from tempo_bench.analysis.episodes import bind_agent
from tempo_env.episodes.stream import Stream
from tempo_env.registry import TaskLike, split_for
from tempo_env.util.checks import check_int
from tempo_models.base.model import Model


def driven(model: Model, readings: ArrayLike) -> Map:
    """The network under constant readings, or under a series that repeats.

    Args:
        model: A fitted model whose state is a vector.
        readings: One number for all sensors, or a (time, channels) series. A plain list is a series
            if the model has one sensor, and a constant reading for each if it has several.

    Returns:
        A map of (n, `model.state_size`) states.

    Raises:
        ValueError: If the model is not fitted, or the readings are not finite or do not suit it.
        Unavailable: If the model has no state vector of fixed size.
    """
    system = as_system(model)
    series, size = _as_series(readings, as_fitted_model(model).layout.channels), system.state_size

    def step(states: np.ndarray, t: int) -> np.ndarray:
        _check_width(states, size, "give visited_states(…)[:, :model.state_size]")
        current = np.tile(series[t % len(series)], (len(states), 1))
        return system.transition(states, current)[0]

    return step


def closed_loop(model: Model) -> Map:
    """The network fed its own predictions, which are held to the sensors' range.

    Args:
        model: A fitted model whose state is a vector.

    Returns:
        A map of (n, `model.state_size` + channels) states, which end with the next readings.

    Raises:
        ValueError: If the model is not fitted.
        Unavailable: If the model has no state vector of fixed size.
    """
    system = as_system(model)
    size, channels = system.state_size, as_fitted_model(model).layout.channels

    def step(states: np.ndarray, t: int) -> np.ndarray:
        _check_width(states, size + channels, "give all columns of visited_states(…)")
        after, predictions = system.transition(states[:, :size], states[:, size:])
        return np.column_stack([after, predictions.clip(0, 1)])

    return step


def visited_states(
    model: Model, env: TaskLike, count: int = 16, seed: int = 0, **conditions: Any
) -> np.ndarray:
    """States from random moments of real episodes, as starts for a search.

    Args:
        model: A fitted model whose state is a vector.
        env: An env id, an env or a `Task`. Episodes come from its own split, usually "train".
        count: How many states, each from its own episode.
        seed: Which episodes and moments.
        **conditions: As in `gym.make`.

    Returns:
        (count, `model.state_size` + channels): each state, and then the readings that follow it.
        `closed_loop` takes all columns, and `driven` the first `model.state_size`.

    Raises:
        ValueError: If the model does not suit the task, or an argument is not allowed.
        Unavailable: If the model has no state vector of fixed size.
    """
    model, task = bind_agent(model, env, conditions)
    system, stream = as_system(model), Stream(task, seed, split_for(env, None))
    random, starts = np.random.default_rng(seed), []
    for batch in stream.pieces(check_int("count", count)):
        steps_seen = random.integers(batch.lengths) + 1
        states = system.state_vectors(batch.inputs, steps_seen)
        starts.append(np.column_stack([states, batch.signal[np.arange(len(batch)), steps_seen]]))
    return np.concatenate(starts)


def _as_series(readings: ArrayLike, channels: int) -> np.ndarray:
    """The argument of `driven` as (time, channels)."""
    given = np.array(readings, np.float64)
    series = np.atleast_2d(given)
    if channels == 1 and len(series) == 1:
        series = series.T
    if series.ndim != 2 or series.shape[1] not in (1, channels) or not series.size:
        raise ValueError(
            f"readings must be a number, one number for each of this model's {channels} sensor(s), "
            f"or a series of shape (time, {channels}) or (time, 1), got shape {given.shape}"
        )
    if not np.isfinite(series).all():
        raise ValueError("readings must be finite")
    return np.broadcast_to(series, (len(series), channels))


def _check_width(states: np.ndarray, width: int, remedy: str) -> None:
    if states.shape[1:] != (width,):
        raise ValueError(f"states must have shape (n, {width}), got {states.shape}; {remedy}")
