import numpy as np
import pytest

import tempo_models
from helpers import STILL
from tempo_bench import evaluate
from tempo_env import Task, Wall, sample

LEVELS = [[1.0, 1.1, 1.2, 1.0], [1.0, 1.2, 1.1, 1.15]]


def enumerated(readings, presentations, distances):
    """The exact filter over (label, phase, distance), with a fresh draw after every four steps."""
    heights = np.array([[np.roll(levels, -phase) for phase in range(4)] for levels in LEVELS])
    true = (distances[:, None, None, None] - heights) / 2.5
    for t, reading in enumerate(readings):
        if t % 4 == 0:
            weights = np.ones(true.shape[:3])
        now = true[..., t % 4]
        weights = weights * (abs(reading / now - 1) <= 0.1) / now
        weights /= weights.sum()
        switches = t % 4 == 3 and t + 1 < 4 * presentations
        following = true.mean() if switches else (weights * true[..., (t + 1) % 4]).sum()
        yield [following, *weights.sum(axis=(0, 2))]


@pytest.mark.parametrize(("presentations", "distance"), [(1, 2.5), (2, 2.5), (1, [2.2, 2.8])])
def test_it_equals_exact_enumeration(presentations, distance):
    task = Task(
        {label: Wall.from_levels(levels) for label, levels in enumerate(LEVELS)},
        steps=4, sensor_noise=0.1, translation_noise=0,
        presentations=presentations, distance=distance,
    )  # fmt: skip
    readings = sample(task, 20, seed=0).readings[:, :-1]
    distances = np.linspace(np.min(distance), np.max(distance), 4001 if np.ndim(distance) else 1)
    exact = [list(enumerated(row, presentations, distances)) for row in readings]
    ours = tempo_models.make("ideal").fit(task).run(readings)
    # A switch brings resampling; a varied distance takes the density at each region's centroid.
    tolerance = 0.05 if np.ndim(distance) else 0.02 if presentations > 1 else 1e-5
    np.testing.assert_allclose(ours, exact, atol=tolerance)
    assert abs(ours - exact).mean() < tolerance / 5


@pytest.mark.parametrize(
    ("env", "conditions", "ratio", "accuracy"),
    [
        ("TempoWall-v0", {}, 0.33, 0.984),
        ("TempoObjects-v0", {}, 0.21, 0.99),
        ("TempoObjects-v0", {"distance": [2, 3], "size": [0.5, 1.8]}, 0.28, 0.935),
    ],
)
def test_it_is_near_the_reference_values(env, conditions, ratio, accuracy):
    scores = evaluate(tempo_models.make("ideal"), env, 250, **conditions)
    assert scores.mse / scores.copy_mse == pytest.approx(ratio, rel=0.15)
    assert scores.step_accuracy == pytest.approx(accuracy, abs=0.015)
    assert scores.final_accuracy > 0.99


def test_without_noise_it_becomes_certain():
    batch = sample("TempoObjects-v0", 20, seed=0, **STILL)
    actions = tempo_models.make("ideal").fit("TempoObjects-v0", **STILL).run(batch.readings[:, :16])
    assert actions[:, -1, 0] == pytest.approx(batch.readings[:, 16], abs=1e-5)
    assert actions[np.arange(20), -1, 1 + batch.labels[:, 0]] == pytest.approx(1)


def test_choosing_where_to_look_wins_the_search():
    active = evaluate(tempo_models.make("ideal-active"), "TempoSearch-v0", 25)
    passive = evaluate(
        tempo_models.make("ideal"), "TempoSearch-v0", 300, fixed_controls={"speed": 1}
    )
    assert active.final_accuracy >= 0.95 and active.steps_used < 10
    assert 0.55 < passive.final_accuracy < 0.72
