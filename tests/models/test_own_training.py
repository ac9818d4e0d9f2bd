"""Sizes, optimisers, callbacks, and a loop of one's own."""

import subprocess
import sys
from functools import partial
from itertools import islice

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

import tempo_models
from helpers import ROOT, small
from tempo_bench import evaluate
from tempo_env import sample

WALL = "TempoWall-v0"
READINGS = sample(WALL, 3, seed=9, steps=12).readings
SIZED = [name for name in tempo_models.names() if "parameters" in small(name).settings]
SIZED.remove("elman-paper")  # it compiles anew for each width, so it has a shorter test


class Heads(nn.Module):
    def __init__(self, n_inputs, n_outputs, width=4, gain=1):
        super().__init__()
        assert width % 4 == 0
        self.gain = gain
        self.layers = nn.Sequential(nn.Linear(n_inputs, width), nn.Linear(width, n_outputs))

    def forward(self, inputs):
        return self.layers(self.gain * inputs.cumsum(dim=1))


@pytest.mark.parametrize("name", SIZED)
def test_parameters_picks_the_nearest_width(name, tmp_path):
    def fitted(**settings):
        quick = {"n_envs": 2, "n_steps": 4, "n_epochs": 1} if name == "recurrent-ppo" else {}
        return tempo_models.make(name, **settings | quick).fit(WALL, 1, steps=4)

    model = fitted(parameters=1500)
    setting, step = model.width_name, 2 if name in ("transformer", "deltanet") else 1
    for other in (model.settings[setting] - step, model.settings[setting] + step):
        assert abs(fitted(**{setting: other}).n_parameters - 1500) >= abs(model.n_parameters - 1500)
    model.save(tmp_path / "m")
    assert tempo_models.load(tmp_path / "m").n_parameters == model.n_parameters
    assert not any(setting in candidate for candidate in model.grid)
    with pytest.raises(ValueError, match="only one of the two"):
        tempo_models.make(name, parameters=1500, **{setting: 8})


def test_parameters_sizes_the_papers_network():
    model = tempo_models.make("elman-paper", parameters=18).fit(WALL, 1, steps=4)
    assert (model.hidden_size, model.n_parameters) == (2, 17)


def test_parameters_sets_the_argument_that_a_user_names(tmp_path):
    model = tempo_models.from_torch(Heads, parameters=100, width_argument="width").fit(WALL, 1)
    assert model.n_parameters == 20 * 2 + 21 * 3  # 16 units give 83, and 24 give 123
    model.save(tmp_path / "m")
    assert tempo_models.load(tmp_path / "m", Heads).n_parameters == 103
    with pytest.raises(ValueError, match="with width_argument"):
        tempo_models.from_torch(Heads, parameters=100)
    with pytest.raises(ValueError, match="no width gives"):
        tempo_models.from_torch(Heads, parameters=100, width_argument="gain").fit(WALL, 1)


@pytest.mark.parametrize("name", ["Adam", "AdamW"])
def test_the_fused_optimisers_equal_torchs(name):
    def actions(optimizer):
        model = small("lru", optimizer=optimizer, weight_decay=0.5, schedule="cosine")
        return model.fit(WALL, 640, steps=12).run(READINGS)

    stock = partial(getattr(torch.optim, name), betas=(0.9, 0.99))
    np.testing.assert_allclose(actions(name), actions(stock), atol=1e-4)


OPTIMISERS = [name for name in dir(torch.optim) if name[0].isupper() and name != "Optimizer"]


@pytest.mark.parametrize("name", OPTIMISERS)
def test_every_optimiser_of_torch_descends(name, tmp_path):
    figures = []
    rate = {"Adadelta": 5.0, "SGD": 0.3, "ASGD": 0.3, "LBFGS": 0.3, "RAdam": 0.1}.get(name, 0.02)
    model = small("gru", optimizer=name, learning_rate=rate, batch_size=16)
    model.fit(WALL, 32 if name == "LBFGS" else 1600, callback=figures.append, steps=8, phase=0)
    losses = [point["loss"] for point in figures if "loss" in point]
    assert np.mean(losses[-3:]) < 0.8 * (1 + np.log(2))  # the loss of outputs that are 0


def test_an_optimiser_function_is_used_saved_and_never_silently_overruled(tmp_path):
    def frozen(parameters):
        return torch.optim.SGD(parameters, lr=0.0)

    short, long = (small("lstm", optimizer=frozen).fit(WALL, n, steps=12) for n in (300, 600))
    assert np.array_equal(short.run(READINGS), long.run(READINGS))
    short.save(tmp_path / "m")
    with pytest.raises(ValueError, match="does not hold its optimiser function frozen"):
        tempo_models.load(tmp_path / "m").fit(WALL, 1)
    with pytest.raises(ValueError, match="weight_decay would be ignored"):
        small("lstm", optimizer=frozen, weight_decay=0.1).fit(WALL, 1)
    with pytest.raises(ValueError, match="must be one of"):
        small("lstm", optimizer="adam")


def test_the_callback_gets_each_updates_loss_and_each_validation():
    figures = []
    model = small("lstm", schedule="constant").fit(WALL, 6400, callback=figures.append, steps=8)
    assert [point for point in figures if "mse" in point] == model.history
    updates = [point for point in figures if "loss" in point]
    assert [point["presentations"] for point in updates] == list(range(64, 6401, 64))
    assert {point["learning_rate"] for point in updates[3:]} == {0.02}


def test_a_loop_of_ones_own_has_the_trainers_episodes_and_loss(tmp_path):
    figures = []
    model = tempo_models.from_torch(Heads, optimizer="SGD", learning_rate=1e-9, batch_size=256)
    model.fit(WALL, 256, callback=figures.append, steps=[5, 9])
    data = tempo_models.dataset(WALL, batch_size=256, steps=[5, 9])
    batch = next(iter(data))
    loss = tempo_models.loss(model.module(batch.inputs), batch)
    assert loss.item() == pytest.approx(figures[0]["loss"], rel=1e-5)

    inside, outputs = batch.labels >= 0, model.module(batch.inputs)
    by_hand = (outputs[..., 0] - batch.changes[..., 0])[inside].square().mean()
    by_hand += nn.functional.cross_entropy(outputs[inside][:, 1:], batch.labels[inside])
    assert loss.item() == pytest.approx(by_hand.item(), rel=1e-5)

    data.agent(model.module).save(tmp_path / "m")
    adopted = tempo_models.load(tmp_path / "m", Heads)
    assert evaluate(adopted, WALL, 20).mse == pytest.approx(evaluate(model, WALL, 20).mse)
    with pytest.raises(ValueError, match="arguments that Heads was built with"):
        data.agent(Heads(1, 3, width=8))


def test_workers_and_later_passes_never_repeat_an_episode():
    data, seen = tempo_models.dataset(WALL, batch_size=8, steps=8), []
    for workers in (0, 2, 2):
        for batch in islice(DataLoader(data, batch_size=None, num_workers=workers), 4):
            seen += [episode.numpy().tobytes() for episode in batch.inputs]
    assert len(set(seen)) == 3 * 4 * 8


def test_the_example_loop_learns():
    command = [sys.executable, ROOT / "examples/own_loop.py"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert float(printed.split()[-1]) > 0.95
