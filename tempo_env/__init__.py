"""Tempo's world. Importing this package registers its Gymnasium environments."""

from typing import TYPE_CHECKING

from tempo_env.lazy import lazy_names
from tempo_env.registry import env_ids, get_task, register
from tempo_env.shapes import Object, Wall
from tempo_env.task import Task
from tempo_env.tasks import BUILT_IN

if TYPE_CHECKING:
    from tempo_env.costs import Cost, VectorCost
    from tempo_env.recordings.loading import load_recordings
    from tempo_env.sampling import Batch, Stream, sample
    from tempo_env.task_file import load_task
    from tempo_env.wrappers import (
        CategoryReward,
        PredictionReward,
        VectorCategoryReward,
        VectorPredictionReward,
    )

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
    dict.fromkeys(["Batch", "Stream", "sample"], "sampling")
    | dict.fromkeys(["Cost", "VectorCost"], "costs")
    | {"load_recordings": "recordings.loading", "load_task": "task_file"}
    | dict.fromkeys([name for name in __all__ if name.endswith("Reward")], "wrappers"),
)

for _env_id, _task in BUILT_IN.items():
    register(_env_id, _task)
