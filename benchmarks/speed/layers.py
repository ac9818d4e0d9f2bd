"""The whole of `fit` beside JAX and the layers' torch packages, all on one core.

The peers get the same network, and the same episodes ready-made, in batches of one length each.
"""

import math
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mambapy import mamba
from minGRU_pytorch import minGRU
from threadpoolctl import threadpool_limits
from timing import Contender, Row, doing, race
from torch import Tensor, nn

import tempo_models
from tempo_env import get_task, sample
from tempo_models.training.examples import Examples

# As long as the usual laps on average. JAX compiles once for each length, so there are only four.
TASK = get_task("TempoObjects-v0", steps=[16, 56, 88, 128])
BATCH = 64
JAX_PYTHON = os.environ.get("JAX_PYTHON", ".venv-jax/bin/python")


def buckets(model: Any, episodes: int) -> list[list[Examples]]:
    """Whole batches of the episodes of each length."""
    data, found = sample(TASK, episodes, seed=0), []
    for length in np.unique(data.lengths):
        rows = np.flatnonzero(data.lengths == length)
        batches = rows[: len(rows) - len(rows) % BATCH].reshape(-1, BATCH)
        found.append([Examples.of(data[batch], model.scaling) for batch in batches])
    return found


def laps_in(batches: list[Examples]) -> float:
    """Their steps, in laps of the mean length."""
    return sum(int(batch.lengths.sum()) for batch in batches) / np.mean(TASK.laps)


@contextmanager
def in_jax(model: Any, data: list[list[Examples]]) -> Iterator[Contender]:
    weights = model._tensors()
    if model.name == "lstm":
        weights = {name: matrix.values for name, matrix in model.weights().items()}
        weights["readout.weight"] = weights.pop("readout")
        weights["readout.bias"] = weights.pop("readout_bias")[:, 0]
    arrays = [
        np.stack([batch[part].transpose(0, 1) for batch in bucket])
        for bucket in data
        for part in range(3)
    ]
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "weights.npz"), Path(folder, "episodes.npz")
        np.savez(files[0], **weights)
        np.savez(files[1], *arrays)
        command = [JAX_PYTHON, Path(__file__).with_name("jax_peer.py"), model.name, *files]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as peer:
            ours = tempo_models.loss(model.module(data[0][0].inputs), data[0][0]).item()
            assert math.isclose(float(peer.stdout.readline()), ours, rel_tol=1e-3), (
                "another network"
            )

            def run() -> float:
                print(file=peer.stdin, flush=True)
                assert peer.stdout.readline() == "done\n"
                return sum(map(laps_in, data))

            yield run


class MinGRULayer(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(size, size, 4, padding=3, groups=size)
        self.recurrence = nn.Sequential(nn.RMSNorm(size), minGRU(size, 2))
        self.mlp = nn.Sequential(
            nn.RMSNorm(size), nn.Linear(size, 4 * size), nn.GELU(), nn.Linear(4 * size, size)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.convolution(x.mT)[..., :-3].mT
        x = x + self.recurrence(x)
        return x + self.mlp(x)


def in_torch(model: Any, data: list[list[Examples]]) -> dict[str, Contender]:
    size, batches = model.hidden_size, [bucket[0] for bucket in data]
    if model.name == "mamba":
        package, layers = "mambapy", [mamba.Mamba(mamba.MambaConfig(size, model.layers))]
    elif model.name == "mingru":
        package, layers = "minGRU-pytorch", [MinGRULayer(size) for _ in range(model.layers)]
    else:
        return {}
    network = nn.Sequential(nn.Linear(1, size), *layers, nn.RMSNorm(size), nn.Linear(size, 4))
    optimiser = torch.optim.Adam(network.parameters(), 0.001, fused=True)

    def run() -> float:
        for batch in batches:
            optimiser.zero_grad()
            tempo_models.loss(network(batch.inputs), batch).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimiser.step()
        return laps_in(batches)

    return {package: run}


def row(name: str, size: str, target: float, budget: int, **settings: int) -> Row:
    model = tempo_models.make(name, **settings).fit(TASK, BATCH, progress=False)
    data = buckets(model, budget // 8)
    ours = doing(budget, tempo_models.make(name, **settings).fit, TASK, budget, progress=False)
    with in_jax(model, data) as jax:
        return race(
            f"fit {name}, {size}", "laps", ours, {"JAX": jax} | in_torch(model, data), target
        )


def rows() -> Iterator[Row]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})  # the JAX process inherits this
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for name in ("gru", "lstm"):
            for units, target, budget in ((8, 2, 100_000), (32, 2, 30_000), (64, 1.5, 10_000)):
                yield row(name, f"{units} units, beside JAX", target, budget, hidden_size=units)
        for name in ("mingru", "lru", "mamba", "deltanet"):
            for parameters, budget in ((2000, 20_000), (16_000, 6000)):
                yield row(name, f"{parameters:,} parameters", 2, budget, parameters=parameters)
    os.sched_setaffinity(0, cores)
