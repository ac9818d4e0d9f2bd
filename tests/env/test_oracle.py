"""Whole episodes of the compiled step against the plain one in `oracle.py`."""

import gymnasium as gym
import numpy as np
import pytest

import tempo_env
from helpers import waves
from oracle import CONTROLS, Oracle, RecordingsOracle, splitmix64
from tempo_env import Object, Task, Wall
from tempo_env.envs.single import TempoEnv
from tempo_env.tasks import BUILT_IN

SENSORS = [-83, -21.5, 0, 0, 37, 90]
VARIED = {
    "steps": [7, 16, 23],
    "phase": [0, 1],
    "scale": [0.5, 1.2],
    "distance": [1, 3],
    "sensor_noise": 0.3,
    "translation_noise": 0.6,
    "presentations": 3,
}
CONDITIONS = {
    "defaults": {},
    "varied": VARIED,
    "sensors": {"sensors": SENSORS, "steps": 16, "distance": [1.2, 2.5]},
    "fixed controls": VARIED | {"fixed_controls": {"speed": -0.7, "angle": 0.4, "distance": -0.3}},
    "everything": VARIED | {"sensors": SENSORS, "controls": True, "budget": 9},
}

HOOK = Wall([(1, 0.2), (2, 0), (2, 2.4), (6, 2.1), (6, 1.7), (3, 1.8), (4, 0.3), (8, 0.6)])
HORSESHOE = Object([(2, 1), (-1, 1.2), (-1.1, -1), (2, -1.3), (2, -0.9), (-0.4, -0.5), (0, 0.6)])


def assert_same_episodes(env, oracle, seed, episodes=3):
    """Random actions go beyond the box, and seldom answer, so that episodes end both ways."""
    generator = np.random.default_rng(seed)
    for episode in range(episodes):
        observation, _ = env.reset(seed=None if episode else seed)
        np.testing.assert_allclose(observation, oracle.reset(), atol=1e-6)
        terminated = False
        while not terminated:
            action = generator.uniform(-1.2, 1.2, env.action_space.shape).astype(np.float32)
            if "answer" in oracle.conditions.controls:
                action[-1] -= 0.62
            observation, reward, terminated, _, info = env.step(action)
            expected, expected_reward, expected_end, answers = oracle.step(action)
            assert terminated == expected_end
            assert (info["label"], info["last"]) == (answers["label"], answers["last"])
            np.testing.assert_allclose(
                np.hstack([observation, info["target"], reward]),
                np.hstack([expected, answers["target"], expected_reward]),
                atol=1e-6,
            )


def assert_same_sample(batch, oracle):
    """`sample` plays under the fixed controls."""
    layout, conditions = oracle.task.layout, oracle.conditions
    fixed = dict(zip(CONTROLS, conditions.fixed_controls, strict=True))
    action = np.zeros(layout.action_size, np.float32)
    action[layout.commands] = [fixed[name] for name in conditions.controls]
    for episode, length in enumerate(batch.lengths):
        first = oracle.reset()
        steps = [oracle.step(action) for _ in range(length)]
        observations, _, ends, infos = zip(*steps, strict=True)
        readings = np.array([first, *observations])[:, layout.readings]
        np.testing.assert_allclose(batch.signal[episode, : length + 1], readings, atol=1e-6)
        targets = [info["target"] for info in infos]
        np.testing.assert_allclose(batch.channel_targets[episode, :length], targets, atol=1e-6)
        assert batch.labels[episode, :length].tolist() == [info["label"] for info in infos]
        assert ends.index(True) == length - 1


def test_the_oracles_generator_gives_splitmix64s_published_outputs():
    assert [splitmix64(0, place) for place in range(2)] == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


@pytest.mark.parametrize("case", CONDITIONS)
@pytest.mark.parametrize("env_id", BUILT_IN)
def test_every_env_equals_the_oracle(env_id, case):
    conditions = CONDITIONS[case]
    if "Objects" in env_id and case != "defaults":
        conditions = conditions | {"size": [0.5, 1.8]}
    env = gym.make(env_id, reward="joint", **conditions)
    task, seed = tempo_env.get_task(env), list(BUILT_IN).index(env_id)
    assert_same_episodes(env, Oracle(task, seed), seed, episodes=2)
    batch = tempo_env.sample(task, 3, seed=seed, split="test")
    assert_same_sample(batch, Oracle(task, seed, "test"))


@pytest.mark.parametrize("shape", [HOOK, HORSESHOE], ids=["wall", "object"])
def test_a_steered_sensor_under_an_overhang_equals_the_oracle(shape):
    conditions = VARIED | {"distance": [0.5, 2], "controls": ["speed", "angle", "distance"]}
    task = Task({"only": shape}, sensors=SENSORS, **conditions)
    assert_same_episodes(TempoEnv(task), Oracle(task, 0), 0, episodes=6)


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize(
    "conditions",
    [
        {},
        {"presentations": 3, "translation_noise": 0.9},
        VARIED,
        {"controls": ["speed", "distance", "answer"], "distance": [1.3, 3]},
    ],
)
def test_recordings_equal_their_interpolation(conditions, split):
    train, test = waves(), waves(seed=1, count=10)
    for number, series in enumerate(train[0] + test[0]):
        series[[number % 3, 7, 8]] = np.nan
    test[0][0] *= 2.5  # beyond the sensor's range
    task = tempo_env.load_recordings(train, test, **conditions)
    values = np.concatenate(train[0])

    def oracle():
        return RecordingsOracle(task, 1, split, np.nanmin(values), np.nanmax(values))

    assert_same_episodes(TempoEnv(task, reward="joint", split=split), oracle(), 1)
    assert_same_sample(tempo_env.sample(task, 10, seed=1, split=split), oracle())
