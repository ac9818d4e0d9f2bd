"""A model as a map that `dynamics` can study."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tempo_bench.analysis.activity import Unavailable, bind, exposed
from tempo_bench.analysis.dynamics import Map
from tempo_env.episodes.stream import sample
from tempo_env.registry import TaskLike
from tempo_models.base.abilities import DynamicalSystem
from tempo_models.base.model import Model


def has_state_vector(model: Any) -> bool:
    """Whether the tools of this file can study a model."""
    return isinstance(model, DynamicalSystem) and model.state_size > 0


def _with_state(model: Model) -> Any:
    if not has_state_vector(exposed(model)):
        raise Unavailable(f"{model.name} exposes no state vector of fixed size to follow")
    return model


def driven(model: Model, readings: ArrayLike) -> Map:
    """The network under one constant reading, or under a series that repeats."""
    system, series = _with_state(model), np.ravel(readings)

    def step(states: np.ndarray, t: int) -> np.ndarray:
        return system.transition(states, np.full(len(states), series[t % len(series)]))[0]

    return step


def closed_loop(model: Model) -> Map:
    """The network fed its own predictions. Its state ends with the next input."""
    system = _with_state(model)

    def step(states: np.ndarray, t: int) -> np.ndarray:
        after, predictions = system.transition(states[:, :-1], states[:, -1])
        return np.column_stack([after, predictions.clip(0, 1)])

    return step


def visited_states(
    model: Model, env: TaskLike, count: int = 16, seed: int = 0, **conditions: Any
) -> np.ndarray:
    """States from random moments of real episodes, each followed by its next reading.

    They are starts for `closed_loop`; leave out the last column for `driven`.
    """
    model, task = bind(_with_state(model), env, conditions)
    batch = sample(task, count, seed=seed)
    moments = np.random.default_rng(seed).integers(batch.lengths) + 1
    states = _with_state(model).state_vectors(batch.inputs, moments)
    return np.column_stack([states, batch.signal[np.arange(count), moments]])
