import json

import gymnasium as gym
import numpy as np
import pytest
import safetensors.numpy
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

import tempo_models
from helpers import fitted
from tempo_bench import evaluate
from tempo_env import Cost, sample
from tempo_env.sb3 import make_vec_env


class Causal(nn.Module):
    calls = 0

    def __init__(self, n_inputs, n_outputs):
        super().__init__()
        self.linear = nn.Linear(n_inputs, n_outputs)

    def mix(self, x):
        return x.cumsum(dim=1)

    def forward(self, x):
        Causal.calls += 1
        return self.linear(self.mix(x))


class Backwards(Causal):
    def mix(self, x):
        return x + x.flip(1)


class Normalised(Causal):
    def mix(self, x):
        return x - x.mean(dim=1, keepdim=True)


class AcrossTheBatch(Causal):
    def mix(self, x):
        return x.cumsum(dim=0)


class LearnsToPeek(Causal):
    def __init__(self, n_inputs, n_outputs):
        super().__init__(n_inputs, n_outputs)
        self.peek = nn.Parameter(torch.zeros(()))

    def mix(self, x):
        return x + self.peek * x.roll(-1, dims=1)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (Backwards, "before training, it looks ahead"),
        (Normalised, "before training, it looks ahead"),
        (AcrossTheBatch, "depends on the others in the batch"),
        (LearnsToPeek, "after training, it looks ahead"),
    ],
)
def test_a_module_that_cheats_is_refused(module, message):
    model = tempo_models.from_torch(module)
    with pytest.raises(ValueError, match=message):
        model.fit("TempoWall-v0", 200, steps=16)
    with pytest.raises(ValueError, match="not fitted"):
        model.predict([0.5])


def test_scoring_runs_a_module_once_and_loading_needs_its_class(tmp_path):
    model = tempo_models.from_torch(Causal).fit("TempoWall-v0", 64)
    Causal.calls = 0
    scores = evaluate(model, "TempoWall-v0", 50, steps=100)
    assert Causal.calls == 2  # the second checks that it did not look ahead
    model.save(tmp_path / "m")
    with pytest.raises(ValueError, match="your own module Causal"):
        tempo_models.load(tmp_path / "m")
    assert (
        evaluate(tempo_models.load(tmp_path / "m", Causal), "TempoWall-v0", 50, steps=100) == scores
    )


def test_an_agent_gets_observations_only_and_is_scored_as_by_hand():
    seen = []

    class Spy:
        def predict(self, observation, state=None, episode_start=None, deterministic=True):
            seen.append(observation)
            return np.tile([0.5, 0, 1], (len(observation), 1)), None

    scores = evaluate(Spy(), "TempoWall-v0", 30, seed=4)
    batch = sample("TempoWall-v0", 30, seed=4, split="test")
    inside = batch.labels >= 0
    assert np.array_equal(np.hstack(seen)[inside], batch.readings[:, :-1][inside])
    assert scores.mse == pytest.approx(np.mean((batch.readings[:, 1:][inside] - 0.5) ** 2))
    assert scores.step_accuracy == pytest.approx(batch.labels[inside].mean())
    assert scores.final_accuracy == pytest.approx(batch.labels[:, 0].mean())


def test_a_users_sb3_policy_scores_as_it_does_in_the_env():
    policy = PPO("MlpPolicy", make_vec_env("TempoSearch-v0", 2), n_steps=32, seed=0).learn(64)
    scores, envs = (
        evaluate(policy, "TempoSearch-v0", 40),
        make_vec_env("TempoSearch-v0", 1, 0, split="test"),
    )
    observations, paid = envs.reset(), []
    while len(paid) < 40:
        observations, rewards, ended, _ = envs.step(
            policy.predict(observations, deterministic=True)[0]
        )
        paid += rewards[ended].tolist()
    assert scores.final_accuracy == pytest.approx(np.mean(paid))


def test_damaged_foreign_and_newer_files_name_the_cause(tmp_path):
    fitted("lstm").save(path := tmp_path / "m")
    content = path.read_bytes()
    newer = safetensors.numpy.save({}, {"tempo": json.dumps({"format": 99})})
    for bad, message in (
        (content[:-9], "truncated"),
        (content[:-9] + b"123456789", "damaged"),
        (b"\x80\x04pickle", "not a Tempo model"),
        (safetensors.numpy.save({"w": np.zeros(1)}), "not a Tempo model"),
        (newer, "format 99, from a newer Tempo"),
    ):
        path.write_bytes(bad)
        with pytest.raises(ValueError, match=message):
            tempo_models.load(path)


def test_a_policys_normalisation_is_applied():
    envs = VecNormalize(make_vec_env("TempoWall-v0", 2, seed=0))
    policy = PPO("MlpPolicy", envs, n_steps=32, seed=0).learn(64)
    readings = sample("TempoWall-v0", 1, seed=0, split="test").readings.T
    predictions = policy.predict(envs.normalize_obs(readings[:-1]), deterministic=True)[0][:, :1]
    expected = np.mean((predictions - readings[1:]) ** 2)
    assert evaluate(policy, "TempoWall-v0", 1).mse == pytest.approx(expected)


def test_a_model_holds_its_training_controls_unless_told_otherwise():
    model = tempo_models.make("memoryless").fit("TempoSearch-v0", 50, fixed_controls={"speed": 1})
    for given, held in (({}, 1), ({"speed": 0}, 0), ({"speed": 0.5}, 0.5)):
        ours = evaluate(model, "TempoSearch-v0", 20, fixed_controls=given)
        copy = evaluate(
            tempo_models.make("copy"), "TempoSearch-v0", 20, fixed_controls={"speed": held}
        )
        assert ours.copy_mse == copy.mse


def test_what_would_be_ignored_or_misdirected_is_refused(tmp_path):
    class Windowed(Causal):
        def __init__(self, n_inputs, n_outputs, window=4):
            super().__init__(n_inputs, n_outputs)

    with pytest.raises(ValueError, match="window could be for the trainer"):
        tempo_models.from_torch(Windowed, window=8)
    tempo_models.from_torch(Windowed).fit("TempoWall-v0", 1).save(tmp_path / "m")
    with pytest.raises(ValueError, match="weights of a Windowed"):
        tempo_models.load(tmp_path / "m", Causal)
    assert tempo_models.load(tmp_path / "m", Windowed).window is None
    with pytest.raises(ValueError, match="Cost would be ignored"):
        evaluate(tempo_models.make("copy"), Cost(gym.make("TempoWall-v0")))
