"""Tempo's world. Importing this package registers its Gymnasium environments."""

from typing import TYPE_CHECKING

from tempo_env.geometry.shapes import Object, Wall
from tempo_env.registry import env_ids, get_task, register
from tempo_env.tasks import BUILT_IN
from tempo_env.tasks.task import Task
from tempo_env.util.lazy import lazy_names

if TYPE_CHECKING:
    from tempo_env.envs.costs import Cost, VectorCost
    from tempo_env.envs.wrappers import (
        CategoryReward,
        PredictionReward,
        VectorCategoryReward,
        VectorPredictionReward,
    )
    from tempo_env.episodes.batch import Batch
    from tempo_env.episodes.stream import Stream, sample
    from tempo_env.recordings.loading import load_recordings
    from tempo_env.tasks.task_file import load_task

__all__ = [
    "Batch",
    "CategoryReward",
    "Cost",
    "Object",
    "PredictionReward",
    "Stream",
    "Task",
    "VectorCategoryReward",
    "VectorCost",
    "VectorPredictionReward",
    "Wall",
    "env_ids",
    "get_task",
    "load_recordings",
    "load_task",
    "register",
    "sample",
]

__getattr__ = lazy_names(
    __name__,
    dict.fromkeys(["Stream", "sample"], "episodes.stream")
    | {"Batch": "episodes.batch"}
    | dict.fromkeys(["Cost", "VectorCost"], "envs.costs")
    | {"load_recordings": "recordings.loading", "load_task": "tasks.task_file"}
    | dict.fromkeys([name for name in __all__ if name.endswith("Reward")], "envs.wrappers"),
)

for _env_id, _task in BUILT_IN.items():
    register(_env_id, _task)
