"""`predict` and `evaluate`, for every model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from inputs import many_classes
from threadpoolctl import threadpool_limits
from timing import Contender, Row, doing, race
from torch import nn

import tempo_models
from tempo_bench import evaluate
from tempo_env import sample

ENV = "TempoObjects-v0"


def stepping(model: Any, count: int, repeats: int, steps: int = 64) -> Contender:
    readings = sample(ENV, count, seed=0, steps=steps).readings.T[:steps, :, None].copy()
    observations = list(readings[:, 0] if count == 1 else readings)

    def run() -> float:
        for _ in range(repeats):
            state = None
            for observation in observations:
                _, state = model.predict(observation, state)
        return repeats * count * steps

    return run


class TorchCell:
    def __init__(self) -> None:
        self.cell, self.head = nn.LSTMCell(1, 32), nn.Linear(32, 4)

    def predict(self, observation: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        with torch.inference_mode():
            state = self.cell(torch.from_numpy(observation), state)
            return self.head(state[0]).numpy(), state


def rows() -> Iterator[Row]:
    torch.set_num_threads(1)
    with threadpool_limits(1):
        yield from _rows()


def _rows() -> Iterator[Row]:
    for name in tempo_models.names():
        if name == "ideal-active":
            ours = doing(10, evaluate, tempo_models.make(name), "TempoSearch-v0", 10)
            yield race(f"evaluate {name}, TempoSearch-v0", "episodes", ours, rounds=1)
            continue
        model = tempo_models.make(name).fit(ENV, 200, progress=False)
        for count, repeats in ((1, 5), (37, 1)):
            peer = {"nn.LSTMCell, 32 units": stepping(TorchCell(), count, 5)}
            target = 3 if (name, count) == ("lstm", 1) else None
            ours = stepping(model, count, 50 if target else repeats)
            yield race(f"predict {name} × {count}", "steps", ours, peer, target, 5 if target else 1)
        for episodes in (101, 1001):
            ours = doing(episodes, evaluate, model, ENV, episodes)
            yield race(f"evaluate {name} × {episodes:,}", "episodes", ours, rounds=1)
        if name in ("lstm", "transformer"):
            peer = {"nn.LSTMCell, 32 units": stepping(TorchCell(), 1, 1, 2000)}
            ours = stepping(model, 1, 1, 2000)
            yield race(f"predict {name} × 1, 2,000-step laps", "steps", ours, peer, rounds=1)
    large = many_classes()
    for name in ("lstm", "transformer", "ideal"):
        ours = doing(
            21, evaluate, tempo_models.make(name).fit(large, 64, progress=False), large, 21
        )
        yield race(f"evaluate {name}, 20 classes, 2,000-step laps", "episodes", ours, rounds=1)
