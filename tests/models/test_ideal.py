import itertools

import numpy as np
import pytest
import shapely

import tempo_models
from helpers import STILL
from tempo_bench import evaluate
from tempo_env import Task, Wall, get_task, sample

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


def ray_lengths(shape, laps, heights, degrees):
    """(laps, heights) lengths in the shape's own units, by meeting every segment. 0 inside it."""
    tilt, laps = np.exp(1j * np.radians(degrees)), laps[:, None] + 1e-10
    corners = shape.points @ [1, 1j]
    if shape.circular:
        outward = np.exp(2j * np.pi * laps)
        origins, directions = heights * outward, -outward / tilt
        corners = np.append(corners, corners[0])
        solid = corners
    else:
        left, length = corners[0].real, np.ptp(corners.real)
        origins, directions = left + laps * length + 1j * heights, -1j * tilt
        corners = np.concatenate([corners + lap * length for lap in (-1, 0, 1)])
        solid = np.append(corners, corners[[-1, 0]].real - 100j)
    lengths = np.full(origins.shape, 1e6)
    for start, end in itertools.pairwise(corners):
        # Turn the plane so that the ray runs along the real axis.
        start, end = (start - origins) / directions, (end - origins) / directions
        with np.errstate(all="ignore"):
            met = start.real + (end - start).real * start.imag / (start - end).imag
        is_hit = (start.imag * end.imag <= 0) & (met >= 0)
        lengths = np.where(is_hit, np.minimum(lengths, met), lengths)
    polygon = shapely.Polygon(np.column_stack([solid.real, solid.imag]))
    return np.where(shapely.contains_xy(polygon, origins.real, origins.imag), 0, lengths)


def midpoints(ends, count):
    return [ends] if np.ndim(ends) == 0 else np.linspace(*ends, 2 * count + 1)[1::2]


def mean_clipped(true, noise):
    """The mean of min(x, 1) for x uniform within `noise` of `true`, from its antiderivative."""
    low, high = true * (1 - noise), true * (1 + noise) + 1e-9
    integral = [np.where(x < 1, x * x / 2, x - 0.5) for x in (low, high)]
    return (integral[1] - integral[0]) / (high - low)


def on_a_grid(env, batch, conditions, points):
    """Bayes' rule over every label, speed and start, and a grid of distance, size and scale."""
    task, noise = get_task(env), conditions["sensor_noise"]
    sensors, controls = conditions.get("sensors", [0]), conditions.get("fixed_controls", {})
    turned, raised = 60 * controls.get("angle", 0), 1 + 0.8 * controls.get("distance", 0)
    ranges = [conditions.get(*c) for c in (("distance", 2.5), ("size", np.nan), ("scale", 1.0))]
    count = round(points ** (1 / max(sum(map(np.ndim, ranges)), 1)))
    distance, size, scale = (a.ravel() for a in np.meshgrid(*(midpoints(r, count) for r in ranges)))
    times = np.arange(max(conditions["steps"]) + 1)
    paths, labels, laps = [], [], []
    for (label, shape), steps in itertools.product(enumerate(task.shapes), conditions["steps"]):
        stretch = np.nan_to_num(size / getattr(shape, "size", 1), nan=1)
        places, heights = np.arange(steps) / steps, distance / stretch
        # The controls act from the first move on.
        first = np.dstack([ray_lengths(shape, places, heights, angle) for angle in sensors])
        later = first
        if controls:
            later = np.dstack(
                [ray_lengths(shape, places, heights * raised, turned + angle) for angle in sensors]
            )
        for start in range(steps):
            path = np.vstack([first[[start]], later[(start + times[1:]) % steps]])
            paths.append(path * (scale * stretch / 2.5)[:, None])
            labels.append(label)
            laps.append(steps)
    true = np.hstack(paths)  # (time, hypotheses, sensors)
    labels, laps = np.repeat(labels, len(scale)), np.repeat(laps, len(scale))

    answers = []
    for episode, length in zip(batch.inputs, batch.lengths, strict=True):
        alive, weights = np.arange(len(laps)), 1 / laps
        for t, readings in enumerate(episode[:length]):
            for sensor, reading in enumerate(readings):
                now = np.maximum(true[t, alive, sensor], 1e-12)
                if reading < 1e-8:
                    likelihood = now < 1e-8
                elif reading == 1:
                    likelihood = np.clip((now * (1 + noise) - 1) / (2 * noise * now), 0, 1)
                else:
                    likelihood = (abs(reading / now - 1) <= noise) / now
                weights = weights * likelihood * (t < laps[alive])
                alive, weights = alive[weights > 0], weights[weights > 0] / weights.sum()
            expected = weights @ mean_clipped(true[t + 1, alive], noise)
            answers.append([*expected, *np.bincount(labels[alive], weights, len(task.shapes))])
    return np.array(answers)


OBJECTS, WALL = "TempoObjects-v0", "TempoWall-v0"
DISTANCE, SIZE, SCALE = {"distance": [2, 3]}, {"size": [0.5, 1.8]}, {"scale": [0.5, 1.5]}
THREE, SIDEWAYS = {"sensors": [-20, 0, 20]}, {"sensors": [-90, 55, 0, 0, 90]}
STEERED = {"fixed_controls": {"angle": 0.3, "distance": 0.25}}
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
    "three sensors, distance and size": (OBJECTS, 0.5, THREE | DISTANCE | SIZE),
    "three sensors, reaching the path": (OBJECTS, 0.5, THREE | {"distance": [0.5, 1.5]}),
    "sideways sensors, distance": (WALL, 0.5, SIDEWAYS | DISTANCE),
    "steered, size and scale": (OBJECTS, 0.7, STEERED | SIZE | SCALE),
}


def errors_against_the_grid(env, noise, varied, episodes=6, points=1000):
    """The absolute errors of the expected readings, and those of the class probabilities."""
    conditions = {"sensor_noise": noise, "translation_noise": 0, "steps": [12, 20], **varied}
    batch = sample(env, episodes, seed=0, **conditions)
    exact = on_a_grid(env, batch, conditions, points)
    observer = tempo_models.make("ideal").fit(env, **conditions)
    error = abs(observer.run(batch.inputs, batch.lengths)[batch.inside] - exact)
    return error[:, observer.layout.predictions], error[:, observer.layout.scores]


@pytest.mark.parametrize("regime", REGIMES)
def test_it_follows_bayes_rule_on_a_fine_grid(regime):
    # Several sensors narrow the posterior, so the grid must be finer.
    sizes = {"episodes": 3, "points": 4000} if "three sensors" in regime else {}
    predictions, probabilities = errors_against_the_grid(*REGIMES[regime], **sizes)
    assert predictions.mean() < 0.002
    assert probabilities.mean() < 0.012


@pytest.mark.parametrize(("env", "noise"), [(OBJECTS, 1.0), (WALL, 0.5)])
@pytest.mark.parametrize("rays", [STEERED, THREE, SIDEWAYS, THREE | STEERED])
def test_it_is_exact_with_any_sensors_where_nothing_varies(env, noise, rays):
    for errors in errors_against_the_grid(env, noise, rays):
        assert errors.max() < 1e-5


def test_three_sensors_make_it_surer_sooner_than_one():
    def accuracy_and_wait(**sensors):
        batch = sample(OBJECTS, 40, seed=0, split="test", sensor_noise=0.2, **sensors)
        observer = tempo_models.make("ideal").fit(OBJECTS, sensor_noise=0.2, **sensors)
        posterior = observer.run(batch.inputs[:, :16])[..., observer.layout.scores]
        accuracy = (posterior.argmax(axis=2) == batch.labels[:, :16]).mean()
        return accuracy, (posterior.max(axis=2) < 0.99).sum(axis=1).mean()

    (one, wait_of_one), (three, wait_of_three) = accuracy_and_wait(), accuracy_and_wait(**THREE)
    assert three > one + 0.05
    assert wait_of_three < wait_of_one / 2


@pytest.mark.parametrize(
    ("conditions", "episodes"),
    [
        ({"sensors": np.linspace(-60, 60, 32).tolist(), "sensor_noise": 0}, 10),
        ({"sensors": [0] * 32, "phase": [0, 1]}, 40),
    ],
)
def test_many_sensors_do_not_make_it_lose_the_true_label(conditions, episodes):
    batch = sample(OBJECTS, episodes, seed=1, split="validation", **conditions)
    observer = tempo_models.make("ideal").fit(OBJECTS, **conditions)
    posterior = observer.run(batch.inputs[:, :8])[..., observer.layout.scores]
    of_the_truth = posterior[np.arange(episodes), :, batch.labels[:, 0]]
    assert of_the_truth.min() > 0.003
    assert of_the_truth[:, -1].mean() > 0.95


def test_it_generates_every_sensor():
    conditions = {**THREE, **STILL, "steps": 32}
    signal = sample(OBJECTS, 5, seed=0, **conditions).signal
    generated = tempo_models.make("ideal").fit(OBJECTS, **conditions).generate(signal[:, :20], 8)
    np.testing.assert_allclose(generated, signal[:, 20:28], atol=1e-5)


@pytest.mark.parametrize("name", ["ideal", "ideal-active"])
def test_a_state_from_another_task_is_refused(name):
    observer, twin = (tempo_models.make(name).fit(OBJECTS) for _ in range(2))
    _, state = observer.predict([0.6])
    np.testing.assert_equal(twin.predict([0.6], state)[0], observer.predict([0.6], state)[0])
    others = [(WALL, {}), (OBJECTS, {"sensor_noise": 0.2}), (OBJECTS, {"sensors": [10]})]
    for env, conditions in others:
        with pytest.raises(ValueError, match="state must be"):
            tempo_models.make(name).fit(env, **conditions).predict([0.6], state)
    with pytest.raises(ValueError, match="state must be"):
        observer.predict([0.6], np.array(["belief"], object))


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


def test_it_chooses_where_to_look_with_several_sensors():
    active = evaluate(tempo_models.make("ideal-active"), "TempoSearch-v0", 15, sensors=[-20, 20])
    assert active.final_accuracy > 0.9 and active.steps_used < 10
