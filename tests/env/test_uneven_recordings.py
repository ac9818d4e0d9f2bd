"""Series of very different lengths, and classes with a single series."""

import tracemalloc

import numpy as np
import pytest

import tempo_models
from helpers import small
from tempo_bench import evaluate, label_series
from tempo_env import load_recordings, sample
from tempo_env.episodes.stream import Stream
from tempo_env.recordings.loading import read_recordings


def uneven(count, longest, seed=0):
    """Short series of two frequencies, and in their midst one long one."""
    generator = np.random.default_rng(seed)
    lengths = np.where(np.arange(count) == count // 2, longest, 12)
    series = [
        np.sin(np.arange(length) * (0.3 + i % 2)) + generator.normal(0, 0.1, length)
        for i, length in enumerate(lengths)
    ]
    return series, ["slow", "fast"] * (count // 2)


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_pieces_hold_the_episodes_of_one_batch_with_little_padding():
    task = load_recordings(uneven(100, 3000), uneven(4, 12, seed=1))
    whole = sample(task, 400, seed=1)
    pieces = list(Stream(task, 1).pieces(400))
    assert whole.labels.size > 20 * whole.lengths.sum()
    assert sum(piece.labels.size for piece in pieces) < 5 * whole.lengths.sum()
    np.testing.assert_equal(
        np.concatenate([piece.targets[piece.labels >= 0] for piece in pieces]),
        whole.targets[whole.labels >= 0],
    )


@pytest.fixture(scope="module")
def lopsided():
    data = uneven(500, 40_000)
    return load_recordings(data, uneven(500, 40_000, seed=1)), data[0]


@pytest.mark.parametrize("name", ["resonator", "esn", "nearest-neighbour", "elman-paper"])
def test_memory_does_not_grow_as_count_times_longest(name, lopsided):
    task, series = lopsided

    def use():
        model = small(name).fit(task, 600)
        evaluate(model, task)
        label_series(model, series)

    use()  # compiles the kernels and indexes the series
    one_padded_array = 4 * len(series) * task.longest
    assert peak_bytes(use) < one_padded_array / 2


@pytest.mark.parametrize("place", [0, 500])
@pytest.mark.parametrize(
    ("name", "head", "row", "separator", "decimal"),
    [
        ("a.csv", "", "{label},{values}\n", ",", "."),
        ("a.csv", "My trial\r\n\r\n", '"{label}"; {values}\r\n;;\r\n', "; ", ","),
        ("a.txt", "", "  {label}  {values}\n", "  ", "."),
        ("a.ts", "@classLabel true slow fast\n@data\n", "{values}:{label}\n", ",", "."),
    ],
)
def test_a_file_with_one_long_row_is_read_without_padding(
    name, head, row, separator, decimal, place, tmp_path
):
    series, labels = uneven(1000, 10_000)
    series.insert(place, series.pop(500))
    series[3][4] = np.nan
    cells = [separator.join(f"{v:.4f}" for v in s).replace(".", decimal) for s in series]
    rows = [row.format(label=k, values=v) for k, v in zip(labels, cells, strict=True)]
    (tmp_path / name).write_bytes((head + "".join(rows)).encode())
    found = []
    assert peak_bytes(lambda: found.append(read_recordings(tmp_path / name))) < 1000 * 10_000 * 2
    assert found[0].labels == labels
    assert list(map(len, found[0].series)) == list(map(len, series))
    np.testing.assert_allclose(np.concatenate(found[0].series), np.concatenate(series), atol=6e-5)


def test_a_bad_cell_among_uneven_rows_is_named_with_its_line(tmp_path):
    (tmp_path / "a.csv").write_text("a" + ",1" * 999 + "\n" + "b,1,2,3,4\n" * 50 + "\nb,1,x,3\n")
    with pytest.raises(ValueError, match="line 53: 'x' is not a number"):
        read_recordings(tmp_path / "a.csv")


def test_seeds_trained_side_by_side_are_those_trained_alone():
    task = load_recordings(uneven(100, 3000), uneven(4, 12, seed=1))
    together = small("elman-paper").fit_seeds(task, [0, 1], 500)
    for seed, model in enumerate(together):
        np.testing.assert_equal(
            model._tensors(), small("elman-paper").fit(task, 500, seed)._tensors()
        )


def test_nearest_neighbour_follows_a_long_series_to_its_end(tmp_path):
    series, labels = uneven(100, 2000)
    twin = series[50].copy()
    twin[-100:] *= -1
    task = load_recordings(([*series, twin], [*labels, "fast"]), uneven(4, 12, seed=1))
    tempo_models.make("nearest-neighbour").fit(task).save(tmp_path / "m")
    model = tempo_models.load(tmp_path / "m")
    assert label_series(model, [series[50], twin])["label"].tolist() == ["slow", "fast"]
    readings = task.units.readings(twin)
    predictions = model.run(readings[None])[0, :, 0]
    assert predictions[-90:-1] == pytest.approx(readings[-89:], abs=1e-6)


@pytest.mark.parametrize(
    "name", ["nearest-neighbour", "resonator", "esn", "lstm", "memoryless", "elman-paper"]
)
def test_one_series_of_each_class_is_enough(name):
    generator = np.random.default_rng(0)
    series = np.arange(3)[:, None] + generator.normal(0, 0.05, (2, 3, 20))
    task = load_recordings((series[0], list("abc")), (series[1], list("abc")))
    settings = {"learning_rate": 0.3} if name == "elman-paper" else {}
    model = tempo_models.make(name, **settings).fit(task, 3000, seed=3)
    assert evaluate(model, task).final_accuracy == 1
    assert task.facts()["validation series"] == 0
