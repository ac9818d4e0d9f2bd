"""Stepping, sampling and rendering, default reward and resets included."""

from collections.abc import Iterator
from typing import Any

import envpool
import gymnasium as gym
import numpy as np
import popgym  # noqa: F401  (registers its envs)
from inputs import many_classes
from stable_baselines3.common.vec_env import DummyVecEnv
from timing import Contender, Row, doing, race

import tempo_env
from tempo_env.sb3 import make_vec_env

PAPER = ["TempoWall-v0", "TempoObjects-v0"]
ACTIVE = ["TempoActiveWall-v0", "TempoActiveObjects-v0", "TempoSearch-v0"]
LARGE = "Polygons20x2000-v0"


def actions_for(env_id: str, space: Any, count: int) -> list[Any]:
    """Random actions. An active env answers on one step in fifty, so that its episodes last."""
    space.seed(0)
    actions = [space.sample() for _ in range(count)]
    if env_id in ACTIVE:
        answers = np.random.default_rng(0).random((count, *space.shape[:-1])) < 0.02
        for action, answer in zip(actions, answers, strict=True):
            action[..., -1] = answer
    return [int(a) for a in actions] if isinstance(space, gym.spaces.Discrete) else actions


def single(env_id: str, count: int = 10_000, render_mode: str | None = None) -> Contender:
    env = gym.make(env_id, render_mode=render_mode) if render_mode else gym.make(env_id)
    env.reset(seed=0)
    actions = actions_for(env_id, env.action_space, count)

    def run() -> float:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
            if render_mode:
                env.render()
        return len(actions)

    return run


def vector(env_id: str, envs: Any, count: int, space: Any, repeats: int = 4000) -> Contender:
    envs.reset()
    batch = gym.vector.utils.batch_space(space, count)
    actions = actions_for(env_id, batch, 20) * max(5, repeats // count)

    def run() -> float:
        for action in actions:
            envs.step(action)
        return len(actions) * count

    return run


def native(env_id: str, count: int) -> Contender:
    envs = gym.make_vec(env_id, count)
    return vector(env_id, envs, count, envs.single_action_space)


def stable_baselines(env_id: str) -> Row:
    ours, dummy = (
        vector(env_id, envs, 64, envs.action_space, 600)
        for envs in (make_vec_env(env_id, 64), DummyVecEnv([lambda: gym.make(env_id)] * 64))
    )
    return race(f"SB3 VecEnv {env_id} × 64", "steps", ours, {"DummyVecEnv": dummy}, 5)


def sampling(env_id: str, readings: int) -> Row:
    episodes = max(1, int(readings / tempo_env.sample(env_id, 100, seed=0).lengths.mean()))
    readings = int((tempo_env.sample(env_id, episodes, seed=0).lengths + 1).sum())
    ours = doing(readings, tempo_env.sample, env_id, episodes, seed=0)
    peer = {
        "NumPy, two uniforms": doing(
            readings, lambda: np.random.default_rng(0).random((2, readings))
        )
    }
    target = 0.25 if env_id in PAPER else None
    return race(f"sample {env_id} × {episodes:,}", "readings", ours, peer, target, 7)


def sensors(env_id: str, count: int) -> Iterator[Row]:
    """Readings a second, beside one tilted sensor. At 1× they cost `count` times as much."""

    def contenders(angles: list[float]) -> dict[str, Contender]:
        name = f"Sensors{len(angles)}{env_id}"
        if name not in gym.registry:
            tempo_env.register(name, tempo_env.get_task(env_id, sensors=angles))
        sampled = int(tempo_env.sample(name, 2000, seed=0).lengths.sum())
        paths = (
            single(name),
            native(name, 1001),
            doing(sampled, tempo_env.sample, name, 2000, seed=0),
        )
        return {
            path: lambda run=run: run() * len(angles)
            for path, run in zip(("make", "make_vec", "sample"), paths, strict=True)
        }

    several, one = contenders(np.linspace(-40, 40, count + 1)[1:].tolist()), contenders([20])
    for path, ours in several.items():
        yield race(
            f"{path} {env_id}, {count} sensors",
            "readings",
            ours,
            {"one tilted sensor": one[path]},
            1,
        )


def rows() -> Iterator[Row]:
    tempo_env.register(LARGE, many_classes())
    every = tempo_env.env_ids()
    peers = {name: single(name) for name in ("CartPole-v1", "popgym-RepeatFirstEasy-v0")}
    for env_id in every:
        yield race(f"make {env_id}", "steps", single(env_id), peers, 2, 5)
    for count in (16, 256, 1001, 4096, 20_011):
        pool = envpool.make_gymnasium("CartPole-v1", num_envs=count)
        peers = {
            "Gymnasium CartPole": native("CartPole-v1", count),
            "EnvPool CartPole": vector("", pool, count, gym.spaces.Discrete(2, dtype=np.int32)),
        }
        for env_id in every if count == 1001 else PAPER + ACTIVE:
            name, target = f"make_vec {env_id} × {count:,}", 4 if env_id in PAPER else 2
            yield race(name, "steps", native(env_id, count), peers, target * (count <= 4096), 5)
    yield from map(stable_baselines, every)
    yield from (sampling(env_id, 7001) for env_id in PAPER)
    yield from (sampling(env_id, 3_000_001) for env_id in every)

    for env_id in PAPER:
        yield from (row for count in (3, 32) for row in sensors(env_id, count))

    heights = np.random.default_rng(0).uniform(0, 2, (2, 100_000))
    walls = {
        i: tempo_env.Wall(np.column_stack([np.arange(len(h)), h])) for i, h in enumerate(heights)
    }
    tempo_env.register("Points100000-v0", tempo_env.Task(walls))
    wall = {"TempoWall-v0": single("TempoWall-v0")}
    yield race("make, 100,000-point profile", "steps", single("Points100000-v0"), wall, 0.5, 5)
    cart = {"CartPole-v1": single("CartPole-v1", 100, "rgb_array")}
    for env_id in (*PAPER, "TempoSearch-v0", LARGE):
        yield race(f"render {env_id}", "frames", single(env_id, 100, "rgb_array"), cart)
