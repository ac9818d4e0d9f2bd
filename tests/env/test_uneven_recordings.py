"""Series of very different lengths, and classes with a single series."""

import tracemalloc

import numpy as np
import pytest

import tempo_models
from helpers import small
from tempo_bench import evaluate, label_series
from tempo_env import load_recordings, sample
from tempo_env.sampling import Stream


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


@pytest.mark.parametrize("name", ["resonator", "esn", "nearest-neighbour", "elman-paper"])
def test_memory_does_not_grow_as_count_times_longest(name):
    count, longest = 2000, 10_000
    data = uneven(count, longest)
    task = load_recordings(data, uneven(count, longest, seed=1))

    def use(task, series):
        model = small(name).fit(task, 600)
        evaluate(model, task)
        label_series(model, series)

    use(load_recordings(uneven(8, 12)), data[0][:2])  # compiles the kernels
    one_padded_array = 4 * count * longest
    assert peak_bytes(lambda: use(task, data[0])) < one_padded_array / 2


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
