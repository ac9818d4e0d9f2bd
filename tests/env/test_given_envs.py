"""Each setting of an env that is handed to `fit`, `evaluate` or `sample` is honoured or refused."""

import gymnasium as gym
import pytest
from gymnasium.vector import SyncVectorEnv

import tempo_env
from tempo_env.registry import reward_given

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")

WALL = "TempoWall-v0"
MODES = ["vector_entry_point", "sync", "async"]


def sync_of(*settings):
    return SyncVectorEnv([lambda chosen=chosen: gym.make(WALL, **chosen) for chosen in settings])


@pytest.mark.parametrize("mode", MODES)
def test_the_reward_of_a_vector_env_is_found(mode):
    envs = gym.make_vec(WALL, 2, mode, reward="category")
    assert reward_given(envs) == "category"
    envs.close()


def test_the_reward_of_an_env_an_id_or_a_task_is_found():
    task = tempo_env.get_task(WALL)
    tempo_env.register("Unpaid-v0", task, reward=None)
    try:
        assert reward_given("Unpaid-v0") is reward_given(gym.make("Unpaid-v0")) is None
    finally:
        del gym.registry["Unpaid-v0"]
    assert reward_given(gym.make(WALL, reward="joint")) == "joint"
    assert reward_given(WALL) == reward_given(gym.make(WALL)) == reward_given(task) == "default"
    with pytest.raises(ValueError, match="differ in reward"):
        reward_given(sync_of({"reward": "final"}, {}))
