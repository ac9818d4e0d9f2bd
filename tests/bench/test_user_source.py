"""A benchmark scores a user's model with the files that it has today, wherever it runs."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import tempo_bench
from suites import InProcess, suite
from tempo_bench.results import folder as results
from tempo_bench.results.merging import merge
from tempo_bench.runner import shipping
from tempo_bench.runner.pools import ClusterPool
from tempo_bench.runner.run import run_suite

AGENT = """
import functools, importlib, json, sys
from pathlib import Path
import numpy as np
import safetensors.numpy
HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "lib"))

def optional(path):
    return float(path.read_text()) if path.exists() else 0.0

@functools.cache
def guess(seed):
    return {expression}

class Mine:
    def fit(self, env, presentations, seed, **conditions):
        self.guess = guess({seed})
        with open(HERE / "train.log", "a") as log:
            print(seed, file=log)
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return np.tile([self.guess, 0, 1], (len(observation), 1)), None
"""
WAYS = {
    "model/data/0.txt": "optional(HERE / 'data' / f'{seed}.txt')",
    "model/many/a.txt": "sum(map(optional, (HERE / 'many').glob('*.txt')))",
    "work/here0.txt": "optional(Path(f'here{seed}.txt'))",
    "lib/far_away.py": "importlib.import_module('far_away').VALUE",
    "model/w/a.safetensors": "safetensors.numpy.load_file(HERE / 'w' / 'a.safetensors')['v'][0]",
}
SPEC = "../model/mine.py:Mine"


class Constant:
    def __init__(self, guess):
        self.guess = guess

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return np.tile([self.guess, 0, 1], (len(observation), 1)), None


def mse_of(guess):
    return pytest.approx(tempo_bench.evaluate(Constant(guess), "TempoWall-v0", 20, steps=8).mse)


@pytest.fixture
def put(tmp_path, monkeypatch):
    def write(name, value):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".safetensors":
            save_file({"v": np.array([value])}, path)
        else:
            path.write_text(f"VALUE = {value}" if name == "lib/far_away.py" else str(value))

    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return write


def run(pool=None, out="out", **more):
    return run_suite(suite(SPEC, **more), Path(out), pool or InProcess())


@pytest.mark.parametrize("file", WAYS)
def test_a_run_is_reused_only_while_what_it_read_is_the_same(put, file):
    put("model/mine.py", AGENT.format(expression=WAYS[file], seed=0))
    for value, reused in ((0.25, 0), (0.25, 3), (0.75, 1), (0.25, 3)):
        put(file, value)
        put("model/unread/notes.txt", reused)
        summary = run()
        assert [row.measures.mse for row in summary.rows[1:]] == [mse_of(value)] * 2
        assert summary.reused == reused


def test_other_seeds_and_folders_are_not_mixed_with_a_changed_model(put):
    put("model/mine.py", AGENT.format(expression=WAYS["model/data/0.txt"], seed=0))
    put("model/data/0.txt", 0.25)
    run(seeds=3)
    run(env="TempoObjects-v0")
    shutil.copytree("out", "before")
    put("model/data/0.txt", 0.75)
    run(seeds=1)
    rows = {name: results.read_source(name) for name in ("before", "out")}
    assert [row.measures.mse for row in rows["out"] if not row.yardstick] == [mse_of(0.75)]
    names = {row.model for row in merge(rows)}
    assert names == {"ideal", "mine.py:Mine (before)", "mine.py:Mine (out)"}


def test_a_file_that_appears_is_noticed(put):
    put("model/mine.py", AGENT.format(expression="optional(HERE / 'gain.txt')", seed=0))
    assert run().rows[1].measures.mse == mse_of(0)
    put("model/gain.txt", 0.5)
    assert run().rows[1].measures.mse == mse_of(0.5)


def test_a_file_that_changes_during_the_command_fails_the_runs_after_it(put):
    put("model/mine.py", AGENT.format(expression="optional(HERE / 'gain.txt')", seed="seed"))
    put("model/gain.txt", 0.5)

    class Editing(InProcess):
        def run(self, work, items, started):
            for item, result in super().run(work, items, started):
                yield item, result
                if item[0].model.source:
                    put("model/gain.txt", 0.1)

    _, first, second = run(Editing()).rows
    assert first.measures.mse == mse_of(0.5) and "gain.txt changed during" in second.error


class Elsewhere(InProcess, ClusterPool):
    """A cluster's workers, without Dask: they find none of the user's files."""

    def __init__(self, root):
        self.root = root

    def run(self, work, items, started):
        for name in ("model", "lib"):
            shutil.rmtree(self.root / name, ignore_errors=True)
        (self.root / "work/here0.txt").unlink(missing_ok=True)
        return super().run(work, items, started)


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setattr(shipping, "LocalPool", InProcess)
    return Elsewhere(tmp_path)


@pytest.mark.parametrize("file", WAYS)
def test_a_clusters_workers_get_the_same_files(put, cluster, file):
    put("model/mine.py", AGENT.format(expression=WAYS[file], seed=0))
    put(file, 0.25)
    assert [row.error or row.measures.mse for row in run(cluster).rows[1:]] == [mse_of(0.25)] * 2


def test_a_file_that_was_not_sent_fails_the_run_by_name(put, cluster):
    expression = "optional(HERE / 'data' / f'{seed}.txt')"
    put("model/mine.py", AGENT.format(expression=expression, seed="seed"))
    put("model/data/0.txt", 0.25)
    put("model/data/1.txt", 0.25)
    _, first, second = run(cluster).rows
    assert first.measures.mse == mse_of(0.25)
    assert "does not have the same" in second.error and "1.txt" in second.error
