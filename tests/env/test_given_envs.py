"""Each setting of an env that is handed to `fit`, `evaluate` or `sample` is honoured or refused."""

import gymnasium as gym
import pytest
from gymnasium.vector import SyncVectorEnv

import tempo_env
import tempo_models
from tempo_bench import evaluate
from tempo_env.registry import reward_given
from tempo_env.sb3 import make_vec_env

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


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_wrapper_round_a_sub_env_is_refused(mode):
    envs = gym.make_vec(WALL, 2, mode, wrappers=[gym.wrappers.ClipAction])
    with pytest.raises(ValueError, match="wrapper ClipAction would be ignored"):
        tempo_env.sample(envs, 1)
    tempo_env.VectorPredictionReward(envs).reset()  # this steps them, so nothing is ignored
    envs.close()


def test_sub_envs_must_agree_unless_the_call_settles_it():
    envs = sync_of({"steps": 8}, {"steps": 9})
    with pytest.raises(ValueError, match=r"differ in steps \(8 and 9\)"):
        tempo_env.sample(envs, 1)
    assert tempo_env.sample(envs, 1, steps=5).lengths.tolist() == [5]


def test_a_time_limit_and_a_step_of_ones_own_are_refused():
    class Doubled(type(gym.make(WALL))):
        def step(self, action):
            return super().step(2 * action)

    with pytest.raises(ValueError, match=r"Doubled\.step would be ignored"):
        tempo_env.sample(Doubled(tempo_env.get_task(WALL)), 1)
    with pytest.raises(ValueError, match="max_episode_steps would be ignored"):
        tempo_env.sample(gym.make_vec(WALL, 2, max_episode_steps=5), 1)


def test_an_envs_split_is_honoured_or_refused():
    env, agent = gym.make(WALL, split="validation"), tempo_models.make("copy")
    assert tempo_env.sample(env, 1, seed=3).readings[0, 0] == env.reset(seed=3)[0][0]
    assert make_vec_env(env, 1, seed=3).reset()[0, 0] == env.reset(seed=3)[0][0]
    assert evaluate(agent, env, 5).mse == evaluate(agent, WALL, 5, split="validation").mse
    with pytest.raises(ValueError, match="made with split='validation'"):
        agent.fit(env)
