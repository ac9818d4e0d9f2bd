"""The whole of `fit`, against plain loops on ready-made batches. Everything gets one thread."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from inputs import many_classes
from reservoirpy.nodes import Reservoir, Ridge
from threadpoolctl import threadpool_limits
from timing import Contender, Row, doing, race
from torch import nn

import tempo_models
from tempo_env import sample
from tempo_env.registry import TaskLike

ENV = "TempoObjects-v0"
TARGETS = {"elman": (8, 4, 2.5), "leaky": (8, 4, 2.5), "lstm": (3, 3, 2)}  # at 8, 32 and 64 units


def fitting(name: str, presentations: int, env: TaskLike = ENV, **settings: Any) -> Contender:
    return doing(
        presentations, tempo_models.make(name, **settings).fit, env, presentations, progress=False
    )


def torch_loop(
    kind: type[nn.RNNBase], units: int, env: TaskLike = ENV, batches: int = 20
) -> Contender:
    """Adam, clipping and a masked loss, on batches of 64 that are each padded to their longest."""
    data, prepared = sample(env, 64 * batches, seed=0), []
    for first in range(0, len(data), 64):
        batch = data[first : first + 64]
        inside = torch.tensor(batch.labels >= 0)
        parts = batch.readings[:, :-1, None], np.diff(batch.readings), batch.labels
        prepared.append((*map(torch.tensor, parts), inside / inside.sum()))
    layer, head = kind(1, units, batch_first=True), nn.Linear(units, 2 + data.labels.max())
    parameters = [*layer.parameters(), *head.parameters()]
    optimiser = torch.optim.Adam(parameters, 0.001, fused=True)

    def run() -> float:
        for inputs, changes, labels, shares in prepared:
            outputs = head(layer(inputs)[0])
            loss = ((outputs[..., 0] - changes) ** 2 * shares).sum()
            loss += nn.functional.cross_entropy(outputs[..., 1:].mT, labels, ignore_index=-1)
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(parameters, 1)
            optimiser.step()
        return len(data)

    return run


def papers_rule_in_torch() -> Contender:
    batch, layers = sample(ENV, 20, seed=0), nn.ModuleList([nn.Linear(4, 3), nn.Linear(3, 4)])
    optimiser, readings = torch.optim.SGD(layers.parameters(), 0.005), torch.tensor(batch.readings)
    wanted = torch.cat([readings[:, 1:, None], torch.eye(3)[batch.labels]], dim=2)

    def run() -> float:
        for i, length in enumerate(batch.lengths):
            hidden = torch.full([3], 0.5)
            for t in range(length):
                hidden = layers[0](torch.cat([readings[i, t, None], hidden.detach()])).sigmoid()
                optimiser.zero_grad()
                ((layers[1](hidden).sigmoid() - wanted[i, t]) ** 2 / 2).sum().backward()
                optimiser.step()
        return batch.lengths.sum() / 72  # in laps of the mean length

    return run


def reservoirpy(units: int) -> Contender:
    batch = sample(ENV, 300, seed=0)
    wanted = np.dstack([np.diff(batch.readings), np.eye(3)[batch.labels]])
    inputs, targets = (
        [array[i, :n] for i, n in enumerate(batch.lengths)]
        for array in (batch.readings[..., None], wanted)
    )
    return doing(
        300, lambda: (Reservoir(units, sr=0.95, lr=0.3) >> Ridge(1e-6)).fit(inputs, targets)
    )


def rows() -> Iterator[Row]:
    torch.set_num_threads(1)
    with threadpool_limits(1):
        yield from _rows()


def _rows() -> Iterator[Row]:
    loop = {"the rule as a torch loop": papers_rule_in_torch()}
    for budget in (100_000, 1_000_000):
        yield race(
            f"fit elman-paper, {budget:,} laps",
            "laps",
            fitting("elman-paper", budget),
            loop,
            2000,
            1,
        )
    together = doing(
        16 * 30_000,
        tempo_models.make("elman-paper").fit_seeds,
        ENV,
        range(16),
        30_000,
        progress=False,
    )
    yield race(
        "fit_seeds elman-paper × 16",
        "laps",
        together,
        {"one at a time": fitting("elman-paper", 100_000)},
        3,
    )
    for name, targets in TARGETS.items():
        kind = nn.LSTM if name == "lstm" else nn.RNN
        for units, target in zip((5, 8, 32, 64, 200), (None, *targets, None), strict=True):
            ours = fitting(name, 20_000 if units < 200 else 2000, hidden_size=units)
            peer = {
                f"nn.{kind.__name__}": torch_loop(kind, units, batches=20 if units < 200 else 4)
            }
            yield race(f"fit {name}, {units} units", "laps", ours, peer, target, 2)
    large = many_classes()
    peer = {"nn.LSTM": torch_loop(nn.LSTM, 32, large, 2)}
    yield race(
        "fit lstm, 20 classes, 2,000-step laps", "laps", fitting("lstm", 1001, large), peer, None, 1
    )
    for units in (100, 300):
        ours, peer = fitting("esn", 30_000, hidden_size=units), {"ReservoirPy": reservoirpy(units)}
        yield race(f"fit esn, {units} units", "laps", ours, peer, 10, 2)
    for name, kind, budget in (
        ("lstm-paper", nn.LSTM, 20_000), ("rnnpb", nn.RNN, 20_000), ("gru", nn.GRU, 5000),
        ("transformer", None, 5000), ("memoryless", None, 100_000), ("resonator", None, 2000),
        ("nearest-neighbour", None, 2000), ("recurrent-ppo", None, 300),
    ):  # fmt: skip
        peers = {f"nn.{kind.__name__}": torch_loop(kind, 32)} if kind else {}
        yield race(f"fit {name}", "laps", fitting(name, budget), peers, None, 1)
