"""Time limits, specs as JSON, and what Stable-Baselines3 asks of a VecEnv."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env import DummyVecEnv

import tempo_env
from helpers import waves, write_wide
from tempo_env import Object, Task, Wall
from tempo_env.sb3 import TempoVecEnv, make_vec_env

WALL, OWN = "TempoWall-v0", "Own-v0"


@pytest.fixture(autouse=True)
def unregister():
    yield
    gym.registry.pop(OWN, None)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("env_id", [WALL, "TempoActiveWall-v0"])
def test_a_time_limit_truncates_as_gymnasiums_does(env_id, mode):
    settings = {"steps": [2, 3, 9], "presentations": 2, "budget": None, "max_episode_steps": 6}
    native = gym.make_vec(env_id, 18, autoreset_mode=mode, **settings)
    sync = gym.make_vec(env_id, 18, "sync", {"autoreset_mode": mode}, **settings)
    np.testing.assert_equal(native.reset(seed=0), sync.reset(seed=0))
    native.action_space.seed(0)
    truncations = 0
    for _ in range(30):
        action = native.action_space.sample() * 0.55
        ours, theirs = native.step(action), sync.step(action)
        assert data_equivalence(ours[:4], theirs[:4], exact=True)
        truncations += ours[3].sum()
        if mode is AutoresetMode.DISABLED and (ended := ours[2] | ours[3]).any():
            for envs in (native, sync):
                envs.reset(options={"reset_mask": ended})
    assert truncations > 0


def test_sb3_time_limit_equals_dummys():
    settings = {"steps": [3, 5, 9], "max_episode_steps": 5}
    native = make_vec_env(WALL, 3, seed=2, **settings)
    dummy = DummyVecEnv([lambda: gym.make(WALL, **settings)] * 3)
    dummy.seed(2)
    np.testing.assert_equal(native.reset(), dummy.reset())
    for _ in range(30):
        np.testing.assert_equal(*(envs.step(np.zeros((3, 3), "f4")) for envs in (native, dummy)))
    for name in ("observation_space", "action_space", "metadata"):
        assert native.get_attr(name) == dummy.get_attr(name)
    assert native.metadata["render_fps"] == dummy.metadata["render_fps"]


def test_sb3_keeps_the_info_keys_of_wrappers():
    inner = gym.make_vec(WALL, 2, steps=2, autoreset_mode="Disabled")
    envs = TempoVecEnv(gym.wrappers.vector.RecordEpisodeStatistics(inner))
    envs.reset()
    first, second = (envs.step(np.zeros((2, 3), "f4")) for _ in range(2))
    assert "episode" not in first[3][1]
    assert second[3][1]["episode"]["l"] == 2
    assert second[3][1]["episode"]["r"] == pytest.approx(first[1][1] + second[1][1])


def stairs(height=1.0):
    return Task({"b": Wall.from_levels([0, height]), "a": Wall([(0, 0), (3, 1 / 3)])}, phase=0.5)


def readings(env):
    first = env.reset(seed=0)[0]
    return [first, *(env.step(np.zeros(env.action_space.shape))[:2] for _ in range(5))]


@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
@pytest.mark.parametrize(
    ("source", "settings"),
    [
        (stairs(), {"steps": range(8, 11), "scale": np.float32(0.5)}),
        (Task({"x": Object.cross(0.3, 1), "y": [Object.cross(0.5, 1)] * 2}), {}),
        (stairs, {"height": 0.7}),
        (lambda: stairs(0.2), {"max_episode_steps": 9}),
    ],
)
def test_a_spec_in_json_remakes_the_env_without_its_registration(source, settings, make):
    tempo_env.register(OWN, source)
    env = make(OWN, **settings)
    spec = EnvSpec.from_json(env.spec.to_json())
    del gym.registry[OWN]
    assert spec == env.spec
    np.testing.assert_equal(readings(make(spec)), readings(env))
    if "height" in settings:
        with pytest.raises(ValueError, match="make the env by its id"):
            make(spec, height=0.1)


def test_a_spec_of_recordings_needs_them_registered(tmp_path):
    tempo_env.register(OWN, tempo_env.load_recordings(write_wide(tmp_path / "a.csv", *waves())))
    env = gym.make(OWN)
    spec = EnvSpec.from_json(env.spec.to_json())
    np.testing.assert_equal(readings(gym.make(spec)), readings(env))
    del gym.registry[OWN]
    with pytest.raises(ValueError, match="register"):
        gym.make(spec)
