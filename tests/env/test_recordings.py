import numpy as np
import pandas as pd
import pytest
import torch

import tempo_models
from helpers import waves, write_wide
from tempo_bench import evaluate, label_series
from tempo_env import load_recordings, load_task, sample
from tempo_env.envs.single import TempoEnv
from tempo_env.recordings.loading import read_recordings

SERIES = [[1.5, -2, np.nan, 4], [0.25, 1, 2], [7, 8.5, 9, 10]]
WIDE = "a,1.5,-2,,4\nb,0.25,1,2\na,7,8.5,9,10\n"
LONG = "".join(
    f"s{i},{label},{t},{'' if np.isnan(value) else value}\n"
    for i, (label, values) in enumerate(zip("aba", SERIES, strict=True))
    for t, value in enumerate(values)
)
FILES = {
    "headerless.csv": WIDE,
    "header.csv": "Label,v1,v2,v3,v4\n" + WIDE,
    "numbered.csv": "CLASS,0,1,2,3\n" + WIDE,
    "last.csv": "v1,v2,v3,v4,label\n1.5,-2,NaN,4,a\n0.25,1,2,,b\n7,8.5,9,10,a\n",
    "excel.csv": "\ufeffMy trial\r\n\r\nlabel;v1;v2;v3;v4\r\n"
    + WIDE.replace(",", ";").replace(".", ",").replace("\n", "\r\n;;;;\r\n"),
    "windows.csv": "label, v1, v2, v3, v4\r\n" + WIDE.replace(",", ", ").replace("\n", "\r\n\r\n"),
    "indexed.csv": ",id,label,v1,v2,v3,v4\n"
    + "".join(f"{i},s{i},{row}" for i, row in enumerate(WIDE.splitlines(True))),
    "twice indexed.csv": ",Unnamed: 0,label,0.5,1.0,1.5,2.0\n"
    + "".join(f"{i},{i},{row}" for i, row in enumerate(WIDE.splitlines(True))),
    "extra.csv": "site,series,label,sample,value\n" + LONG.replace("s", "here,s"),
    "mac.csv": "\r" + WIDE.replace("\n", "\r"),
    "ucr.tsv": WIDE.replace(",,", ",NaN,").replace(",", "\t"),
    "ucr.txt": "  " + WIDE.replace(",,", ",NaN,").replace(",", "   "),
    "long.csv": "Series,Label,Time,Value\n" + LONG,
    "shuffled.csv": "series,label,time,value\n"
    + "".join(sorted(LONG.splitlines(True), key=lambda s: -int(s[5]))),
    "aeon.ts": "# a comment\n@problemName x\n@classLabel true a b\n@data\n"
    "1.5,-2,?,4:a\n0.25,1,2:b\n\n7,8.5,9,10:a\n",
    "numbers.ts": "@timestamps true\n@classLabel true a b\n@data\n"
    "(10,4),(2,-2),(1,1.5),(9.5,?):a\n(-1,0.25),(0,1),(1,2):b\n(3,10),(2,9),(1,8.5),(0,7):a\n",
    "dates.ts": "@timeStamps True\n@classLabel true a b\n@data\n"
    "(2020-01-02,-2),(2020-01-01 23:59:00,1.5),(2020-02-01,4),(2020-01-03,?):a\n"
    "(2020-01-01T09:30Z,1),(2020-01-01T10:00+01:00,0.25),(2020-01-01T11:00Z,2):b\n"
    "(10 days 00:00:00,10),(0 days 00:00:01,7),(2 days 00:00:00,9),(0 days 01:00:00,8.5):a\n",
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_series(name, tmp_path):
    (tmp_path / name).write_bytes(FILES[name].encode())
    found = read_recordings(tmp_path / name)
    order = np.argsort(found.names)
    np.testing.assert_equal([found.series[i].tolist() for i in order], SERIES)
    assert [found.labels[i] for i in order] == ["a", "b", "a"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "", "a.csv is empty"),
        ("a.csv", "a,1,2,3,4\na,3,4,5,6\n", "single class"),
        ("a.csv", WIDE + "b,1,x,3\n", "a.csv, line 4: 'x' is not a number"),
        ("a.csv", "series,label,value\ns,a,1\ns,b,2\n", "line 3: its series had another label"),
        ("a.csv", "series,label,time,value\ns,a,1,1\ns,a,1,2\n", "line 3: .*time twice"),
        ("a.csv", "label,t1,t10,t2\na,1,2,3\n", "line 1: t2 comes after t10"),
        ("a.csv", "label,1,10,2\na,1,2,3\n", "line 1: 2 comes after 10"),
        ("a.csv", "label,subject,t1,t2\na,1,2,3\n", "'subject' does not look like a step"),
        ("a.csv", "label,age,0.5,1.0\na,1,2,3\n", "'age' does not look like a step"),
        (
            "a.csv",
            "series,date,value,label\ns,2020-01-02,1,a\nt,2020-01-01,1,b\ns,2020-01-01,2,a\n",
            "line 4: the column 'date' may order the samples",
        ),
        ("a.csv", ",series,value,label\n1,s,1,a\n0,s,2,a\n", "line 3: the column '' may order"),
        ("a.csv", "series,axis,value,label\ns,x,1,a\ns,y,2,a\n", "line 3: the column 'axis'"),
        ("a.csv", WIDE + "Total,9,7,11,14\n", "line 4: this looks like a summary"),
        ("a.csv", 'series,label,value\ns,"a\nb",1\n', "line 2: a quoted cell runs over"),
        ("a.csv", "A title\nseries,label,value\ns,a,1\ns,a,2,3\n", "3 fields in line 4, saw 4"),
        ("a.ts", "@univariate false\n@data\n1,2:3,4:a\n", "line 1: it is multivariate"),
        ("a.ts", "@data\n1,2:3,4:a\n", "line 2: .*one channel"),
        ("a.ts", "@targetLabel true\n@data\n1,2:0.5\n", "regression"),
        ("a.ts", "@classLabel false\n@data\n1,2:3,4:\n", "line 3: .*one channel"),
        ("a.ts", "@classLabel true a\n@data\n1,2:a\n1,2:\n", "line 4: the label is missing"),
        ("a.ts", "@targetlabel false\n@data\n1,2:\n", "a.ts has no labels"),
        ("a.ts", "@timestamps true\n@data\n(1,5),(1,6):a\n", "line 3: .*the time 1 twice"),
        ("a.ts", "@timestamps true\n@data\n(1/2/2020,5),(2/1/2020,6):a\n", "line 3: .*ISO dates"),
    ],
)
def test_bad_files_name_the_cause(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        load_recordings(tmp_path / name)


@pytest.mark.parametrize(
    ("setting", "end"),
    [("@targetlabel false", ":"), ("@classLabel false", ""), ("@classLabel true None", ":")],
)
def test_a_ts_file_may_have_no_labels(setting, end, tmp_path):
    rows = "".join(f"{row}{end}\n" for row in ("1.5,-2,NaN,4", "0.25,1,2", "7,8.5,9,10"))
    (tmp_path / "a.ts").write_text(f"@problemName a\n{setting}\n@data\n{rows}")
    found = read_recordings(tmp_path / "a.ts")
    np.testing.assert_equal(([s.tolist() for s in found.series], found.labels), (SERIES, None))


def test_a_large_long_table_keeps_names_that_differ_only_as_text(tmp_path):
    values = np.random.default_rng(0).normal(size=(3, 150_000)).round(4)
    table = pd.DataFrame({"series": np.repeat(["7", "07", "7.0"], 150_000), "label": "a"})
    table.assign(value=values.ravel()).to_csv(
        tmp_path / "a.csv", index=False, lineterminator="\r\n"
    )
    found = read_recordings(tmp_path / "a.csv")
    assert found.names == ["7", "07", "7.0"]
    np.testing.assert_allclose(found.series, values, rtol=1e-14)


@pytest.mark.parametrize("place", [41, 1023, 1024, 2048, 2999])
def test_one_longer_series_far_down_is_read_whole(place, tmp_path):
    series = [np.arange(2, 602 + (i == place)) for i in range(3000)]
    found = read_recordings(write_wide(tmp_path / "a.csv", series, "ab" * 1500))
    assert list(map(len, found.series)) == list(map(len, series))


def test_none_is_a_label_but_a_missing_value(tmp_path):
    (tmp_path / "a.csv").write_text("None,1,None,3,4,5\nNA,NA,2,3,4,5\n")
    found = read_recordings(tmp_path / "a.csv")
    assert found.labels == ["None", "NA"] and np.isnan(found.series).sum() == 2


def test_the_training_file_alone_sets_labels_and_scaling():
    train = waves(labels=("a", "b", "c"))
    task = load_recordings(train, ([[1000, 2000]], ["c"]))
    assert task.units == load_recordings(train, waves(seed=1, labels=("a", "b"))).units
    assert sample(task, 1, split="test").labels.tolist() == [[2, 2]]
    assert task.facts()["test values beyond the sensor's range"] == 2
    with pytest.raises(ValueError, match="label 'd' is not among"):
        load_recordings(train, ([[1, 2]], ["d"]))


def test_a_test_series_is_replayed_as_recorded_and_gaps_are_not_scored():
    task = load_recordings(waves(), ([[0, 10, np.nan, 16, 12]], ["slow"]))
    batch = sample(task, 1, split="test")
    values = (batch.readings[0, :-1] - 0.25) * task.units.per_reading + task.units.low
    assert values == pytest.approx([0, 10, 10, 16, 12], abs=1e-4)
    error = evaluate(tempo_models.make("copy"), task).mse * task.units.per_reading**2
    assert error == pytest.approx((100 + 36 + 16) / 3, rel=1e-4)
    env = TempoEnv(task, split="test", reward="prediction")
    env.reset()
    assert [env.step([-1, 0, 0])[1] < 0 for _ in range(5)] == [True, False, True, True, False]


def test_splits_are_stratified_and_five_seeds_validate_on_each_series_once():
    task = load_recordings(waves(40))
    assert sorted(task.parts["test"].labels) == ["fast"] * 5 + ["slow"] * 5
    folds = [task.for_seed(seed).parts for seed in range(5)]
    held = [name for parts in folds for name in parts["validation"].names]
    assert len(held) == len({*held, *task.parts["test"].names}) - 10 == 30
    assert all(not {*parts["train"].names} & {*parts["validation"].names} for parts in folds)


def test_series_in_both_files_are_counted():
    series, labels = waves()
    task = load_recordings((series[:20], labels[:20]), (series[17:], labels[17:]))
    assert task.facts()["test series also in the training data"] == 3


def test_nearest_neighbour_equals_a_direct_search():
    generator = np.random.default_rng(0)
    train, test, labels = generator.random((30, 9)), generator.random((50, 9)), np.arange(30) % 3
    nearest = labels[((test[:, None] - train) ** 2).sum(axis=2).argmin(axis=1)]
    task = load_recordings((train, labels), (test, nearest))
    model = tempo_models.make("nearest-neighbour").fit(task)
    assert evaluate(model, task).final_accuracy == 1
    assert label_series(model, test)["label"].tolist() == list(map(str, nearest))
    with pytest.raises(ValueError, match="validation series too"):
        evaluate(model, task, split="validation")


@pytest.mark.parametrize("name", ["memoryless", "elman-paper", "lstm", "esn", "resonator"])
def test_scrambling_the_test_data_changes_nothing_that_is_learnt(name):
    series, labels = waves()
    series[0][3] = np.nan
    tests = waves(seed=1), ([100 * np.resize(s, 5000) for s in waves(seed=2)[0]], labels[::-1])
    first, second = (
        tempo_models.make(name).fit(load_recordings((series, labels), test), 200) for test in tests
    )
    np.testing.assert_equal(first._tensors(), second._tensors())
    assert first.history == second.history


def test_pooling_learns_from_few_series_even_if_a_class_has_only_one():
    series, labels = waves(11)
    task = load_recordings(([*series, np.arange(20.0)], [*labels, "lone"]), waves(seed=1))
    model = tempo_models.make("resonator", oscillators=8).fit(task, 300)
    assert evaluate(model, task).final_accuracy == 1


def test_a_saved_model_keeps_its_scaling_for_other_files(tmp_path):
    train, test = waves(), waves(seed=1)
    task = load_recordings(train, test)
    tempo_models.make("esn", hidden_size=30).fit(task, 300).save(tmp_path / "m")
    model = tempo_models.load(tmp_path / "m")
    other = load_recordings(([10 * s for s in train[0]], train[1]), test)
    assert evaluate(model, other) == evaluate(model, task)
    unlabelled = write_wide(
        tmp_path / "new.csv", [s[1:] for s in test[0]], [str(s[0]) for s in test[0]]
    )
    assert label_series(model, unlabelled)["label"].tolist() == test[1]


def test_a_task_file_takes_points_inline_or_from_csv(tmp_path):
    (tmp_path / "p.csv").write_text("Outline\nY;X\n0;1,5\n1;0\n-1;-1\n")
    text = '[conditions]\nsteps = 4\n[[object]]\nlabel = "a"\nfile = "p.csv"\n'
    text += "[[object]]\nlabel = 2\npoints = "
    (tmp_path / "t.toml").write_text(text + "[[1.5, 0], [0, 1], [-1, -1]]")
    task = load_task(tmp_path / "t.toml")
    assert (task.label_names, task.conditions.steps) == (("a", "2"), (4,))
    assert np.array_equal(*map(task.profile, range(len(task.labels))))
    (tmp_path / "t.toml").write_text(text + "[[0, 0], [1, 1], [1, 0], [0, 1]]")
    with pytest.raises(ValueError, match=r"t.toml, object 2 .*cross"):
        load_task(tmp_path / "t.toml")


def test_any_run_of_test_series_mixes_the_labels_and_a_full_one_takes_each_once():
    task = load_recordings(waves(), waves(60, seed=1))
    assert sorted(sample(task, 60, seed=3, split="test").draws["shape"][:, 0]) == list(range(60))
    assert evaluate(tempo_models.make("copy"), task, 10).final_accuracy == pytest.approx(
        0.5, abs=0.11
    )
    firsts = {sample(task, 1, seed=seed, split="test").draws["shape"].item() for seed in range(10)}
    assert len(firsts) > 5


def test_noise_does_not_carry_a_recording_round_to_its_start():
    ramps = [np.arange(50.0) + i for i in range(8)], ["a", "b"] * 4
    batch = sample(load_recordings(ramps, translation_noise=0.5, sensor_noise=0), 200, seed=0)
    changes = batch.targets - batch.readings[:, :-1]
    assert np.diff(batch.readings[:, :-1]).min() == 0 and np.isnan(changes[:, :-1]).any()


def test_masks_frames_and_tensors_mean_what_plain_arrays_do():
    values, labels = np.arange(12.0).reshape(4, 3), np.array([0, 1, 0, 1])
    values[0, 1] = np.nan
    for pair in (
        (np.ma.masked_equal(np.nan_to_num(values, nan=-9), -9), labels[:, None]),
        (pd.DataFrame(values).astype("Float64"), pd.DataFrame({"label": labels})),
        (torch.tensor(values), torch.tensor(labels)),
    ):
        found = read_recordings(pair)
        np.testing.assert_equal((found.series, found.labels), (list(values), list("0101")))
    with pytest.raises(ValueError, match="holds the labels"):
        read_recordings((pd.DataFrame(values).assign(label=labels), labels))
    assert len(set(read_recordings((values + 1e9, labels)).fingerprints)) == 4


def test_a_model_is_not_scored_on_series_that_it_learnt_from_another_split():
    model = tempo_models.make("nearest-neighbour").fit(load_recordings(waves()))
    with pytest.raises(ValueError, match="were in this model's training data"):
        evaluate(model, load_recordings(waves(), seed=1))


def test_a_control_that_is_given_as_zero_stays_zero():
    task = load_recordings(waves(), controls=["speed"])
    model = tempo_models.make("memoryless").fit(task, 50, fixed_controls={"speed": 1})
    neutral = evaluate(tempo_models.make("copy"), task).mse
    assert evaluate(model, task, fixed_controls={"speed": 0}).copy_mse == neutral
    assert evaluate(model, task).copy_mse != neutral
