"""Stepping and sampling, default reward and resets included."""

from collections.abc import Iterator
from typing import Any

import envpool
import gymnasium as gym
import numpy as np
import popgym  # noqa: F401  (registers its envs)

import tempo_env
from timing import Contender, Row, race

ENVS = ("TempoWall-v0", "TempoObjects-v0")


def single(env_id: str) -> Contender:
    env = gym.make(env_id)
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(20_000)]
    if isinstance(env.action_space, gym.spaces.Discrete):
        actions = [int(action) for action in actions]  # the peers' fastest form

    def run() -> float:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(actions)

    return run


def vector(envs: Any, count: int, space: gym.Space[Any]) -> Contender:
    envs.reset()
    batch = gym.vector.utils.batch_space(space, count)
    actions = [batch.sample() for _ in range(20)] * max(10, 4000 // count)

    def run() -> float:
        for action in actions:
            envs.step(action)
        return len(actions) * count

    return run


def native(env_id: str, count: int) -> Contender:
    envs = gym.make_vec(env_id, count)
    return vector(envs, count, envs.single_action_space)


def rows() -> Iterator[Row]:
    peers = {name: single(name) for name in ("CartPole-v1", "popgym-RepeatFirstEasy-v0")}
    for env_id in ENVS:
        yield race(f"make {env_id}", "steps", single(env_id), peers, 2)
    for count in (16, 256, 4096):
        pool = envpool.make_gymnasium("CartPole-v1", num_envs=count)
        peers = {
            "Gymnasium CartPole": native("CartPole-v1", count),
            "EnvPool CartPole": vector(pool, count, gym.spaces.Discrete(2, dtype=np.int32)),
        }
        for env_id in ENVS:
            yield race(f"make_vec {env_id} × {count}", "steps", native(env_id, count), peers, 2)
    for episodes in (100, 50_000):
        for env_id in ENVS:
            yield sampling(env_id, episodes)


def sampling(env_id: str, episodes: int) -> Row:
    readings = int((tempo_env.sample(env_id, episodes, seed=0).lengths + 1).sum())

    def ours() -> float:
        tempo_env.sample(env_id, episodes, seed=0)
        return readings

    def uniforms() -> float:
        np.random.default_rng(0).random((2, readings))
        return readings

    peer = {"NumPy, two uniforms": uniforms}
    return race(f"sample {env_id} × {episodes}", "readings", ours, peer, 0.25)
