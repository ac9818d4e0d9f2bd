"""The trainer treats all models alike, and every setting that it accepts takes effect."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

import tempo_models
from helpers import fitted, small
from tempo_env import Stream, sample
from tempo_models.training import through_time

READINGS = sample("TempoWall-v0", 3, seed=9, steps=12).readings


class Summing(nn.Module):
    grid = [{"learning_rate": 0.1}, {"gain": 2}]
    shapes = []

    def __init__(self, n_inputs, n_outputs, gain=1):
        super().__init__()
        self.gain, self.head = gain, nn.Linear(n_inputs, n_outputs)

    def forward(self, x):
        if torch.is_grad_enabled():
            self.shapes.append(x.shape[:2])
        return self.head(self.gain * x.cumsum(dim=1))


def test_a_module_learns_from_whole_episodes():
    Summing.shapes.clear()
    tempo_models.from_torch(Summing).fit("TempoWall-v0", 128, steps=700)
    assert {steps for _, steps in Summing.shapes} == {700}
    assert sum(episodes for episodes, _ in Summing.shapes) == 128


def test_a_window_is_refused_where_the_state_would_not_cross_it():
    with pytest.raises(ValueError, match="cannot carry its state across a cut"):
        tempo_models.from_torch(Summing, window=8).fit("TempoWall-v0", 10, steps=12)


@pytest.mark.parametrize("name", ["lstm", "gru", "transformer"])
def test_the_state_crosses_a_window(name, monkeypatch):
    outputs = []

    def note(window_outputs, *arguments):
        outputs.append(window_outputs)
        return np.zeros_like(window_outputs)  # so that the weights stay as they are

    monkeypatch.setattr(through_time, "loss_gradient", note)
    for window in (4, None):
        small(name, window=window).fit("TempoWall-v0", 3, steps=12)
    np.testing.assert_allclose(np.concatenate(outputs[:3], axis=1), outputs[3], atol=1e-6)


@pytest.mark.parametrize(("name", "window"), [("lstm", None), ("lstm", 7), ("transformer", None)])
def test_groups_of_like_length_give_the_batchs_gradient(name, window, monkeypatch):
    def actions():
        model = small(name, window=window, learning_rate=0.003)
        return model.fit("TempoWall-v0", 200, steps=[5, 12, 40]).run(READINGS)

    whole = actions()
    monkeypatch.setattr(type(small(name)), "steps_at_once", 100)
    np.testing.assert_allclose(actions(), whole, atol=1e-4)


def test_the_number_of_updates_does_not_depend_on_how_episodes_hold_the_budget():
    for per_episode in (1, 16):
        Summing.shapes.clear()
        model = tempo_models.from_torch(Summing)
        model.fit("TempoWall-v0", 640, steps=8, presentations_per_episode=per_episode)
        assert len(Summing.shapes) == 10


@pytest.mark.parametrize("name", ["lstm", "esn", "elman-paper", "memoryless"])
def test_steps_at_which_no_answer_is_due_teach_no_label(name, monkeypatch):
    take = Stream.take

    def every_other_label(stream, episodes):
        batch = take(stream, episodes)
        is_due = np.arange(batch.labels.shape[1]) % 2 == 1
        return replace(batch, labels=np.where(is_due, batch.labels, -1))

    monkeypatch.setattr(Stream, "take", every_other_label)
    model = tempo_models.make(name).fit("TempoWall-v0", 4000, steps=16)
    batch = sample("TempoWall-v0", 200, seed=1, steps=16)
    scores = model.run(batch.inputs)[..., 1:].reshape(-1, 2)
    assert scores.sum(axis=1).mean() == pytest.approx(1, abs=0.05)
    assert scores.mean(axis=0) == pytest.approx(0.5, abs=0.1)


def test_a_modules_own_grid_is_the_agents():
    assert tempo_models.from_torch(Summing).grid == Summing.grid


def test_a_modules_argument_cannot_change_after_fitting():
    model = tempo_models.from_torch(Summing, gain=2).fit("TempoWall-v0", 10)
    with pytest.raises(AttributeError, match="gain cannot be changed"):
        model.gain = 3


@pytest.mark.parametrize(
    "normalise", [nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm]
)
def test_spectral_norm_is_not_a_look_ahead(normalise):
    class Normalised(nn.Module):
        def __init__(self, n_inputs, n_outputs):
            super().__init__()
            layers = nn.Linear(n_inputs, 32), normalise(nn.Linear(32, 32)), nn.Linear(32, n_outputs)
            self.layers = nn.Sequential(*layers)

        def forward(self, x):
            return self.layers(x.cumsum(dim=1))

    assert tempo_models.from_torch(Normalised).fit("TempoWall-v0", 640, steps=12).history


def test_ppo_is_paid_the_reward_of_its_env():
    def actions(**reward):
        env = gym.make("TempoWall-v0", steps=12, **reward)
        return small("recurrent-ppo").fit(env, 30).run(READINGS)

    assert np.array_equal(actions(), actions(reward="joint"))
    assert not np.array_equal(actions(), actions(reward="category"))
    with pytest.raises(ValueError, match="reward=None"):
        actions(reward=None)


@pytest.mark.parametrize("name", ["sums", "readout", "own"])
def test_a_parameter_of_the_wrong_shape_does_not_reach_the_kernel(name):
    module = fitted("leaky").module
    setattr(module, name, nn.Parameter(getattr(module, name).detach()[..., :-1].clone()))
    with pytest.raises(ValueError, match=f"{name} must have shape"):
        module(torch.zeros(1, 3, 1))
