"""Several sensors, through every way of using an env."""

import copy
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
import shapely
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from stable_baselines3.common import env_checker
from stable_baselines3.common.vec_env import DummyVecEnv

import tempo_env
from helpers import STILL, waves
from tempo_env import Object, Task, Wall, sample
from tempo_env.envs.single import TempoEnv
from tempo_env.render.canvas import SENSORS
from tempo_env.render.picture import MARGIN, READINGS, SCENE, WIDTH
from tempo_env.sb3 import make_vec_env

WALL, OBJECTS, ACTIVE = "TempoWall-v0", "TempoObjects-v0", "TempoActiveObjects-v0"
THREE, FAN = [-20, 0, 20], np.linspace(-90, 90, 32).tolist()
CASES = [(WALL, [0]), (WALL, [15]), (OBJECTS, THREE), (ACTIVE, FAN)]
cases = pytest.mark.parametrize(("env_id", "sensors"), CASES, ids=["0", "15", "three", "fan"])


def random_actions(space, count):
    """They seldom answer, so that episodes end both ways."""
    return np.random.default_rng(0).uniform(-1, 0.6, (count, *space.shape)).astype(np.float32)


def play(env, steps=12):
    return [env.step(action) for action in random_actions(env.action_space, steps)]


@cases
def test_spaces_targets_and_samples_have_a_channel_for_each_sensor(env_id, sensors):
    env, count = gym.make(env_id, sensors=sensors, steps=8), len(sensors)
    task, controls = tempo_env.get_task(env), 4 * (env_id == ACTIVE)
    assert env.observation_space.shape == (count + controls + bool(controls),)
    assert env.action_space.shape == (count + task.n_categories + controls,)
    batch = sample(env, 20, seed=3)
    assert batch.readings.shape == (20, 9, count) and batch.targets.shape == (20, 8, count)
    for episode in range(20):
        observation, _ = env.reset(seed=None if episode else 3)
        for t in range(8):
            assert np.array_equal(observation[:count], batch.readings[episode, t])
            observation, _, _, _, info = env.step(np.zeros(env.action_space.shape))
            assert np.array_equal(info["target"], batch.targets[episode, t])


@cases
def test_both_checkers_pass_without_a_warning(env_id, sensors):
    with warnings.catch_warnings(action="error"):
        check_env(gym.make(env_id, sensors=sensors).unwrapped)
        env_checker.check_env(gym.make(env_id, sensors=sensors))


def assert_same_vector_episodes(native, other):
    mode = native.metadata["autoreset_mode"]
    assert data_equivalence(native.reset(seed=4), other.reset(seed=4), exact=True)
    for action in random_actions(native.action_space, 20):
        ours, theirs = native.step(action), other.step(action)
        assert data_equivalence(ours, theirs, exact=True)
        if mode is AutoresetMode.DISABLED and (ended := ours[2] | ours[3]).any():
            resets = [envs.reset(options={"reset_mask": ended}) for envs in (native, other)]
            assert data_equivalence(*resets, exact=True)


@cases
@pytest.mark.parametrize("mode", AutoresetMode)
def test_native_equals_sync(env_id, sensors, mode):
    settings = {"sensors": sensors, "steps": [2, 3, 5], "presentations": 2, "max_episode_steps": 7}
    assert_same_vector_episodes(
        gym.make_vec(env_id, 19, autoreset_mode=mode, **settings),
        gym.make_vec(env_id, 19, "sync", {"autoreset_mode": mode}, **settings),
    )


@pytest.mark.parametrize("mode", AutoresetMode)
def test_native_equals_async(mode):
    settings = {"sensors": THREE, "steps": [5, 8]}
    native = gym.make_vec(ACTIVE, 3, autoreset_mode=mode, **settings)
    workers = gym.make_vec(ACTIVE, 3, "async", {"autoreset_mode": mode}, **settings)
    try:
        assert_same_vector_episodes(native, workers)
    finally:
        workers.close()


@cases
def test_sb3_native_equals_dummy(env_id, sensors):
    native = make_vec_env(env_id, 3, seed=2, sensors=sensors, steps=[3, 5])
    dummy = DummyVecEnv([lambda: gym.make(env_id, sensors=sensors, steps=[3, 5])] * 3)
    dummy.seed(2)
    assert np.array_equal(native.reset(), dummy.reset())
    actions = random_actions(native.envs.action_space, 20)
    ours, theirs = ([envs.step(action) for action in actions] for envs in (native, dummy))
    np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize("reward", ["joint", "prediction", "category", "final", None])
def test_rewards_take_the_mean_over_sensors(reward):
    env = gym.make(OBJECTS, sensors=THREE, steps=4, presentations=9, reward=reward)
    env.reset(seed=0)
    for action in random_actions(env.action_space, 36):
        _, paid, _, _, info = env.step(action)
        prediction = -np.mean((action[:3] - info["target"]) ** 2)
        error = -np.sum((action[3:] - np.eye(3)[info["label"]]) ** 2)
        right = int(action[3:].argmax() == info["label"])
        expected = {"joint": prediction + error, "prediction": prediction, "category": right}
        assert paid == pytest.approx((expected | {"final": right * info["last"], None: 0})[reward])


@pytest.mark.parametrize("kind", ["single", "vector_entry_point", "sync"])
@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_stacked_wrappers_equal_the_joint_preset(kind, mode):
    def make(reward):
        settings = {"sensors": THREE, "reward": reward}
        if kind == "single":
            env = gym.make(OBJECTS, steps=12, **settings)
        elif kind == "sync":
            env = gym.make_vec(OBJECTS, 4, kind, {"autoreset_mode": mode}, steps=[2, 3], **settings)
        else:
            env = gym.make_vec(OBJECTS, 4, autoreset_mode=mode, steps=[2, 3], **settings)
        env.reset(seed=0)
        return env

    if kind == "single":
        wrapped = tempo_env.CategoryReward(tempo_env.PredictionReward(make(None)))
    else:
        wrapped = tempo_env.VectorCategoryReward(tempo_env.VectorPredictionReward(make(None)))
    ours, expected = ([step[1] for step in play(env)] for env in (wrapped, make("joint")))
    np.testing.assert_allclose(ours, expected)


@pytest.mark.parametrize(
    ("make", "cost"), [(gym.make, tempo_env.Cost), (gym.make_vec, tempo_env.VectorCost)]
)
def test_costs_find_the_commands_behind_the_sensors(make, cost):
    env = cost(make(ACTIVE, sensors=THREE, reward=None), time=0.5, movement=0.1)
    env.reset(seed=0)
    for commands, moved in (([-1, 0.5, 0, 0], 3 + 0.5), ([-0.25, 0.5, -0.2, 0], 0.2)):
        action = np.reshape([0.9] * 6 + commands, env.action_space.shape)
        assert env.step(action)[1] == pytest.approx(-0.5 - 0.1 * moved)


@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
@pytest.mark.parametrize("sensors", [THREE, np.array(THREE), range(-20, 21, 20)])
def test_copies_and_specs_keep_the_sensors(make, sensors):
    env = make(OBJECTS, sensors=sensors, steps=40)
    remade = make(EnvSpec.from_json(env.spec.to_json()))
    for each in (env, remade):
        each.reset(seed=1)
        play(each, 3)
    twins = remade, pickle.loads(pickle.dumps(env)), copy.deepcopy(env)
    expected = play(env)
    assert expected[0][0].shape[-1] == 3
    for twin in twins:
        np.testing.assert_equal(play(twin), expected)


def test_a_task_file_sets_sensors_and_none_takes_them_away(tmp_path):
    path = tmp_path / "flat.toml"
    walls = [f"[[wall]]\nlabel = {y}\npoints = [[0, {y}], [9, {y}]]\n" for y in (1, 2)]
    path.write_text("[conditions]\nsensors = [0, 60]\n" + "".join(walls))
    task = tempo_env.load_task(path)
    readings = sample(task, 1, options={"label": "2"}, **STILL).readings
    assert readings[0, 0] == pytest.approx([0.2, 0.4])
    assert sample(task, 1, sensors=None).readings.ndim == 2


@pytest.mark.parametrize("env_id", [WALL, OBJECTS])
def test_a_sensor_reads_what_it_reads_alone_noise_included(env_id):
    def readings(sensors):
        return sample(env_id, 30, seed=0, presentations=2, sensor_noise=0.3, sensors=sensors).signal

    angles = [25, 0, -7.5]
    together = readings(angles)
    assert np.array_equal(together[..., 1:2], readings(None))
    assert np.array_equal(together[..., 1:2], readings([-0.0]))
    for channel, angle in enumerate(angles):
        assert np.array_equal(together[..., channel], readings([angle])[..., 0])


def test_noises_are_independent_also_at_one_angle():
    angles = np.array([0, 0, 0, 30, 30, -30, 1e-9])
    flat = Task({"flat": Wall.from_levels([1.5])}, steps=100, sensor_noise=0.2, sensors=angles)
    noise = sample(flat, 200, seed=0).readings * 2.5 * np.cos(np.radians(angles)) - 1
    assert noise.std(axis=(0, 1)) == pytest.approx([0.2 / 3**0.5] * 7, rel=0.02)
    with_the_step_before = np.dstack([noise[:, 1:], noise[:, :-1]]).reshape(-1, 14)
    for values in (with_the_step_before, np.abs(with_the_step_before)):
        assert np.corrcoef(values.T) == pytest.approx(np.eye(14), abs=0.03)  # 4 standard errors


def random_scene(generator, circular):
    """A shape with overhangs, and the same as a Shapely solid."""
    if circular:
        cloud = shapely.multipoints(generator.uniform(-1.6, 1.6, (generator.integers(6, 60), 2)))
        solid = shapely.concave_hull(cloud, ratio=0.1)
        return Object(solid.exterior.coords), solid
    heights = generator.uniform(0.1, 2, generator.integers(4, 24))
    lean = generator.choice([-0.9, 0.9]) * heights
    peaks = np.column_stack([np.linspace(2, 6, len(heights)) + lean, heights])
    points = np.vstack([[0, 0], [2, 0], peaks, [6, 0], [8, 0]])
    laps = np.vstack([np.add(points[:-1], [8 * lap, 0]) for lap in range(-2, 3)])
    return Wall(points), shapely.Polygon([*laps, (24, 0), (24, -1), (-16, -1)])


@pytest.mark.parametrize("circular", [False, True], ids=["wall", "object"])
@pytest.mark.parametrize("seed", range(8))
def test_rays_up_to_150_degrees_equal_shapely(circular, seed):
    generator = np.random.default_rng(seed)
    shape, solid = random_scene(generator, circular)
    distance, phase = np.linspace(0.5, 2.4, 8)[seed], generator.random()  # from among the peaks up
    conditions = {"distance": distance, "phase": phase, "scale": 0.25, "controls": ["angle"]}
    env = TempoEnv(Task({"only": shape}, steps=15, sensors=FAN, **conditions, **STILL))
    env.reset(seed=0)
    for step, command in enumerate([0, 1, -1] * 5, 1):
        lap, tilts = (phase + step / 15) % 1, np.radians(np.add(FAN, 60 * command))
        if circular:
            start = distance * np.exp(2j * np.pi * lap)
            ends = start - 10 * np.exp(2j * np.pi * lap - 1j * tilts)
        else:
            start = 8 * lap + 1j * distance
            ends = start - 10j * np.exp(1j * tilts)
        rays = shapely.linestrings([[(p.real, p.imag) for p in (start, end)] for end in ends])
        met = shapely.intersection(rays, solid)
        lengths = np.nan_to_num(
            shapely.distance(met, shapely.Point(start.real, start.imag)), nan=10
        )
        assert env.step([0] * 33 + [command])[0][:32] == pytest.approx(lengths / 10, abs=1e-6)


@pytest.mark.parametrize(
    "sensors",
    [[], [0] * 33, [90.01], [0, -91], [np.nan], [np.inf], 20, "20", ["20"], [[0, 1]], [True], True],
    ids=repr,
)
def test_bad_sensors_are_refused_by_name(sensors):
    for use in (gym.make, gym.make_vec, make_vec_env, lambda env, **given: sample(env, 1, **given)):
        with pytest.raises(ValueError, match=r"sensors must be .*(1 to 32 angles|-90 up to 90)"):
            use(WALL, sensors=sensors)


def test_recordings_refuse_sensors():
    with pytest.raises(ValueError, match="sensors applies only to shapes"):
        tempo_env.load_recordings(waves(), sensors=[0])
    with pytest.raises(ValueError, match="sensors applies only to shapes"):
        sample(tempo_env.load_recordings(waves()), 1, sensors=THREE)


def test_an_action_for_one_sensor_is_refused():
    env = gym.make(WALL, sensors=THREE)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="3 predicted readings, then 2 category scores"):
        env.step([0.5, 1, 0])


def frame(env_id, sensors, phase, **conditions):
    env = gym.make(env_id, sensors=sensors, render_mode="rgb_array", **conditions)
    env.reset(seed=0, options={"phase": phase})
    play(env, 3)
    return env.render()


def count_of(colour, pixels):
    return (pixels == list(bytes.fromhex(colour[1:]))).all(axis=2).sum()


@pytest.mark.parametrize("env_id", [WALL, OBJECTS])
@pytest.mark.parametrize("sensors", [THREE, FAN], ids=["three", "fan"])
def test_a_sensor_has_one_colour_in_the_scene_and_the_strip(env_id, sensors):
    pixels = frame(env_id, sensors, phase=0.3)
    for colour in SENSORS[:3]:
        assert count_of(colour, pixels[slice(*SCENE)]) > 30
        assert count_of(colour, pixels[slice(*READINGS)]) > 0


@pytest.mark.parametrize(("env_id", "phase"), [(WALL, 0.95), (OBJECTS, 0.2), (OBJECTS, 0.7)])
def test_rays_stay_inside_the_scene(env_id, phase):
    settings = {"scale": 0.3, "steps": 100, "fixed_controls": {"angle": 1}}
    fan, alone = (frame(env_id, sensors, phase, **settings) for sensors in (FAN, [-60]))
    rows, columns = np.nonzero((fan != alone).any(axis=2)[: READINGS[0] - 18])
    assert SCENE[0] - 4 <= rows.min() and rows.max() <= SCENE[1] + 4
    assert columns.min() >= MARGIN - 4 and columns.max() <= WIDTH - MARGIN + 4
    if env_id == WALL:  # what leaves at the right comes in at the left
        assert columns.min() <= MARGIN
