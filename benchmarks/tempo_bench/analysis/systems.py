"""A model as a map that `dynamics` can study."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tempo_bench.analysis.activity import Unavailable, exposed, meeting
from tempo_bench.analysis.dynamics import Map
from tempo_env.episodes.stream import sample
from tempo_env.registry import TaskLike
from tempo_models.base.model import Model


def _with_state(model: Model) -> Model:
    if not exposed(model).state_size:
        raise Unavailable(f"{model.name} exposes no state vector of fixed size to follow")
    return model


def driven(model: Model, readings: ArrayLike) -> Map:
    """The network under one constant reading, or under a series that repeats."""
    model, series = _with_state(model), np.ravel(readings)

    def step(states: np.ndarray, t: int) -> np.ndarray:
        return model.transition(states, np.full(len(states), series[t % len(series)]))[0]

    return step


def closed_loop(model: Model) -> Map:
    """The network fed its own predictions. Its state ends with the next input."""
    model = _with_state(model)

    def step(states: np.ndarray, t: int) -> np.ndarray:
        after, predictions = model.transition(states[:, :-1], states[:, -1])
        return np.column_stack([after, predictions.clip(0, 1)])

    return step


def visited_states(
    model: Model, env: TaskLike, count: int = 16, seed: int = 0, **conditions: Any
) -> np.ndarray:
    """States from random moments of real episodes, each followed by its next reading.

    They are starts for `closed_loop`; leave out the last column for `driven`.
    """
    model, task = meeting(_with_state(model), env, conditions)
    batch = sample(task, count, seed=seed)
    moments = np.random.default_rng(seed).integers(batch.lengths) + 1
    states = np.full((count, model.state_size), model.rest, np.float32)
    for t in range(moments.max()):
        going = t < moments
        states[going] = model.transition(states[going], batch.readings[going, t])[0]
    return np.column_stack([states, batch.readings[np.arange(count), moments]])
