"""What a particle's sensors would read, before noise.

A ray is straight if it leaves the path and points right at the shape. Any other ray, tilted or
shifted, is called aimed. Every length grows with the common scale of a and b, so an aimed ray reads
b × length(a / b), where a / b is the sensor's distance in the shape's own units.
"""

from typing import Any

from tempo_env.compiled import inline, subroutine
from tempo_env.dynamics.world import World
from tempo_env.geometry.straight import descend, height_of, locate
from tempo_env.geometry.tilted import leave_path, ray_length
from tempo_env.tasks.controls import ANGLE_GAIN, DISTANCE_GAIN
from tempo_models.zoo.ideal.particles import NO_REGIONS, Cloud, Plan, draw_point, region_of

Aim = tuple[float, float]  # a ray's tilt in turns, and the distance control


@inline
def aim_of(world: World, channel: int, angle: float, away: float) -> Aim:
    """A sensor's aim under the angle and distance controls."""
    return angle * ANGLE_GAIN + world.rules[0].tilts[channel], away


@inline
def is_straight(aim: Aim) -> bool:
    """Whether a ray is neither tilted nor shifted."""
    return aim[0] == 0 and aim[1] == 0


@inline
def _pose(world: World, shape: int, lap: float, ratio: float, away: float) -> Any:
    return leave_path(world, shape, lap, ratio, 1.0, ratio * DISTANCE_GAIN * away)


@subroutine
def aimed_length(world: World, shape: int, lap: float, ratio: float, aim: Aim) -> Any:
    """A ray's length in the shape's own units, where a / b is `ratio`."""
    tilt, away = aim
    return ray_length(world, shape, lap, 1.0, _pose(world, shape, lap, ratio, away), tilt)


@inline
def true_reading(world: World, particle: Any, lap: float, aim: Aim) -> Any:
    """What one sensor of a particle would read at `lap`."""
    if not is_straight(aim):
        return particle.b * aimed_length(world, particle.shape, lap, particle.a / particle.b, aim)
    piece, offset = locate(world, particle.shape, lap)
    return descend(world, piece, offset, particle.a, particle.b)


@subroutine
def _look_straight(world: World, cloud: Cloud) -> None:
    state = cloud.state[0]
    particles = cloud.particles[state.side]
    for i in range(state.count):
        particle = particles[i]
        piece, offset = locate(world, particle.shape, particle.position * particle.step_length)
        height = height_of(world, world.pieces[piece], offset)
        particle.reading = descend(world, piece, offset, particle.a, particle.b)
        particle.piece, particle.offset, particle.height = piece, offset, height


@subroutine
def _look_aimed(world: World, plan: Plan, cloud: Cloud) -> None:
    state = cloud.state[0]
    particles = cloud.particles[state.side]
    for i in range(state.count):
        particle = particles[i]
        particle.row = i
        a, b, lap = particle.a, particle.b, particle.position * particle.step_length
        if plan.region_axes != NO_REGIONS:
            a, b = draw_point(plan, cloud, region_of(cloud, particle))
        pose = _pose(world, particle.shape, lap, a / b, state.away)
        for channel in range(world.rules[0].channels):
            tilt = aim_of(world, channel, state.angle, state.away)[0]
            cloud.aimed[i, channel] = b * ray_length(world, particle.shape, lap, 1.0, pose, tilt)


@subroutine
def look(world: World, plan: Plan, cloud: Cloud) -> None:
    """Work out what every particle would read where it is.

    Straight rays all read `particle.reading`. Aimed ones go into `cloud.aimed`, and are cast from
    a random point of the particle's region if it has one.
    """
    state, channels, straight = cloud.state[0], world.rules[0].channels, 0
    for channel in range(channels):
        straight += is_straight(aim_of(world, channel, state.angle, state.away))
    if straight > 0:
        _look_straight(world, cloud)
    if straight < channels:
        _look_aimed(world, plan, cloud)
