"""Results of format 1 open whole, with the skills of today.

Tempo 0.1.1 wrote format1.json.gz. It has `copy`, `memoryless` and the yardstick on 40 episodes of
TempoObjects-v0, and on three made-up files whose labels have these shares and lengths:

    two.csv     abnormal 30% of 8 samples, normal 70% of 12
    three.csv   a 20%, b 50%, c 30%, all of 8
    ragged.csv  a 20% of 8, b 50% of 6, c 30% of 20
"""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tempo_models
from tempo_bench.evaluation.adapter import adapt
from tempo_bench.evaluation.measures import measure
from tempo_bench.report.benchmark import LOST_FLOOR_NOTE, summary_text
from tempo_bench.report.summary import by_cell, runs_of
from tempo_bench.results import folder as results
from tempo_bench.results.files import read_rows
from tempo_bench.results.format1 import upgraded_row
from tempo_bench.results.table import frame
from tempo_env import get_task

FILE = Path(__file__).with_name("format1.json.gz")


def stored_rows():
    return json.loads(gzip.decompress(FILE.read_bytes()))["rows"]


def table(env):
    return frame([row for row in read_rows(FILE) if row.env == env]).set_index("model")


def test_all_but_the_floor_is_kept():
    for old, new in zip(stored_rows(), [row.as_json() for row in read_rows(FILE)], strict=True):
        for row in (old, new):
            del row["copy_accuracy"], row["blocks"]["copy_accuracy"]
        new["blocks"] = {name: new["blocks"][name] for name in old["blocks"]}
        assert json.dumps({name: new[name] for name in old}) == json.dumps(old)


@pytest.mark.parametrize(
    ("env", "first", "floor", "labels"),
    [("two.csv", 0.3 * 8 / 10.8, 0.7 * 12 / 10.8, 2), ("three.csv", 0.2, 0.5, 3)],
)
def test_recordings_get_the_best_constant_answer_as_their_floor(env, first, floor, labels):
    copy, ceiling = table(env).loc["copy"], table(env).loc["nearest-neighbour", "step_accuracy"]
    assert copy["copy_accuracy"] == pytest.approx(floor)
    assert copy["category_skill"] == pytest.approx((first - floor) / (ceiling - floor))
    assert copy["balanced_accuracy"] == pytest.approx(1 / labels)


def test_a_floor_that_was_not_kept_gives_no_skill_and_a_note():
    assert table("ragged.csv")["category_skill"].isna().all()
    assert LOST_FLOOR_NOTE in summary_text(read_rows(FILE))
    assert by_cell(runs_of(read_rows(FILE)))["step_accuracy_low"].notna().all()


def test_a_built_in_task_gets_what_a_new_run_stores():
    old = table("TempoObjects-v0").loc["copy"]
    new = measure(adapt(tempo_models.make("copy")), get_task("TempoObjects-v0"), 40, traced=False)
    assert old["copy_accuracy"] == new["copy_accuracy"]
    for name, values in new["blocks"].items():
        assert getattr(old["blocks"], name) == pytest.approx(values, abs=1e-5)


def test_upgrading_a_folder_corrects_its_csv(tmp_path):
    (tmp_path / results.FILE).write_bytes(FILE.read_bytes())
    results.upgrade_folder(tmp_path)
    written = pd.read_csv(tmp_path / "results.csv").set_index(["env", "model"])
    assert written.loc[("three.csv", "copy"), "copy_accuracy"] == pytest.approx(0.5)


def test_a_users_simulated_task_gets_an_estimate_from_its_confusion_matrix():
    row = next(row for row in stored_rows() if row["env"] == "TempoObjects-v0")
    row |= {"env": "mine.toml", "copy_accuracy": 0.2, "confusion": np.diag([8, 8, 24]).tolist()}
    assert upgraded_row(row)["copy_accuracy"] == pytest.approx(0.6)
