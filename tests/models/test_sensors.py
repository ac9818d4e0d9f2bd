"""Every model with several sensors."""

from functools import cache

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

import tempo_models
from helpers import fitted, small
from tempo_bench import evaluate
from tempo_env import get_task, sample

SENSORS = [-20, 0, 20]
TASK = get_task("TempoObjects-v0", sensors=SENSORS, steps=[8, 12, 17])
READINGS = sample(TASK, 3, seed=9, steps=12).inputs
ZOO = tempo_models.names()


@cache
def with_sensors(name):
    return small(name).fit(TASK, 65)


@pytest.mark.parametrize("name", ZOO)
def test_stepping_equals_the_whole_sequence_and_so_does_a_saved_model(name, tmp_path):
    model, state, actions = with_sensors(name), None, []
    for observations in READINGS.swapaxes(0, 1):
        action, state = model.predict(observations, state)
        actions.append(action)
    whole = model.run(READINGS)
    assert whole.shape == (3, 12, 3 + 3)
    np.testing.assert_allclose(np.stack(actions, axis=1), whole, atol=1e-4)
    model.save(tmp_path / "m")
    assert np.array_equal(tempo_models.load(tmp_path / "m").run(READINGS), whole)
    for values, rows, columns in model.weights().values():
        assert values.shape == (len(rows), len(columns))


@pytest.mark.parametrize("name", [name for name in ZOO if not name.startswith("ideal")])
def test_every_channel_is_seen_and_fed_back(name):
    model = with_sensors(name)
    generated = model.generate(READINGS, 3)
    whole = np.hstack([READINGS, generated[:, :-1].clip(0, 1)])
    np.testing.assert_allclose(model.run(whole)[:, -3:, :3], generated, atol=1e-4)
    for channel in range(3) if model.learns else ():
        changed = READINGS.copy()
        changed[..., channel] = 1.2 - changed[..., channel]
        others = np.arange(6) != channel
        assert not np.array_equal(model.run(changed)[..., others], model.run(READINGS)[..., others])


@pytest.mark.parametrize("name", [name for name in ZOO if small(name).learns])
def test_another_number_of_sensors_is_refused(name):
    with pytest.raises(ValueError, match=r"fitted with 3 sensor.*the task has 1"):
        evaluate(with_sensors(name), "TempoObjects-v0")
    with pytest.raises(ValueError, match=r"fitted with 1 sensor.*the task has 3"):
        evaluate(fitted(name), TASK)
    with pytest.raises(ValueError, match="3 sensor"):
        with_sensors(name).predict([0.5])
    with pytest.raises(ValueError, match="3 sensor"):
        with_sensors(name).run(READINGS[..., 0])


@pytest.mark.parametrize("name", ["lstm", "esn", "resonator", "memoryless", "nearest-neighbour"])
def test_it_learns_to_predict_each_channel(name):
    still = {"steps": 16, "sensor_noise": 0.01, "translation_noise": 0}
    model = tempo_models.make(name).fit(TASK, 8000, **still)
    batch = sample(TASK, 200, seed=1, split="test", **still)
    errors = (model.run(batch.inputs)[..., :3] - batch.targets) ** 2
    copying = (batch.inputs - batch.targets) ** 2
    assert (errors.mean(axis=(0, 1)) < 0.3 * copying.mean(axis=(0, 1))).all()
    scores = evaluate(model, TASK, 200, seed=1, **still)
    assert (scores.mse, scores.copy_mse) == pytest.approx((errors.mean(), copying.mean()), rel=1e-4)
    assert scores.final_accuracy > 0.95


def test_one_listed_straight_sensor_trains_the_same_model():
    listed = small("lstm").fit("TempoObjects-v0", 65, steps=[8, 12, 17], sensors=[0])
    assert np.array_equal(listed.run(READINGS[..., 1:2]), fitted("lstm").run(READINGS[..., 1]))


def test_a_module_is_built_for_the_sensors_and_plays_an_active_env():
    class Sums(nn.Linear):
        def __init__(self, n_inputs, n_outputs):
            super().__init__(n_inputs, n_outputs)

        def forward(self, inputs):
            return super().forward(torch.cumsum(inputs, dim=1))

    env = gym.make("TempoSearch-v0", sensors=SENSORS, fixed_controls={"speed": 0.5})
    model = tempo_models.from_torch(Sums).fit(env, 64)
    assert model.module.weight.shape == (3 + 2, 3)
    action, _ = model.predict(env.reset(seed=0)[0])
    assert action.shape == env.action_space.shape and action[-2:].tolist() == [0.5, 0]
