"""The episodes and laps that the tools show a model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tempo_bench.analysis.access import as_model
from tempo_env.episodes.batch import Batch
from tempo_env.episodes.stream import Stream
from tempo_env.registry import TaskLike, get_task, split_for
from tempo_env.tasks.base import BaseTask
from tempo_env.util.checks import check_int
from tempo_models.base.binding import Binding, bind


def bind_agent(agent: Any, env: TaskLike, conditions: dict[str, Any]) -> Binding:
    """The model and the task, once they are known to suit each other."""
    return bind(as_model(agent), env, **conditions)


def scored_split(env: TaskLike) -> str:
    """The split that `evaluate` would use: the env's own if it has one, or else "test"."""
    return split_for(env, None, usual="test")


def episode_count(task: BaseTask, split: str, wanted: int) -> int:
    """How many episodes to take, so that no recording is taken twice."""
    wanted = check_int("episodes", wanted)
    return min(wanted, task.for_split(split).n_episodes or wanted)


def batches(task: BaseTask, split: str, episodes: int, seed: int) -> Iterator[Batch]:
    """A split's first episodes in order. A very long one gets a batch with few others."""
    return Stream(task, seed, split).pieces(episode_count(task, split, episodes))


def typical_laps(task: BaseTask, split: str = "train") -> list[np.ndarray]:
    """A (time, channels) lap for each label, with nothing left to chance."""
    whole_laps = task.conditions.typical().as_json() | {"budget": None}
    typical = task.with_conditions(**whole_laps)
    streams = (Stream(typical, 0, split, {"label": label}) for label in range(task.n_categories))
    return [stream.take(1).inputs[0] for stream in streams]


def laps_of(env: TaskLike, **conditions: Any) -> list[np.ndarray]:
    """One lap of readings for each label: without noise, from the start, at the middle speed.

    Args:
        env: An env id, an env or a `Task`. Recordings come from its own split, usually "train".
        **conditions: As in `gym.make`. A range is held at its middle.

    Returns:
        A (time,) array for each label, or with `sensors` a (time, channels) array.

    Raises:
        ValueError: If a condition is not allowed, or the split has no series of some label.
    """
    task = get_task(env, **conditions)
    laps = typical_laps(task, split_for(env, None))
    return laps if task.has_channel_axis else [lap[:, 0] for lap in laps]
