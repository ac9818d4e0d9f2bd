"""The one place that asks where a task's episodes come from."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from tempo_env.dynamics.step import PASSIVE, STEERED, STEERED_SENSORS, Dynamics
from tempo_env.dynamics.world import is_passive, pack
from tempo_env.episodes.batch import Batch
from tempo_env.episodes.recorded import REPLAYED, pack_series
from tempo_env.recordings.task import RecordedTask
from tempo_env.tasks.base import BaseTask
from tempo_env.tasks.task import Task


class EpisodeSource(Protocol):
    """An endless sequence of episodes. Trainers and scorers see one through a `Stream`."""

    def take(self, episodes: int) -> Batch:
        """The next `episodes` episodes."""

    def skip(self, episodes: int) -> None:
        """Pass over the next `episodes` episodes."""

    def lengths(self, episodes: int) -> np.ndarray:
        """The steps that each of the next `episodes` episodes will have, without taking them."""


class Packed(NamedTuple):
    """A task as the kernels take it: its arrays, and the functions that step through them."""

    world: Any
    dynamics: Dynamics


def pack_task(task: BaseTask) -> Packed:
    """Pack a task for the envs, the sampler and the camera."""
    if isinstance(task, RecordedTask):
        return Packed(pack_series(task), REPLAYED)
    assert isinstance(task, Task)
    steered = STEERED_SENSORS if task.has_channel_axis else STEERED
    return Packed(pack(task), PASSIVE if is_passive(task) else steered)
