"""What must hold for every registered env."""

import copy
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from stable_baselines3.common import env_checker
from stable_baselines3.common.vec_env import DummyVecEnv

import tempo_env
from tempo_env.sb3 import make_vec_env
from tempo_env.tasks import BUILT_IN

pytestmark = pytest.mark.parametrize("env_id", BUILT_IN)


def actions_for(env_id, *shape):
    """Random actions that seldom answer, so that episodes end both ways."""
    task = tempo_env.get_task(env_id)
    actions = np.random.default_rng(0).uniform(-1, 1, (*shape, *task.action_space.shape))
    if "answer" in task.conditions.controls:
        actions[..., -1] -= 0.4
    return actions.astype(np.float32)


def play(env, actions):
    steps = []
    for action in actions:
        steps.append(env.step(action))
        if steps[-1][2]:
            steps.append(env.reset())
    return steps


def test_both_checkers_pass_without_a_warning(env_id):
    with warnings.catch_warnings(action="error"):
        check_env(gym.make(env_id).unwrapped)
        env_checker.check_env(gym.make(env_id))


@pytest.mark.parametrize("mode", AutoresetMode)
def test_native_equals_sync(env_id, mode):
    native = gym.make_vec(env_id, 3, autoreset_mode=mode, steps=[5, 9], budget=None)
    sync = gym.make_vec(env_id, 3, "sync", {"autoreset_mode": mode}, steps=[5, 9], budget=None)
    assert isinstance(native, tempo_env.envs.vector.TempoVectorEnv)
    assert data_equivalence(native.reset(seed=4), sync.reset(seed=4), exact=True)
    for action in actions_for(env_id, 40, 3):
        ours, theirs = native.step(action), sync.step(action)
        if not theirs[4]:  # every env restarted; the native one keeps its keys, all masked
            assert not any(values.any() for values in ours[4].values())
            ours[4].clear()
        assert data_equivalence(ours, theirs, exact=True)
        if mode is AutoresetMode.DISABLED and ours[2].any():
            resets = [envs.reset(options={"reset_mask": ours[2]}) for envs in (native, sync)]
            assert data_equivalence(*resets, exact=True)


def test_sb3_native_equals_dummy(env_id):
    native = make_vec_env(env_id, 3, seed=2, steps=[5, 9])
    dummy = DummyVecEnv([lambda: gym.make(env_id, steps=[5, 9])] * 3)
    dummy.seed(2)
    assert np.array_equal(native.reset(), dummy.reset())
    actions = actions_for(env_id, 40, 3)
    ours, theirs = ([envs.step(action) for action in actions] for envs in (native, dummy))
    np.testing.assert_equal(ours, theirs)


def test_sample_equals_stepping_with_neutral_controls(env_id):
    batch, env = (
        tempo_env.sample(env_id, 3, seed=5, presentations=2),
        gym.make(env_id, presentations=2),
    )
    for i, length in enumerate(batch.lengths):
        observation = env.reset(seed=None if i else 5)[0]
        for t in range(length):
            assert observation[0] == batch.readings[i, t]
            assert observation in env.observation_space
            observation, _, ended, _, info = env.step(np.zeros(env.action_space.shape))
            assert (info["target"], info["label"]) == (observation[0], batch.labels[i, t])
            assert (ended, info["last"]) == (t == length - 1, batch.last[i, t])
        assert (batch.labels[i, length:] == -1).all()


def test_copies_continue_identically_and_interleaving_changes_nothing(env_id):
    env, actions = gym.make(env_id, sensor_noise=0.2, reward="category"), actions_for(env_id, 150)
    env.reset(seed=1)
    play(env, actions[:3])
    twins = pickle.loads(pickle.dumps(env)), copy.deepcopy(env)
    alone = play(env, actions)
    interleaved = [[play(twin, [action]) for twin in twins] for action in actions]
    for i in range(2):
        np.testing.assert_equal([step for pair in interleaved for step in pair[i]], alone)


@pytest.mark.parametrize("count", [None, 2])
def test_what_step_returned_is_the_callers(env_id, count):
    def make():
        env = gym.make(env_id) if count is None else gym.make_vec(env_id, count)
        env.reset(seed=0)
        return env

    env, twin = make(), make()
    action = np.zeros(env.action_space.shape, np.float32)
    first, spoilt = env.step(action), twin.step(action)
    kept = copy.deepcopy(first)
    spoilt[0][:] = 7
    np.testing.assert_equal(env.step(action), twin.step(action))
    np.testing.assert_equal(first, kept)


def test_seeds_and_splits_share_no_episode(env_id):
    episodes = [
        row.tobytes()
        for seed in range(10)
        for split in ("train", "validation", "test")
        for row in tempo_env.sample(env_id, 10, seed=seed, split=split, steps=16).readings
    ]
    blank = np.ones(len(episodes[0]) // 4, np.float32).tobytes()
    distinct = [episode for episode in episodes if episode != blank]
    assert len(set(distinct)) == len(distinct) > 250


@pytest.mark.parametrize("count", [None, 2])
@pytest.mark.parametrize("fault", ["nan", "inf", "shape"])
def test_a_bad_action_raises_and_changes_nothing(env_id, count, fault):
    env = gym.make(env_id) if count is None else gym.make_vec(env_id, count)
    good = np.zeros(env.action_space.shape, np.float32)
    with pytest.raises(gym.error.ResetNeeded, match="reset"):
        env.step(good)
    env.reset(seed=0)
    twin, bad = copy.deepcopy(env), good[..., 1:] if fault == "shape" else good.copy()
    bad.flat[-1] = 0 if fault == "shape" else float(fault)
    with pytest.raises(ValueError, match="action must be finite"):
        env.step(bad)
    np.testing.assert_equal(env.step(good), twin.step(good))
