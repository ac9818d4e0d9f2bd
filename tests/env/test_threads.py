"""Threads that share an env or a stream get, between them, what one thread would."""

import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest

import tempo_env
from tempo_env.sb3 import make_vec_env

THREADS, CALLS = 4, 150


def single():
    env = gym.make("TempoWall-v0", steps=4, presentations=10_000)
    env.reset(seed=0)
    return lambda: env.step(np.zeros(3, np.float32))[0]


def vector():
    envs = gym.make_vec("TempoWall-v0", 1000, steps=[3, 5], autoreset_mode="SameStep")
    envs.reset(seed=0)
    return lambda: np.column_stack(envs.step(np.zeros((1000, 3), np.float32))[:3])


def vec_env():
    envs = make_vec_env("TempoWall-v0", 40, seed=0, steps=[3, 5])
    envs.reset()
    return lambda: np.column_stack(envs.step(np.zeros((40, 3), np.float32))[:3])


def stream():
    episodes = tempo_env.Stream(tempo_env.get_task("TempoWall-v0"), seed=0)
    return lambda: episodes.take(50).readings


@pytest.mark.parametrize("make", [single, vector, vec_env, stream])
def test_threads_get_the_results_of_one_thread(make):
    alone, shared = make(), make()
    expected = Counter(alone().tobytes() for _ in range(THREADS * CALLS))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            found = Counter(pool.map(lambda _: shared().tobytes(), range(THREADS * CALLS)))
    finally:
        sys.setswitchinterval(interval)
    assert len(found - expected) == 0
