import gzip
import json
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing

import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster

import tempo_env
import tempo_models
from helpers import waves
from suites import InProcess, suite
from tempo_bench.results import folder as results
from tempo_bench.results.merging import merge, with_published
from tempo_bench.results.table import frame
from tempo_bench.runner.job_runner import JobRunner
from tempo_bench.runner.jobs import Job, TaskSpec
from tempo_bench.runner.plan import checked_model, plan
from tempo_bench.runner.pools import ClusterPool, LocalPool
from tempo_bench.runner.run import run_suite
from tempo_bench.suite import Entry, Suite, load_suite
from tempo_bench.util.folders import suite_names

AGENTS = """
import os, time
import numpy as np
from constants import GUESS

class Noisy:
    def fit(self, env, presentations, seed, **conditions):
        time.sleep(0.1)
        self.guess = GUESS + np.random.random() / 10
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return np.tile([self.guess, 0, 1], (len(observation), 1)), None

class NotANumber(Noisy):
    def fit(self, env, presentations, seed, **conditions):
        self.guess = np.nan

class Raises(Noisy):
    def fit(self, env, presentations, seed, **conditions):
        raise RuntimeError("out of ideas")

class Dies(Noisy):
    def fit(self, env, presentations, seed, **conditions):
        os._exit(3)
"""
SCORES = ["model", "seed", "mse", "step_accuracy", "final_accuracy"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "models.py").write_text(AGENTS)
    (tmp_path / "constants.py").write_text("GUESS = 0.5\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def scores(folder):
    return pd.read_csv(folder / "results.csv")[SCORES].sort_values(SCORES, ignore_index=True)


def test_a_run_is_reused_until_its_settings_or_source_change(folder, request):
    pool = LocalPool(1)  # its worker must not keep the source of an earlier command
    request.addfinalizer(pool.close)

    def rerun(**changes):
        return run_suite(suite("memoryless", "models.py:Noisy", **changes), folder / "out", pool)

    assert rerun().reused == 0
    first = scores(folder / "out")
    assert rerun().reused == 5 and scores(folder / "out").equals(first)
    (folder / "constants.py").write_text("GUESS = 0.1\n")
    assert rerun()[1:] == (3, 2)
    assert (scores(folder / "out")["mse"] != first["mse"]).tolist() == [False, False, True, True]
    assert rerun(presentations=21).reused == 1
    assert len(list(folder.glob("out/runs/*.json"))) == 11


def test_failures_are_recorded_and_the_rest_go_on(folder):
    names = [f"models.py:{name}" for name in ("NotANumber", "Raises", "Dies", "Noisy")]
    with closing(LocalPool(1)) as pool:
        run_suite(suite(*names, seeds=1), folder / "out", pool)
    table = pd.read_csv(folder / "out/results.csv")
    assert table["status"].tolist() == ["failed"] * 3 + ["ok"]
    for error, cause in zip(
        table["error"], ("must be finite", "ideas (models.py:", "died"), strict=False
    ):
        assert cause in error


def test_tuning_chooses_on_validation_and_never_overrides_a_given_setting(folder):
    fixed = {"model": "memoryless", "name": "fixed", "settings": {"bins": 3}}
    rows = run_suite(suite("memoryless", fixed, seeds=1, tune=True), folder, InProcess()).rows
    assert [row.settings for row in rows[1:]] == [{"bins": 128}, {"bins": 3}]


def command(out, seeds):
    values = suite("models.py:Noisy", seeds=seeds).model_dump()
    code = f"""
from pathlib import Path
from tempo_bench.runner.pools import LocalPool
from tempo_bench.runner.run import run_suite
from tempo_bench.suite import Suite
pool = LocalPool(1)
try:
    run_suite(Suite.checked({values}), Path({out!r}), pool)
finally:
    pool.close()
"""
    prefix = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    return subprocess.Popen([sys.executable, "-c", prefix + code], stderr=subprocess.DEVNULL)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has neither of these signals")
def test_interrupted_killed_and_concurrent_commands_give_the_same_scores(folder):
    def stored():
        return len(list(folder.glob("out/runs/*.json")))

    for count, how in ((3, signal.SIGINT), (6, signal.SIGKILL)):
        process = command("out", 16)
        wait_for(lambda count=count: stored() >= count)
        children = psutil.Process(process.pid).children()
        process.send_signal(how)
        assert process.wait() != 0 and stored() < 17
        wait_for(lambda children=children: not any(map(alive, children)))
    before = {path: path.stat().st_mtime_ns for path in folder.glob("out/runs/*.json")}
    assert [process.wait() for process in (command("out", 16), command("out", 16))] == [0, 0]
    assert all(path.stat().st_mtime_ns == written for path, written in before.items())
    run_suite(suite("models.py:Noisy", seeds=16), folder / "whole", InProcess())
    assert scores(folder / "out").equals(scores(folder / "whole")) and stored() == 17


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_cluster_that_loses_a_worker_gives_the_local_scores(folder):
    chosen = suite("models.py:Noisy", "memoryless", seeds=6)
    run_suite(chosen, folder / "local", InProcess())
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, worker_dashboard_address="127.0.0.1:0", **options) as cluster:
        with Client(cluster) as client:
            victims = [psutil.Process(min(client.run(lambda: __import__("os").getpid()).values()))]

        class Unlucky(ClusterPool):
            def run(self, work, items, started):
                (folder / "models.py").unlink(missing_ok=True)  # the workers must not need it
                for i, pair in enumerate(super().run(work, items, started)):
                    if i == 2:
                        victims.pop().kill()
                    yield pair

        with closing(Unlucky(cluster.scheduler_address)) as pool:
            run_suite(chosen, folder / "remote", pool)
    assert not victims and scores(folder / "remote").equals(scores(folder / "local"))


@pytest.mark.parametrize("name", sorted(set(suite_names()) - {"quick", "recordings"}))
def test_published_results_are_those_of_todays_suites(name):
    rows = results.read_source(name)
    planned = [
        (run.env, test.name, run.model, run.job.seed)
        for run in plan(load_suite(name), {})
        for test in run.tests
    ]
    assert sorted(planned) == sorted((r.env, r.condition, r.model, r.seed) for r in rows)
    assert all(row.status == "ok" for row in rows)


def test_a_new_run_meets_the_published_ones_on_the_same_episodes(tmp_path):
    chosen = load_suite("regularities").narrowed(["TempoOrder-v0"], ["copy"], {}, seeds=1)
    rows = run_suite(chosen, tmp_path, InProcess()).rows
    assert len(list(tmp_path.glob("runs/*.json"))) == 3  # the ideal observer's runs are borrowed
    table = frame(with_published(rows))
    assert {"copy", "lstm", "ideal"} <= set(table["model"])
    for _, cell in table.groupby("condition"):
        assert cell["copy_mse"].tolist() == pytest.approx([cell["copy_mse"].iloc[0]] * len(cell))


@pytest.mark.parametrize(
    ("other", "budget", "names"),
    [
        ("copy", 30, {"memoryless (20 presentations)", "copy (30 presentations)"}),
        (
            {"model": "memoryless", "settings": {"bins": 3}},
            20,
            {"memoryless (a)", "memoryless (b)"},
        ),
    ],
)
def test_merging_keeps_other_budgets_and_settings_apart(folder, other, budget, names):
    suites = {"a": suite("memoryless"), "b": suite(other, presentations=budget)}
    sources = {name: run_suite(suites[name], folder / name, InProcess()).rows for name in suites}
    assert {row.model for row in merge(sources)} == {"ideal", *names}


def test_each_model_gets_its_own_neighbours_and_data_files(folder):
    reads = "GUESS = float(open(__file__.replace('constants.py', 'guess.txt')).read())"
    for name, constants in (("v1", "GUESS = 0.5"), ("v2", reads)):
        (folder / name).mkdir()
        (folder / name / "models.py").write_text(AGENTS)
        (folder / name / "constants.py").write_text(constants)
    chosen = suite(
        *({"model": f"{name}/models.py:Noisy", "name": name} for name in ("v1", "v2")), seeds=1
    )
    for guess in ("0.5", "-1"):
        (folder / "v2/guess.txt").write_text(guess)
        _, first, second = run_suite(chosen, folder / "out", InProcess()).rows
        assert (first.measures.mse == second.measures.mse) == (guess == "0.5")


def test_seeds_of_one_recipe_share_a_process_and_get_the_models_of_fit(folder):
    model, _ = checked_model(Entry(model="elman-paper"))
    jobs = [
        Job(
            f"{steps}, {seed}",
            model,
            TaskSpec("TempoWall-v0", {"steps": steps}),
            30,
            seed,
            side_by_side=2,
        )
        for steps, seed in ((8, 0), (9, 0), (8, 1), (8, 2))
    ]

    class Watched(InProcess):
        def run(self, work, items, started):
            self.groups = [[job.title for job in group] for group in items]
            return super().run(work, items, started)

    runner = JobRunner(folder, pool := Watched())
    runner.complete(jobs, "training")
    assert pool.groups == [["8, 0", "8, 1"], ["9, 0"], ["8, 2"]]
    stored = tempo_models.load(folder / runner.results[jobs[2].key].model_file)
    alone = tempo_models.make("elman-paper").fit("TempoWall-v0", 30, seed=1, steps=8)
    assert stored.history == alone.history


def test_a_new_env_joins_the_robustness_tests_and_an_idle_model_is_refused():
    runs = plan(load_suite("robustness").narrowed(["TempoSlope-v0"], ["copy"], {}), {})
    assert "sensor_noise=0.4" in [test.name for test in runs[-1].tests]
    study = {"envs": ["TempoWall-v0"], "models": ["copy"]}
    with pytest.raises(ValueError, match="no study of this suite runs memoryless"):
        plan(Suite.checked({"models": ["copy", "memoryless"], "study": [study]}), {})


def test_a_foreign_or_newer_folder_is_refused(folder):
    (folder / "results.csv").write_text("mine")
    with pytest.raises(ValueError, match="Tempo did not write"):
        run_suite(suite("copy"), folder, InProcess())
    assert (folder / "results.csv").read_text() == "mine"
    (folder / results.FILE).write_bytes(gzip.compress(b'{"format": 99}'))
    with pytest.raises(ValueError, match="newer Tempo"):
        results.read_folder(folder)


def test_a_model_that_learns_the_validation_series_is_tuned_on_its_score_before_that(folder):
    series, labels = waves(30)
    task = tempo_env.load_recordings((series, np.random.default_rng(0).permutation(labels)))
    values = {"models": ["resonator"], "study": [{"envs": ["data"]}], "tune": True, "seeds": 1}
    chosen = Suite.checked(values | {"presentations": 400})
    assert run_suite(chosen, folder, InProcess(), {"data": task}).rows[1].status == "ok"

    records = [json.loads(path.read_text()) for path in folder.glob("runs/*.json")]
    (found,) = (record["shortfalls"] for record in records if "shortfalls" in record)
    before = [
        tempo_models.make("resonator", pooled_ridge=ridge).fit(task, 100).history[-1]
        for ridge in (1, 0.05)
    ]
    gain = before[1]["step_accuracy"] - before[0]["step_accuracy"]
    assert gain and np.sign(found["0"] - found["1"]) == np.sign(gain)


def graded(folder, grid):
    agent = f"class Tuned(Noisy):\n    grid = {grid}\n    def __init__(self, gain=1): pass\n"
    (folder / "models.py").write_text(AGENTS + agent)
    return suite("models.py:Tuned", seeds=1, tune=True)


@pytest.mark.parametrize(
    "grid", ["{'gain': [1, 2]}", "[]", "[1, 2]", "[{}, {'gian': 2}]", "[{'gain': {1}}]", "[{}] * 3"]
)
def test_an_unusable_grid_is_refused_when_the_suite_tunes(folder, grid):
    with pytest.raises(ValueError, match="grid"):
        plan(graded(folder, grid), {})
    assert plan(suite("models.py:Tuned"), {})


def test_a_grid_of_one_is_used_and_a_tuple_is_a_grid(folder):
    assert plan(graded(folder, "[{'gain': 2}]"), {})[-1].job.chosen == {"gain": 2}
    assert plan(graded(folder, "({}, {'gain': 2})"), {})[-1].tuning.grid == ({}, {"gain": 2})


def test_a_modules_own_grid_is_the_one_tried(folder):
    (folder / "net.py").write_text(
        "from torch import nn\nclass Net(nn.Linear):\n    grid = [{}, {'bias': False}]\n"
        "    def __init__(self, n_inputs, n_outputs, bias=True):\n"
        "        super().__init__(n_inputs, n_outputs, bias)\n"
    )
    assert plan(suite("net.py:Net", tune=True), {})[-1].tuning.grid == ({}, {"bias": False})


def test_episodes_limit_the_test_series_and_never_repeat_one():
    tasks = {"data": tempo_env.load_recordings(waves(20), waves(12, seed=1))}
    for episodes, used in ((None, 12), (5, 5), (50, 12)):
        chosen = load_suite("recordings").narrowed(["data"], ["copy"], {}, episodes=episodes)
        assert {run.job.episodes for run in plan(chosen, tasks)} == {used}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"presentations": 5, "training_steps": 5}, "not both"),
        ({"study": [{"envs": ["TempoWall-v0"], "sweep": {"steps": []}}]}, "no levels"),
        ({"study": [{"envs": ["TempoWall-v0"]}, {"conditions": {"steps": 8}}]}, "names no env"),
    ],
)
def test_a_suite_key_that_could_not_take_effect_is_refused(values, message):
    with pytest.raises(ValueError, match=message):
        Suite.checked({"models": ["copy"]} | values).narrowed([], [], {})


def test_the_default_workers_keep_to_a_containers_limit(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 37)
    assert LocalPool()._size == 37


def test_an_empty_cluster_says_that_it_waits_and_a_lost_scheduler_keeps_the_runs(folder, caplog):
    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": False}
    options |= {"protocol": "tcp", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, threads_per_worker=1, **options) as cluster:

        def scale_when_told():
            wait_for(lambda: "no workers; waiting" in caplog.text)
            cluster.scale(1)

        class Doomed(ClusterPool):
            def run(self, work, items, started):
                if len(items) > 1:  # the yardstick has been run
                    cluster.close()
                yield from super().run(work, items, started)

        threading.Thread(target=scale_when_told, daemon=True).start()
        with (
            closing(Doomed(cluster.scheduler_address, patience=3)) as pool,
            pytest.raises(ConnectionError, match="lost the Dask scheduler"),
        ):
            run_suite(suite("copy"), folder / "out", pool)
    assert [row.model for row in results.read_folder(folder / "out")] == ["ideal"]
