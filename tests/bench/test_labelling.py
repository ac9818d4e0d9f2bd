"""Labelling new series: under the conditions of training, and from files without labels."""

import sys
from functools import cache

import numpy as np
import pytest

import tempo_models
from helpers import small, waves
from tempo_bench import cli, evaluate, label_series
from tempo_env import load_recordings


@pytest.mark.parametrize(
    "conditions",
    [
        {},
        {"steps": 9},
        {"scale": 0.5, "distance": 3},
        {"phase": 0.4},
        {"budget": 6},
        {"controls": ["speed"], "fixed_controls": {"speed": 0.6}},
    ],
)
def test_labels_are_the_answers_that_evaluate_scores(conditions):
    generator = np.random.default_rng(0)
    train, test = ([generator.random(20 + i % 5) for i in range(40)] for _ in range(2))
    labels = np.arange(40) % 4
    model = small("esn").fit(load_recordings((train, labels), (test, labels)), 200, **conditions)
    answers = label_series(model, test)["label"]
    assert answers.nunique() > 1
    task = load_recordings((train, labels), (test, answers))
    assert evaluate(model, task, **conditions).final_accuracy == 1


def test_noise_in_training_does_not_make_labels_depend_on_the_order_of_series():
    series = waves(seed=1)[0]
    model = small("esn").fit(load_recordings(waves()), 200, steps=[8, 10, 12], sensor_noise=0.2)
    forward, backward = (label_series(model, s)["score fast"] for s in (series, series[::-1]))
    assert forward.tolist() == pytest.approx(backward.tolist()[::-1], abs=1e-5)


@cache
def trained(kind):
    """A model with the labels 0 and 1, and its training series."""
    series = np.random.default_rng(0).normal(size=(12, 8)).round(3)
    if kind == "from zero":
        series[:, 0] = 0
    elif kind == "binary":
        series = (series > 0) * 1.0
    rows = [*series[:-1], series[-1, :6]] if kind == "uneven" else series
    task = load_recordings((rows, np.arange(12) % 2), (series[:1], [0]))
    return tempo_models.make("nearest-neighbour").fit(task), series


def saved(folder, series, first=None):
    table = series if first is None else np.column_stack([np.resize(first, len(series)), series])
    np.savetxt(folder / "new.csv", table, delimiter=",", fmt="%g")
    return folder / "new.csv"


@pytest.mark.parametrize("kind", ["plain", "from zero", "binary", "uneven"])
@pytest.mark.parametrize("first", [None, [0, 1]])
def test_the_first_column_is_told_from_firm_evidence(kind, first, tmp_path):
    model, series = trained(kind)
    table = label_series(model, saved(tmp_path, series, first))
    assert ("given_label" in table) == (first is not None)
    assert table["label"].tolist() == label_series(model, series)["label"].tolist()


@pytest.mark.parametrize(
    ("kind", "first", "samples"),
    [
        ("plain", [0, 1], 7),  # as wide as a series without a label
        ("plain", [0, 1, 2], 8),  # a new class
        ("plain", range(12), 8),  # row numbers
        ("from zero", [0], 8),
        ("uneven", [1], 8),
        ("uneven", [7], 8),  # all of a new class
        ("binary", range(12), 5),
        ("binary", [0, 1], 5),
    ],
)
def test_a_first_column_in_doubt_is_refused_until_the_user_says(kind, first, samples, tmp_path):
    model, series = trained(kind)
    path = saved(tmp_path, series[:, :samples], first)
    with pytest.raises(ValueError, match=r"labels or the first samples.*--unlabelled"):
        label_series(model, path)
    whole_rows = np.loadtxt(path, delimiter=",")
    for labelled, meant in ((True, whole_rows[:, 1:]), (False, whole_rows)):
        table = label_series(model, path, labelled=labelled)
        assert ("given_label" in table) == labelled
        assert table["label"].tolist() == label_series(model, meant)["label"].tolist()


def test_the_users_word_may_not_contradict_a_header(tmp_path):
    (tmp_path / "new.csv").write_text("label,v1,v2\n0,1.5,2.5\n")
    with pytest.raises(ValueError, match="has labels according to its header"):
        label_series(trained("plain")[0], tmp_path / "new.csv", labelled=False)


def test_the_command_takes_the_users_word(tmp_path, monkeypatch):
    model, series = trained("from zero")
    model.save(tmp_path / "m")
    path = saved(tmp_path, series, [0])
    monkeypatch.chdir(tmp_path)
    for flags, status in (([], 2), (["--labelled"], 0)):
        monkeypatch.setattr(sys, "argv", ["tempo", "predict", "m", str(path), *flags])
        with pytest.raises(SystemExit) as end:
            cli.main()
        assert end.value.code == status
    assert "given_label" in (tmp_path / "new-predictions.csv").read_text()
