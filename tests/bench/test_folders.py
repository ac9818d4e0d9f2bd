"""A results folder stays true when its data changes, and when its own files are damaged."""

import base64
import gzip
import json

import pandas as pd
import pytest

import tempo_env
from helpers import waves
from suites import InProcess, suite
from tempo_bench.results import folder as results
from tempo_bench.results.files import read_rows
from tempo_bench.results.table import frame
from tempo_bench.runner.run import run_suite
from tempo_bench.util.exports import replace_exports


def run(folder, *models, tasks=None, **more):
    return run_suite(suite(*models, **more), folder, InProcess(), tasks)


def table(folder):
    rows = frame(results.read_folder(folder))
    names = ["env", "trained_on", "condition", "model", "seed", "mse", "category_skill"]
    return rows[names].sort_values(names, ignore_index=True)


def recordings(seed):
    """Other training series for each seed, and the same test series."""
    return {"a.csv": tempo_env.load_recordings(waves(20, seed=seed), waves(10, seed=9))}


def walls(noise):
    return {"a.csv": tempo_env.get_task("TempoWall-v0", sensor_noise=noise / 10)}


@pytest.mark.parametrize("tasks", [recordings, walls])
def test_rows_from_before_a_file_changed_leave_and_their_runs_stay(tmp_path, tasks):
    run(tmp_path, "copy")
    run(tmp_path, "memoryless", env="a.csv", tasks=tasks(1))
    replace_exports(tmp_path, {"tables/scores.csv": b"from the old data"})
    other_condition = [{"envs": ["a.csv"], "conditions": {"steps": 9}}]
    assert run(tmp_path, "copy", study=other_condition, tasks=tasks(2)).replaced >= 2

    rows = pd.read_csv(tmp_path / "results.csv").groupby("env")
    assert "memoryless" not in set(rows.get_group("a.csv")["model"])
    assert set(rows.get_group("a.csv")["condition"]) == {"steps=9"}
    assert len(rows.get_group("TempoWall-v0")) == 2
    assert not (tmp_path / "tables/scores.csv").exists()

    before = table(tmp_path)
    for name in (results.FILE, results.SPARE):
        (tmp_path / name).unlink()
    assert table(tmp_path).equals(before)
    assert run(tmp_path, "memoryless", env="a.csv", tasks=tasks(1)).reused == 3


def test_old_exports_are_removed_and_the_users_files_are_not(tmp_path):
    names = ["figures/old.png", "figures/edited.png", "tables/data.csv", "report.html"]
    replace_exports(tmp_path, dict.fromkeys(names, b"Tempo's"))
    mine = ["figures/edited.png", "figures/mine.png", "tables/claims.csv"]
    for name in mine:
        (tmp_path / name).write_text("mine")
    replace_exports(tmp_path, {"report.html": b"new"})
    assert sorted(tmp_path.glob("*/*")) == [tmp_path / name for name in mine]


def test_without_a_manifest_a_figure_is_tempos_only_if_the_report_shows_it(tmp_path):
    (tmp_path / "figures").mkdir()
    for name in ("old.png", "old.pdf", "mine.png", "mine.pdf"):
        (tmp_path / "figures" / name).write_text(name)
    picture = b"data:image/png;base64," + base64.b64encode(b"old.png")
    (tmp_path / "report.html").write_bytes(b"<title>Tempo benchmark</title>" + picture)
    replace_exports(tmp_path, {"report.html": b"new"})
    assert {path.stem for path in tmp_path.glob("figures/*")} == {"mine"}


@pytest.mark.parametrize("lost", ["truncated", "missing", "with its spare", "as 0.1 stored it"])
def test_a_lost_results_file_is_rebuilt(tmp_path, caplog, lost):
    study = [{"envs": ["TempoWall-v0"], "conditions": {"steps": 8}, "test": {"phase": [0.25, 0.5]}}]
    run(tmp_path, "memoryless", study=study, presentations=30)
    run(tmp_path, "memoryless", "copy", study=study)
    before, file = table(tmp_path), tmp_path / results.FILE
    file.write_bytes(file.read_bytes()[:100])
    if lost != "truncated":
        file.unlink()
    if lost not in ("truncated", "missing"):
        (tmp_path / results.SPARE).unlink()
    if lost == "as 0.1 stored it":
        records = {path: json.loads(path.read_text()) for path in tmp_path.glob("runs/*.json")}
        for path in sorted(records, key=lambda path: records[path]["finished"]):
            for name in ("heads", "finished", "checksum", "reads"):
                records[path].pop(name, None)
            if records[path]["settings"]["presentations"] == 30:
                path.unlink()
            else:
                path.write_text(json.dumps(records[path]))
    pd.testing.assert_frame_equal(table(tmp_path), before)
    assert "rebuilding" in caplog.text and read_rows(file)


@pytest.mark.parametrize("change", [{"mse": "low"}, {"seed": None}, {"blocks": {}}])
def test_a_row_that_breaks_the_schema_counts_as_damage(tmp_path, change):
    run(tmp_path, "copy", seeds=1)
    before, file = table(tmp_path), tmp_path / results.FILE
    content = json.loads(gzip.decompress(file.read_bytes()))
    content["rows"][-1] |= change
    file.write_bytes(gzip.compress(json.dumps(content).encode()))
    with pytest.raises(ValueError, match="is damaged"):
        read_rows(file)
    pd.testing.assert_frame_equal(table(tmp_path), before)


def test_a_row_says_which_yardstick_it_is_measured_against(tmp_path):
    study = [{"envs": ["TempoWall-v0", "a.csv"], "conditions": {"steps": 8}}]
    run(tmp_path, "copy", "nearest-neighbour", study=study, seeds=1, tasks=recordings(1))
    rows = results.read_folder(tmp_path)
    assert [(row.model, row.yardstick, row.measured_against) for row in rows] == [
        ("ideal", True, "ideal"),
        ("copy", False, "ideal"),
        ("nearest-neighbour", False, "ideal"),
        ("nearest-neighbour", True, "nearest-neighbour"),
        ("copy", False, "nearest-neighbour"),
    ]
    assert rows[-1].facts["test series"] == 10 and not rows[1].facts
    yardsticks = [rows[0]] * 3 + [rows[3]] * 2
    assert frame(rows)["yardstick_mse"].tolist() == [row.measures.mse for row in yardsticks]


@pytest.mark.parametrize("suffix", [".json", ".safetensors"])
@pytest.mark.parametrize("fault", ["missing", "truncated", "one digit"])
def test_a_damaged_run_or_model_is_made_again(tmp_path, caplog, suffix, fault):
    row = run(tmp_path, "memoryless").rows[-1]
    path, before = (tmp_path / row.model_file).with_suffix(suffix), table(tmp_path)
    content = bytearray(path.read_bytes())
    content[content.index(b"0.", content.index(b"mse")) + 3] ^= 1
    path.unlink()
    if fault != "missing":
        path.write_bytes(content if fault == "one digit" else content[:50])
    if suffix == ".safetensors":
        results.read_source(str(tmp_path))
        assert path.name in caplog.text
        caplog.clear()

    assert run(tmp_path, "memoryless").reused == 2
    assert path.name in caplog.text or (suffix, fault) == (".json", "missing")
    assert run(tmp_path, "memoryless").reused == 3 and table(tmp_path).equals(before)
