import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import tempo_env
import tempo_models
from helpers import STILL
from tempo_bench import evaluate
from tempo_env import Task, Wall, sample

RAMP = Task({"ramp": Wall([(0, 0.5), (1, 2)])}, phase=0, **STILL)


def lag_one(noise):
    return np.corrcoef(noise[:, 1:].ravel(), noise[:, :-1].ravel())[0, 1]


def test_sensor_noise_is_uniform_and_white():
    flat = Task({"flat": Wall.from_levels([1.25])}, steps=100, sensor_noise=0.2)
    noise = sample(flat, 500, seed=0).readings / 0.5 - 1
    assert noise.std() == pytest.approx(0.2 / 3**0.5, rel=0.01)
    assert abs(noise).max() == pytest.approx(0.2, rel=0.001)
    assert abs(lag_one(noise)) < 0.015


def test_translation_noise_is_uniform_white_and_accumulates():
    readings = sample(RAMP, 500, seed=0, steps=200, translation_noise=0.3).readings[:, :100]
    slips = -np.diff(readings.astype(float)) * 2.5 / 1.5 * 200 - 1
    assert slips.std() == pytest.approx(0.3 / 3**0.5, rel=0.01)
    assert abs(lag_one(slips)) < 0.015
    assert slips.sum(axis=1).std() == pytest.approx(0.3 * (99 / 3) ** 0.5, rel=0.1)


def test_unseeded_resets_differ():
    assert len({gym.make("TempoObjects-v0").reset()[0].item() for _ in range(5)}) == 5


def test_ranges_are_drawn_for_each_presentation():
    draws = sample("TempoObjects-v0", 50, seed=0, presentations=40, distance=[2, 3]).draws
    assert draws["distance"].mean() == pytest.approx(2.5, abs=0.02)
    assert draws["distance"].std(axis=1).min() > 0.2
    assert set(draws["steps"].ravel()) == set(range(16, 129, 8))
    assert np.bincount(draws["label"].ravel()) / draws.size == pytest.approx(1 / 3, abs=0.03)


@pytest.mark.parametrize("name", ["Period", "Slope", "Count", "Order", "Delay", "Repeat"])
def test_one_reading_or_the_length_says_nothing_of_a_regularity(name):
    env = f"Tempo{name}-v0"
    model = tempo_models.make("memoryless").fit(env, 5000)
    assert evaluate(model, env, 4000).step_accuracy == pytest.approx(0.5, abs=0.03)
    assert len(set(sample(env, 100, seed=0).lengths)) == 1


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"speed": 1}, "unknown condition 'speed'.*sensor_noise"),
        ({"sensor_noise": -0.1}, "sensor_noise.*from 0"),
        ({"distance": [3, 2]}, "distance.*low <= high"),
        ({"steps": 0}, "steps.*from 1"),
        ({"size": 1}, "size applies only to objects"),
        ({"controls": ["wings"]}, "controls.*'speed'"),
    ],
)
def test_bad_conditions_name_the_argument(conditions, message):
    for front in (gym.make, gym.make_vec, lambda env, **given: sample(env, 1, **given)):
        with pytest.raises(ValueError, match=message):
            front("TempoWall-v0", **conditions)


def test_a_request_too_big_for_memory_is_refused():
    with pytest.raises(MemoryError, match="episodes="):
        sample("TempoWall-v0", 10**12)
    with pytest.raises(MemoryError, match="num_envs="):
        gym.make_vec("TempoWall-v0", 10**12)


def test_changing_a_condition_later_raises():
    with pytest.raises(AttributeError, match="fixed when the env is made"):
        gym.make("TempoWall-v0").unwrapped.sensor_noise = 0


def test_a_registered_task_works_through_each_front():
    tempo_env.register("TestRamp-v0", RAMP, steps=4)
    try:
        assert gym.make("TestRamp-v0").reset()[0] == pytest.approx(0.8)
        assert gym.make_vec("TestRamp-v0", 2).reset()[0] == pytest.approx(0.8)
        assert sample("TestRamp-v0", 1).readings[0] == pytest.approx([0.8, 0.65, 0.5, 0.35, 0.8])
    finally:
        del gym.registry["TestRamp-v0"]


@pytest.mark.parametrize(
    ("reward", "paid"),
    [
        ("joint", [-0.25 - 4.25, -0.25 - 4.25]),
        ("prediction", [-0.25, -0.25]),
        ("category", [1, 1]),
        ("final", [0, 1]),
        (None, [0, 0]),
    ],
)
def test_presets_pay_their_formulas(reward, paid):
    env = gym.make("TempoWall-v0", steps=2, reward=reward, **STILL)
    env.reset(options={"label": 1, "phase": 0})
    assert [env.step([0.5, 0.5, 3])[1] for _ in range(2)] == paid


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_stacked_wrappers_equal_the_preset_and_their_vector_twins(mode):
    def single():
        env = tempo_env.PredictionReward(gym.make("TempoActiveWall-v0", steps=3, reward=None))
        return tempo_env.Cost(tempo_env.CategoryReward(env), time=0.1, movement=0.2)

    bare, joint = (
        gym.make_vec("TempoActiveWall-v0", 2, autoreset_mode=mode, steps=3, reward=reward)
        for reward in (None, "joint")
    )
    stacked = tempo_env.VectorCategoryReward(tempo_env.VectorPredictionReward(bare))
    fronts = [tempo_env.VectorCost(envs, time=0.1, movement=0.2) for envs in (stacked, joint)]
    fronts.append(gym.vector.SyncVectorEnv([single] * 2, autoreset_mode=mode))
    for envs in fronts:
        envs.reset(seed=0)
    for action in np.random.default_rng(0).uniform(-1, 1, (20, 2, 7)).astype("f4"):
        first, *others = (envs.step(action)[1] for envs in fronts)
        np.testing.assert_allclose(others, [first] * 2, rtol=1e-6)
