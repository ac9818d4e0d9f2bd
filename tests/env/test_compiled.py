import os

import gymnasium as gym
import numpy as np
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
@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_async_workers_give_the_native_streams(context):
    native = gym.make_vec("TempoWall-v0", 2, steps=4)
    workers = gym.make_vec("TempoWall-v0", 2, "async", {"context": context}, steps=4)
    np.testing.assert_equal(native.reset(seed=0), workers.reset(seed=0))
    for _ in range(15):
        np.testing.assert_equal(*(e.step(np.ones((2, 3), "f4"))[:4] for e in (native, workers)))
    workers.close()


def write_kernel(folder, value):
    (folder / "callee.py").write_text(
        f"from tempo_env.compiled import inline\n@inline\ndef value():\n    return {value}\n"
    )
    (folder / "caller.py").write_text(
        "from tempo_env.compiled import kernel\nfrom callee import value\n"
        "@kernel\ndef run():\n    return value()\n"
    )


def test_an_edited_callee_takes_effect(tmp_path):
    for value in (1, 22):
        write_kernel(tmp_path, value)
        assert python("import caller; print(caller.run())", cwd=tmp_path) == f"{value}\n"
    assert len(list(tmp_path.glob("__pycache__/*.nbi"))) == 2


def test_kernels_run_where_no_cache_folder_can_be_made(tmp_path):
    write_kernel(tmp_path, 5)
    (blocked := tmp_path / "__pycache__").write_text("a file, so that not even root can write here")
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert (
        python("import caller; print(caller.run())", cwd=tmp_path, env=os.environ | homes) == "5\n"
    )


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
