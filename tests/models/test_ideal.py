import itertools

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
    # A switch or a varied distance brings resampling.
    tolerance = 0.02 if np.ndim(distance) or presentations > 1 else 1e-5
    np.testing.assert_allclose(ours, exact, atol=tolerance)
    assert abs(ours - exact).mean() < tolerance / 5


def noise_free_lap(env, label, steps, angle):
    """One lap's true readings from phase 0. The env gives them shrunk, so that none is clipped."""
    still = {"sensor_noise": 0, "translation_noise": 0, "phase": 0, "steps": steps, "scale": 0.2}
    batch = sample(env, 30, seed=0, fixed_controls={"angle": angle}, **still)
    episode = list(batch.labels[:, 0]).index(label)
    lap = np.roll(batch.readings[episode, 1:].astype(float), 1) / 0.2
    return lap, batch.draws["size"][episode, 0]


def midpoints(ends, count):
    return [ends] if np.ndim(ends) == 0 else np.linspace(*ends, 2 * count + 1)[1::2]


def mean_clipped(true, noise):
    """The mean of min(x, 1) for x uniform within `noise` of `true`, from its antiderivative."""
    low, high = true * (1 - noise), true * (1 + noise) + 1e-9
    integral = [np.where(x < 1, x * x / 2, x - 0.5) for x in (low, high)]
    return (integral[1] - integral[0]) / (high - low)


def on_a_grid(env, batch, conditions, points):
    """Bayes' rule over every label, speed and start, and a grid of distance, size and scale."""
    noise, angle = conditions["sensor_noise"], conditions.get("fixed_controls", {}).get("angle", 0)
    ranges = [conditions.get(*c) for c in (("distance", 2.5), ("size", np.nan), ("scale", 1.0))]
    count = round(points ** (1 / max(sum(map(np.ndim, ranges)), 1)))
    distance, size, scale = (a.ravel() for a in np.meshgrid(*(midpoints(r, count) for r in ranges)))
    n_labels, times = batch.labels.max() + 1, np.arange(max(conditions["steps"]) + 1)
    paths, labels, laps = [], [], []
    for label, steps in itertools.product(range(n_labels), conditions["steps"]):
        tilted, own_size = noise_free_lap(env, label, steps, angle)
        straight, _ = noise_free_lap(env, label, steps, 0)
        for start in range(steps):
            path = np.append(straight[start], tilted[(start + times[1:]) % steps])
            heights = np.outer(2.5 * (1 - path), np.nan_to_num(size / own_size, nan=1))
            paths.append(scale * np.maximum(distance - heights, 0) / 2.5)
            labels.append(label)
            laps.append(steps)
    true = np.stack(paths, axis=1).reshape(len(times), -1)
    labels, laps = np.repeat(labels, len(scale)), np.repeat(laps, len(scale))
    expected = mean_clipped(true, noise)

    answers = []
    for readings, length in zip(batch.readings, batch.lengths, strict=True):
        alive, weights = np.arange(len(laps)), 1 / laps
        for t, reading in enumerate(readings[:length]):
            now = np.maximum(true[t, alive], 1e-12)
            if reading == 0:
                likelihood = true[t, alive] == 0
            elif reading == 1:
                likelihood = np.clip((now * (1 + noise) - 1) / (2 * noise * now), 0, 1)
            else:
                likelihood = (abs(reading / now - 1) <= noise) / now
            weights = weights * likelihood * (t < laps[alive])
            alive, weights = alive[weights > 0], weights[weights > 0] / weights.sum()
            posterior = np.bincount(labels[alive], weights, n_labels)
            answers.append([weights @ expected[t + 1, alive], *posterior])
    return np.array(answers)


OBJECTS, WALL = "TempoObjects-v0", "TempoWall-v0"
DISTANCE, SIZE, SCALE = {"distance": [2, 3]}, {"size": [0.5, 1.8]}, {"scale": [0.5, 1.5]}
REGIMES = {
    "distance": (OBJECTS, 1.0, DISTANCE),
    "size": (OBJECTS, 0.5, SIZE),
    "scale": (OBJECTS, 0.5, SCALE),
    "distance and size": (OBJECTS, 1.0, DISTANCE | SIZE),
    "distance and scale": (OBJECTS, 0.7, DISTANCE | SCALE),
    "size and scale": (OBJECTS, 0.7, SIZE | SCALE),
    "all three": (OBJECTS, 0.7, DISTANCE | SIZE | SCALE),
    "reaching the path": (WALL, 0.5, {"distance": [0.5, 2.5]}),
    "clipped": (WALL, 0.2, DISTANCE),
    "clipped at the default noise": (WALL, 0.05, DISTANCE),
    "tilted": (OBJECTS, 1.0, {"fixed_controls": {"angle": 0.3}}),
}


@pytest.mark.parametrize("regime", REGIMES)
def test_it_follows_bayes_rule_on_a_fine_grid(regime):
    env, noise, varied = REGIMES[regime]
    conditions = {"sensor_noise": noise, "translation_noise": 0, "steps": [12, 20], **varied}
    batch = sample(env, 6, seed=0, **conditions)
    exact = on_a_grid(env, batch, conditions, points=1000)
    observer = tempo_models.make("ideal").fit(env, **conditions)
    error = abs(observer.run(batch.readings[:, :-1], batch.lengths)[batch.labels >= 0] - exact)
    assert error[:, 0].mean() < 0.002
    assert error[:, 1:].mean() < 0.012


def test_its_probabilities_are_calibrated_at_high_noise():
    conditions = {"sensor_noise": 1, "steps": 48, **DISTANCE}
    batch = sample(OBJECTS, 100, seed=0, **conditions)
    observer = tempo_models.make("ideal", particles=512).fit(OBJECTS, **conditions)
    posterior = observer.run(batch.readings[:, :-1])[:, -1, 1:].astype(float)
    # If it is calibrated, the log probability of the true label averages minus the entropy.
    logs = np.log(posterior + 1e-6)
    surprise = (posterior * logs).sum(axis=1) - logs[np.arange(100), batch.labels[:, 0]]
    assert abs(surprise.mean()) < 3 * surprise.std() / np.sqrt(100)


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
