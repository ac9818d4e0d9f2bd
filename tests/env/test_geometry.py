import numpy as np
import pytest
import shapely

from helpers import STILL
from tempo_env import Object, Task, Wall, get_task, sample


def readings(shape, steps=16, **conditions):
    task = Task({"only": shape}, steps=steps, **STILL | {"phase": 0} | conditions)
    return sample(task, 1, seed=0).readings[0]


@pytest.mark.parametrize(
    ("env", "label", "expected"),
    [
        ("TempoWall-v0", 0, [1, 1, 0.36, 0.36]),
        ("TempoWall-v0", 1, [1, 1, 0.68, 0.68]),
        ("TempoObjects-v0", 0, [0.62, 0.5887, 0.4626, 0.5887]),
        ("TempoObjects-v0", 1, [0.548, 0.5108, 0.5525, 0.5108]),
        ("TempoObjects-v0", 2, [0.46, 0.4215, 0.6869, 0.4215]),
    ],
)
def test_reference_readings(env, label, expected):
    batch = sample(env, 1, seed=0, steps=16, phase=0, options={"label": label}, **STILL)
    assert batch.readings[0] == pytest.approx(np.resize(expected, 17), abs=5e-5)


@pytest.mark.parametrize(("env", "error"), [("TempoWall-v0", 0.0273), ("TempoObjects-v0", 0.00167)])
def test_reference_error_of_repeating(env, error):
    batch = sample(env, 5000, seed=0)
    changes = np.diff(batch.readings)[batch.labels >= 0]
    assert np.mean(changes**2) == pytest.approx(error, rel=0.05)


def random_polygon(generator):
    """Concave, with overhangs, and often not round the centre."""
    cloud = shapely.multipoints(generator.uniform(-1.2, 1.2, (generator.integers(4, 120), 2)))
    hull = shapely.concave_hull(cloud, ratio=generator.uniform(0, 0.5))
    return shapely.Polygon(np.array(hull.exterior.coords) + generator.uniform(-0.5, 0.5, 2))


def cast(solid, start, way):
    ray = shapely.LineString([(p.real, p.imag) for p in (start, start + 40 * way)])
    met = ray.intersection(solid)
    return (
        1.0 if met.is_empty else min(1, met.distance(shapely.Point(start.real, start.imag)) / 2.5)
    )


@pytest.mark.parametrize("seed", range(30))
def test_objects_equal_shapely(seed):
    generator = np.random.default_rng(seed)
    polygon, distance, phase = (
        random_polygon(generator),
        generator.uniform(1, 2.5),
        generator.random(),
    )
    tilt = float(np.float32(generator.uniform(-0.5, 0.5) * (seed % 2)))
    ours = readings(
        Object(polygon.exterior.coords),
        23,
        distance=distance,
        phase=phase,
        fixed_controls={"angle": tilt},
    )
    outward = np.exp(2j * np.pi * (phase + np.arange(1, 24) / 23))
    expected = [cast(polygon, distance * u, -u * np.exp(-1j * tilt * np.pi / 3)) for u in outward]
    assert ours[1:] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_walls_with_overhangs_equal_shapely(seed):
    generator = np.random.default_rng(seed)
    heights = generator.uniform(0.1, 2, 2 * generator.integers(2, 40))
    shear = generator.uniform(-0.9, 0.9)  # leans the peaks over their neighbours
    inner = np.column_stack([np.linspace(2, 6, len(heights)) + shear * heights, heights])
    points = np.vstack([[0, 0], [2, 0], inner, [6, 0], [8, 0]])
    tilt, phase = float(np.float32(generator.uniform(-1, 1) * (seed % 2))), generator.random()
    laps = np.vstack([np.add(points[:-1], [8 * lap, 0]) for lap in (-1, 0, 1)])
    solid = shapely.Polygon([*laps, (16, 0), (16, -1), (-8, -1)])
    ours = readings(Wall(points), 31, phase=phase, distance=2.2, fixed_controls={"angle": tilt})
    places = 8 * ((phase + np.arange(1, 32) / 31) % 1) + 2.2j
    expected = [cast(solid, place, -1j * np.exp(1j * tilt * np.pi / 3)) for place in places]
    assert ours[1:] == pytest.approx(expected, abs=1e-6)


def test_rays_at_contact_through_a_vertex_and_along_an_edge():
    diamond = Object([(1, 0), (0, 1), (-1, 0), (0, -1)])
    assert readings(diamond, 4) == pytest.approx([0.6] * 5)
    assert readings(diamond, 4, distance=1) == pytest.approx([0] * 5, abs=1e-7)
    assert readings(diamond, 4, distance=0.5).tolist() == [0] * 5
    assert readings(Object([(0, 0), (2, 0), (0, 1)]), 4)[0] == pytest.approx(0.2)


def test_noise_free_laps_do_not_drift_across_edges():
    for steps in range(16, 129, 8):
        lap = sample("TempoWall-v0", 20, seed=1, steps=steps, **STILL).readings[:, :-1]
        assert ((lap == 1).sum(axis=1) == steps // 2).all()


def test_conversions_read_the_same():
    wall, cross = get_task("TempoWall-v0").shapes[0], Object.cross(0.41, 1.35)
    rolled = readings(wall.to_object(core=0.5), 37, phase=0.003, distance=3)
    assert rolled == pytest.approx(readings(wall, 37, phase=0.003), abs=1e-4)
    assert readings(cross.to_wall(), 37) == pytest.approx(readings(cross, 37), abs=1e-4)


def test_variations_follow_their_formulas():
    square = Object.cross(1, 1)
    assert readings(square, 4, scale=0.5, distance=3, size=1.5)[0] == pytest.approx(0.5 * 1.5 / 2.5)
    assert readings(square, 8, phase=0.125)[0] == pytest.approx(1 - 2**0.5 / 2.5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Wall([]), "points of a wall"),
        (lambda: Wall([(0, 0), (1, np.nan)]), "finite"),
        (lambda: Object([(0, 0), (1, 1), (1, 0), (0, 1)]), r"cross.*\(0.5, 0.5\)"),
        (lambda: Task({"a": Object.cross(1, 1), "b": Wall.from_levels([1])}), "all walls or"),
        (lambda: Task({"a": []}), "shapes"),
    ],
)
def test_bad_shapes_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
