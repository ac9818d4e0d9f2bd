"""Sentinels and stray spikes are dropped, and peaks that are the signal are kept."""

import numpy as np
import pytest

import tempo_models
from tempo_bench import evaluate, label_series
from tempo_env import load_recordings, sample


def sines(count=40, seed=0, length=30):
    kinds = np.arange(count) % 2
    clean = np.sin(np.outer(np.array([0.15, 0.3])[kinds], np.arange(length)))
    return clean + np.random.default_rng(seed).normal(0, 0.1, clean.shape), kinds


def with_values(data, places, values):
    series = data[0].copy()
    series[places] = values
    return series, data[1]


FAULTS = {
    "one sentinel": ((0, 5), -9999),
    "first sample": ((0, 0), 1e6),
    "late sample": ((3, -2), -40),
    "a modest spike": ((3, 7), 8),
    "the largest floats": (([0, 1], [4, 9]), [1.7e308, -1.7e308]),
    "several of all sizes": (([0, 2, 4, 5, 5], [3, 8, 9, 1, 20]), [30, -500, 1e4, 1e9, -1e20]),
    "a dropout": ((2, slice(5, 25)), -32768),
    "a code in every series": ((np.arange(40), np.arange(40) % 29), -999),
    "a huge spike in every series": ((np.arange(40), 7), np.geomspace(1e4, 1e7, 40)),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_a_missing_value_in_training_and_in_test(name):
    places, values = FAULTS[name]
    faulty, gapped = (
        load_recordings(*(with_values(sines(seed=seed), places, fill) for seed in (0, 1)))
        for fill in (values, np.nan)
    )
    assert faulty.units == gapped.units
    for split in ("train", "validation", "test"):
        found, wanted = (sample(task, 40, seed=0, split=split) for task in (faulty, gapped))
        np.testing.assert_equal((found.readings, found.targets), (wanted.readings, wanted.targets))
    count = faulty.facts()["sentinels and stray spikes read as missing"]
    assert count == gapped.facts()["missing values"]


def test_a_burst_of_garbage_is_dropped_but_a_larger_series_is_only_clipped():
    burst, larger = sines(2, length=100)[0]
    burst[40:46] = [1e5, -3e6, 2e4, 7e8, -1e3, 5e5]
    facts = load_recordings(sines(), ([burst, 8 * larger], [0, 1])).facts()
    assert facts["sentinels and stray spikes read as missing"] == 6
    assert facts["test values beyond the sensor's range"] > 50


def test_a_sentinel_is_found_with_one_series_of_each_class():
    series = sines(6)[0]
    task = load_recordings((with_values((series, None), (0, 5), 500)[0], range(6)), sines(6))
    assert task.units.span < 3


def test_a_series_in_the_wrong_units_does_not_take_up_the_scale():
    series, labels = sines()
    series[7] *= 1000
    assert load_recordings((series, labels), sines(seed=1)).units.span < 10


def peaks(rows, heights, noise, count=100):
    """Quiet series, of which `rows` have one peak."""
    generator = np.random.default_rng(0)
    series = generator.normal(0, noise, (count, 200))
    series[rows, generator.integers(200, size=len(rows))] = heights
    return series


EVERY, TWO_CLASSES = np.arange(100), np.arange(100) % 2
BEATS = np.exp(-(((np.arange(500) + EVERY[:, None]) % 250 - 125) ** 2) / 8.0)
SIGNALS = {
    "height tells the class": (peaks(EVERY, 50 + 50 * TWO_CLASSES, 0.01), TWO_CLASSES),
    "one class has peaks": (peaks(EVERY[::2], -1e4, 0.01), TWO_CLASSES),
    "a rare class has peaks": (peaks(EVERY[:3], [40, 100, 150], 0.1), EVERY < 3),
    "part of a class has peaks": (peaks(EVERY[:30:2], 100, 0.1), TWO_CLASSES),
    "constant but for two peaks": (peaks(EVERY[:2], 5, 0), TWO_CLASSES),
    "heartbeats": (BEATS * (1 + TWO_CLASSES[:, None]), TWO_CLASSES),
    "a lone series is larger": (sines(5)[0] * [[1], [1], [1], [1], [50]], range(5)),
}


@pytest.mark.parametrize("name", SIGNALS)
def test_peaks_that_are_the_signal_set_the_scale(name):
    data = SIGNALS[name]
    task = load_recordings(data, data)
    assert task.units == pytest.approx((data[0].min(), np.ptp(data[0])))
    assert task.facts()["sentinels and stray spikes read as missing"] == 0


def test_among_real_peaks_a_sentinel_is_dropped_and_a_taller_peak_is_not():
    series = peaks(EVERY, 10, 0.1)
    series[0, 0] = 1e6
    task = load_recordings((series, TWO_CLASSES), ([[0, 50, 0, 1e6, 0]], [0]))
    assert task.units.span < 11
    assert (sample(task, 1, split="test").readings[0, :5] > 0.9).tolist() == [0, 1, 0, 0, 0]


@pytest.mark.parametrize("name", ["esn", "resonator", "nearest-neighbour"])
def test_a_saved_model_ignores_faults_in_new_series(name, tmp_path):
    task = load_recordings(with_values(sines(), (0, 5), -9999), sines(seed=1))
    tempo_models.make(name).fit(task, 300).save(tmp_path / "m")
    model = tempo_models.load(tmp_path / "m")
    new = with_values(sines(seed=2), (slice(None), 20), 1e5)
    table = label_series(model, new[0])
    assert table["label"].tolist() == list(map(str, new[1]))
    assert (table["ignored"] == 1).all() and not table["clipped"].any()
    assert evaluate(model, load_recordings(sines(seed=3), new)).final_accuracy == 1
