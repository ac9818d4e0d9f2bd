from multiprocessing import get_all_start_methods
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import proclimits
import pytest

import tempo_env
from helpers import python


def test_one_seed_gives_the_same_bytes_in_another_process_without_torch_or_matplotlib():
    printed = python("""
import sys, gymnasium as gym, numpy as np
env = gym.make("tempo_env:TempoWall-v0")
env.reset(); env.step([0, 0, 0])
assert not {"torch", "matplotlib", "pandas"} & set(sys.modules)
import tempo_env
print(tempo_env.sample("TempoObjects-v0", 3, seed=7).readings.tobytes().hex())
""")
    before = np.random.get_state()[1].copy()
    assert (
        printed.strip() == tempo_env.sample("TempoObjects-v0", 3, seed=7).readings.tobytes().hex()
    )
    assert np.array_equal(before, np.random.get_state()[1])


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("context", sorted({"fork", "spawn"} & set(get_all_start_methods())))
def test_async_workers_give_the_native_streams(context):
    native = gym.make_vec("TempoWall-v0", 2, steps=4)
    workers = gym.make_vec("TempoWall-v0", 2, "async", {"context": context}, steps=4)
    np.testing.assert_equal(native.reset(seed=0), workers.reset(seed=0))
    for _ in range(15):
        np.testing.assert_equal(*(e.step(np.ones((2, 3), "f4"))[:4] for e in (native, workers)))
    workers.close()


def test_a_second_process_compiles_nothing():
    code = """
import gymnasium as gym, tempo_env, tempo_models
from numba.core import event
with event.install_recorder("numba:compile") as compiling:
    envs = gym.make_vec("TempoActiveWall-v0", 2)
    envs.reset(); envs.step(envs.action_space.sample())
    for name in ("elman-paper", "esn"):
        tempo_models.make(name).fit("TempoWall-v0", 20).predict([0.5])
print(len(compiling.buffer))
"""
    python(code)
    assert python(code) == "0\n"


def test_the_memory_guard_keeps_within_a_cgroup_limit(monkeypatch):
    limited = SimpleNamespace(available=2**27)
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: limited)
    with pytest.raises(MemoryError, match=r"but 0\.1 GiB of memory is available"):
        tempo_env.sample("TempoWall-v0", 100_000)
    with pytest.raises(MemoryError, match="use fewer envs"):
        gym.make_vec("TempoWall-v0", 1_000_000)
