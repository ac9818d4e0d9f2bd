import gymnasium as gym
import numpy as np
import pytest

import tempo_env
from helpers import STILL
from tempo_env import Task, Wall
from tempo_env.envs.single import TempoEnv

RAMP = Task({"ramp": Wall([(0, 0.5), (10, 1.5)])}, steps=10, phase=0.2, controls=True, **STILL)


def after(*controls, task=RAMP):
    env = TempoEnv(task)
    env.reset(seed=0)
    return env.step([0, 0, *controls])


@pytest.mark.parametrize("name", ["Wall", "Objects"])
def test_neutral_controls_give_the_passive_readings(name):
    active, passive = (
        gym.make(f"Tempo{kind}{name}-v0", presentations=3) for kind in ("Active", "")
    )
    assert active.reset(seed=3)[0][0] == passive.reset(seed=3)[0][0]
    ended = False
    while not ended:
        ours, theirs = (env.step(np.zeros(env.action_space.shape)) for env in (active, passive))
        assert (ours[0][0], ours[2], ours[4]) == (theirs[0][0], theirs[2], theirs[4])
        ended = ours[2]


@pytest.mark.parametrize(
    ("speed", "place"), [(0, 3), (-0.25, 2), (-0.5, 1), (1, 7), (9, 7), (-1, 9)]
)
def test_speed_moves_stops_reverses_and_is_clipped(speed, place):
    observation, _, _, _, info = after(speed, 0, 0, 0)
    assert observation[0] == info["target"] == pytest.approx((2 - place / 10) / 2.5)
    assert observation[1:] == pytest.approx([min(speed, 1), 0, 0, 0, 0.9])


def test_distance_moves_the_sensor_but_not_through_the_shape():
    assert after(0, 0, -0.5, 0)[0][0] == pytest.approx((1.5 - 0.8) / 2.5)
    assert after(0, 0, -1, 0)[0][0] == 0
    assert after(0, 1, -1, 0)[0][0] == 0


def test_a_tilted_ray_is_longer_by_its_secant():
    flat = Task({"flat": Wall.from_levels([2])}, controls=True, **STILL)
    assert after(0, 1, 0, 0, task=flat)[0][0] == pytest.approx(0.2 / np.cos(np.pi / 3))


def test_answering_ends_the_episode_and_pays_the_final_reward():
    assert after(0, 0, 0, 0.4)[1:3] == (0, False)
    assert after(0, 0, 0, 0.6)[1:3] == (1, True)


def test_costs_charge_time_and_movement():
    env = tempo_env.Cost(TempoEnv(RAMP, reward=None), time=0.5, movement=0.1)
    env.reset(seed=0)
    assert env.step([0, 0, -1, 0.5, 0, 0])[1] == pytest.approx(-0.5 - 0.1 * (3 + 0.5))
    assert env.step([0, 0, -0.25, 0.5, 0, 0])[1] == pytest.approx(-0.5)


def test_a_frame_shows_the_latest_step_and_the_rays_angle():
    frames = []
    for angle in (0, 0, 0.8):
        env = gym.make("TempoActiveObjects-v0", render_mode="rgb_array")
        env.reset(seed=0)
        start = env.render()
        env.step([0.5, 1, 0, 0, 0, angle, 0, 0])
        frames.append(env.render())
        assert start.dtype == np.uint8 and not np.array_equal(start, frames[-1])
    assert np.array_equal(frames[0], frames[1]) and not np.array_equal(frames[0], frames[2])
