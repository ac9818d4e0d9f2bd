"""The sensor as the observer knows it: reading = min(r × (1 + U(−p, p)), 1) for a true value r.

Sensors have independent noise, so each function here deals with one sensor of one particle.

A reading below 1 has the density 1 / (2·p·r) wherever it is possible, so it favours the small r in
a region. A reading of 1 has a chance that grows with r. A region takes such a factor f in one of
two ways. A gentle one is added to the region's slope. Any other is turned into a cut, as in slice
sampling: draw a point of the region and a level below f there, and keep the part where f is above
that level. Averaged over the draws, that is exactly the region times f.
"""

from typing import Any

import numpy as np

from tempo_env.compiled import inline, subroutine
from tempo_env.dynamics.world import World
from tempo_env.geometry.outline import NOTHING
from tempo_env.geometry.straight import descend, height_of
from tempo_models.zoo.ideal.particles import (
    NO_REGIONS,
    QUIET,
    Cloud,
    Plan,
    draw,
    draw_point,
    region_of,
)
from tempo_models.zoo.ideal.rays import Aim, is_straight, true_reading
from tempo_models.zoo.ideal.region import (
    TRIANGLE_RULE,
    Line,
    cut,
    extent,
    mean_point,
    relative_density,
    triangle_area,
    triangle_point,
    value_at,
    variance_along,
)
from tempo_models.zoo.ideal.wedges import choose_wedge

ROUNDING = 1e-7  # readings are float32
GENTLE_RATIO = 1.3  # 1 / r counts as a straight line where r varies by less than this factor
STEEPEST = 0.15  # the standard deviation of a region's relative density at which it is levelled
PREDICTION_TOLERANCE = 1e-4  # what taking a region for its mean may cost an expected reading
_MISSED = 1e7  # a ray that reads more than this before noise has met nothing
_NUDGE = 1e-9  # in laps, for the slope under the ray
_REACH = 4.0  # no point of a region lies more standard deviations than this from its mean


@inline
def mean_after_noise(true: float, noise: float) -> float:
    """The mean of the reading, clipping included."""
    excess = true * (1 + noise) - 1
    if excess <= 0:
        return true
    if true * (1 - noise) >= 1 or true > _MISSED:
        return 1.0
    return true - excess * excess / (4 * noise * true)


@subroutine
def _mean_over_region(world: World, particle: Any, region: Any) -> float:
    noise, total = world.rules[0].sensor_noise, 0.0
    for triangle in range(1, region.corners - 1):
        area = triangle_area(region, triangle)
        for first, second, weight in TRIANGLE_RULE:
            a, b = triangle_point(region, triangle, first, second)
            true = descend(world, particle.piece, particle.offset, a, b)
            total += area * weight * relative_density(region, a, b) * mean_after_noise(true, noise)
    return float(total / region.area)


@inline
def expect_straight(world: World, plan: Plan, cloud: Cloud, particle: Any) -> Any:
    """The mean of the reading that a particle's straight ray would give.

    Args:
        world: The packed task.
        plan: The filter's sizes.
        cloud: The cloud that holds the particle's region.
        particle: A PARTICLE record, after `look`.

    Returns:
        The mean over the sensor's noise and over the particle's region, clipping included.
    """
    noise = world.rules[0].sensor_noise
    if plan.region_axes != NO_REGIONS:
        region, height = region_of(cloud, particle), particle.height
        gap, variance = particle.a - particle.b * height, variance_along(region, 1.0, -height)
        reach = _REACH * np.sqrt(max(variance, 0.0))
        may_touch = gap < reach
        partly_clipped = (gap + reach) * (1 + noise) > 1 and (gap - reach) * (1 - noise) < 1
        # Clipping bends the mean by 1 / (2·p·r³), and half of that times the variance is lost.
        bends = partly_clipped and variance > 4 * noise * gap**3 * PREDICTION_TOLERANCE
        if may_touch or bends:
            return _mean_over_region(world, particle, region)
    return mean_after_noise(particle.reading, noise)


@inline
def _blur(world: World, plan: Plan, cloud: Cloud, particle: Any, aim: Aim, reading: float) -> Any:
    """How much the reading changes over the distance between neighbouring particles.

    Where this exceeds the sensor's noise it takes its place; no particle would fit otherwise.
    Several sensors get one blur for all particles. They share a single error of position, so a
    blur that followed the slope would favour slow and flat hypotheses once for every sensor.
    """
    if plan.slack > 0:
        noise = world.rules[0].sensor_noise
        return plan.slack + (reading * noise / (1 - noise) if noise < QUIET else 0.0)
    if plan.resolution == 0:
        return ROUNDING
    if is_straight(aim):
        here = descend(world, particle.piece, particle.offset, particle.a, particle.b)
        nudged = descend(world, particle.piece, particle.offset + _NUDGE, particle.a, particle.b)
    else:
        lap = particle.position * particle.step_length
        here = cloud.aimed[particle.row, 0]  # of the only sensor
        if plan.region_axes != NO_REGIONS:  # that was cast from a random point
            here = true_reading(world, particle, lap, aim)
        nudged = true_reading(world, particle, lap + _NUDGE, aim)
    slope = abs(nudged - here) / _NUDGE
    return ROUNDING + min(slope * particle.step_length * plan.resolution, 1.0)


@inline
def _band(reading: float, noise: float, blur: float) -> tuple[float, float]:
    """The true values that can give a reading."""
    low = min((reading - ROUNDING) / (1 + noise), reading - blur)
    high = max((reading + ROUNDING) / (1 - noise), reading + blur)
    return low, (np.inf if reading >= 1 else high)


@inline
def _chance_of_clipping(true: float, noise: float) -> float:
    return 1.0 if noise == 0 else min(max((1 + noise - 1 / true) / (2 * noise), 0.0), 1.0)


@inline
def _density(reading: float, true: float, noise: float, blur: float) -> float:
    """Within the band, up to a constant. A reading of 0 is certain there."""
    return 1.0 if reading <= 0 else 1 / max(noise * true, blur)


@subroutine
def _choose_gap(
    world: World, plan: Plan, cloud: Cloud, particle: Any, inside: bool
) -> tuple[float, float]:
    """Confine a region to one of the solid or open stretches of the ray's line, picked at random.

    Returns the height below that stretch, and the factor on the particle's weight.
    """
    region = region_of(cloud, particle)
    index, above, solid = np.int64(particle.piece), -NOTHING, False
    ceiling, floor, choices = above, above, 0
    while True:
        below = NOTHING
        if index >= 0:
            below = height_of(world, world.pieces[index], particle.offset)
        if solid == inside and extent(region, (1.0, -below))[1] > 0:
            choices += 1
            if choices == 1 or draw(plan, cloud) * choices < 1:
                ceiling, floor = above, below
        if index < 0 or extent(region, (1.0, -below))[0] > 0:
            break
        step = np.int64(world.pieces[index].below)
        index, above, solid = (index + step if step else np.int64(-1)), below, not solid
    if choices == 0:
        return floor, 0.0
    return floor, choices * cut(region, -1.0, ceiling, 0.0, cloud.scratch)


@subroutine
def _level(plan: Plan, cloud: Cloud, region: Any) -> None:
    """Trade a region's slope for a random cut, which leaves the same density on average."""
    a, b = draw_point(plan, cloud, region)
    level = relative_density(region, a, b) * draw(plan, cloud)
    slope_a, slope_b = region.slope_a, region.slope_b
    bound = level - 1 + slope_a * region.centre_a + slope_b * region.centre_b
    region.slope_a = region.slope_b = 0.0
    cut(region, slope_a, slope_b, bound, cloud.scratch)


@inline
def _weigh_clipped(
    plan: Plan, cloud: Cloud, region: Any, line: Line, least: float, noise: float
) -> float:
    """Multiply a region by the chance of a reading of 1, and estimate that chance's mean."""
    if noise == 0 or least * (1 - noise) >= 1:
        return 1.0
    a, b = draw_point(plan, cloud, region)
    chance = _chance_of_clipping(max(value_at(line, a, b), ROUNDING), noise)
    level = chance * draw(plan, cloud)
    lowest = 1 / (1 + noise - 2 * noise * level)  # the true value whose chance is `level`
    if chance > 0 and least < lowest:
        cut(region, line[0], line[1], lowest, cloud.scratch)
    return chance


@inline
def _weigh_unclipped(
    plan: Plan, cloud: Cloud, region: Any, line: Line, least: float, most: float
) -> Any:
    """Multiply a region by 1 / r, and return the r whose inverse estimates that factor's mean."""
    if most < GENTLE_RATIO * least:
        a, b = mean_point(region)
        true = value_at(line, a, b)
        region.slope_a -= line[0] * (1 / true)
        region.slope_b -= line[1] * (1 / true)
        return true
    a, b = draw_point(plan, cloud, region)
    true = value_at(line, a, b)
    share = draw(plan, cloud)  # of 1 / true, which makes the level
    if true < most * share:
        cut(region, -line[0], -line[1], -true / share, cloud.scratch)
    return true


@inline
def _weigh_region(
    world: World,
    plan: Plan,
    cloud: Cloud,
    particle: Any,
    line: Line,
    ends: tuple[float, float],
    likelihood: float,
    reading: float,
    blur: float,
) -> Any:
    """Update a region by a reading, and return `likelihood` times that of the reading.

    All over the region the true value is `line`, which has the extent `ends`.
    """
    noise, region = world.rules[0].sensor_noise, region_of(cloud, particle)
    least, most = ends
    low, high = (0.0, np.inf) if reading <= 0 else _band(reading, noise, blur)
    if most < low or least > high:
        return 0.0
    if least < low and likelihood > 0:
        likelihood *= cut(region, line[0], line[1], low, cloud.scratch)
    if most > high and likelihood > 0:
        likelihood *= cut(region, -line[0], -line[1], -high, cloud.scratch)
    if likelihood == 0:
        return 0.0
    least, most = max(least, low), min(most, high)

    if reading >= 1:
        likelihood *= _weigh_clipped(plan, cloud, region, line, least, noise)
    elif reading > 0 and noise * least > blur:
        true = _weigh_unclipped(plan, cloud, region, line, least, most)
        likelihood *= _density(reading, true, noise, blur)
    else:  # the blur stands in for the noise, and is the same all over the region
        true = value_at(line, region.centre_a, region.centre_b)
        likelihood *= _density(reading, true, noise, blur)
    if region.area > 0 and variance_along(region, region.slope_a, region.slope_b) > STEEPEST**2:
        _level(plan, cloud, region)
    particle.a, particle.b = mean_point(region)
    return likelihood if region.area > 0 else 0.0


@inline
def _weigh_point(true: float, reading: float, noise: float, blur: float) -> float:
    low, high = _band(reading, noise, blur)
    if not low <= true <= high:
        return 0.0
    if reading >= 1:
        return _chance_of_clipping(true, noise)
    return _density(reading, true, noise, blur)


@inline
def weigh_straight(world: World, plan: Plan, cloud: Cloud, particle: Any, reading: float) -> Any:
    """How likely a particle makes a straight ray's reading. Its region is updated to match.

    Args:
        world: The packed task.
        plan: The filter's sizes.
        cloud: The cloud that holds the particle's region, if it has one.
        particle: A PARTICLE record, after `look`.
        reading: What the sensor read, from 0 to 1.

    Returns:
        The likelihood, up to a factor that all particles share. At 0 the particle must be dropped.
    """
    noise, blur = (
        world.rules[0].sensor_noise,
        _blur(world, plan, cloud, particle, (0.0, 0.0), reading),
    )
    if plan.region_axes == NO_REGIONS:
        return _weigh_point(particle.reading, reading, noise, blur)
    region, line, factor = region_of(cloud, particle), (1.0, -particle.height), 1.0
    ends = extent(region, line)
    if ends[0] <= 0 or reading <= 0:  # the shape may reach the path
        height, factor = _choose_gap(world, plan, cloud, particle, reading <= 0)
        line = 1.0, -height
        ends = extent(region, line)
    return _weigh_region(world, plan, cloud, particle, line, ends, factor, reading, blur)


@inline
def weigh_aimed(
    world: World, plan: Plan, cloud: Cloud, particle: Any, channel: int, aim: Aim, reading: float
) -> Any:
    """As `weigh_straight`, for the sensor `channel` whose ray is tilted or shifted by `aim`."""
    noise, blur = world.rules[0].sensor_noise, _blur(world, plan, cloud, particle, aim, reading)
    if plan.region_axes == NO_REGIONS:
        return _weigh_point(cloud.aimed[particle.row, channel], reading, noise, blur)
    low, high = (-ROUNDING, ROUNDING) if reading <= 0 else _band(reading, noise, blur)
    line, factor = choose_wedge(world, plan, cloud, particle, aim, low, high)
    ends = extent(region_of(cloud, particle), line)
    if factor == 0 or ends[0] > high:
        return 0.0
    if reading <= 0:  # the sensor touches the shape all over this wedge
        return factor if ends[1] <= high else 0.0
    return _weigh_region(world, plan, cloud, particle, line, ends, factor, reading, blur)
