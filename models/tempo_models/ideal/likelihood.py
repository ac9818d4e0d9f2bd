"""The sensor as the observer knows it: reading = min(r × (1 + U(−p, p)), 1) for a true value r."""

from typing import Any

import numpy as np

from tempo_env.compiled import inline, subroutine
from tempo_env.geometry import descend, height_of
from tempo_env.outline import NOTHING
from tempo_env.world import World
from tempo_models.ideal.particles import NONE, Cloud, Plan, draw, summarise, true_reading
from tempo_models.ideal.region import cut, extent

ROUNDING = 1e-7  # readings are float32
_NUDGE = 1e-9  # in laps, for the slope under the ray


@inline
def expected_reading(true: float, noise: float) -> float:
    excess = true * (1 + noise) - 1
    if excess <= 0:
        return true
    return 1.0 if true * (1 - noise) >= 1 else true - excess * excess / (4 * noise * true)


@inline
def _blur(world: World, plan: Plan, head: Any, particle: Any) -> Any:
    """How much the reading changes over the distance between neighbouring particles.

    Where this exceeds the sensor's noise it takes its place; no particle would fit otherwise.
    """
    if plan.resolution == 0:
        return ROUNDING
    if head.angle != 0 or head.away != 0:
        lap = particle.position * particle.step_length + _NUDGE
        nudged = true_reading(world, particle, lap, head.angle, head.away)
    else:
        nudged = descend(world, particle.piece, particle.offset + _NUDGE, particle.a, particle.b)
    slope = abs(nudged - particle.reading) / _NUDGE
    return ROUNDING + min(slope * particle.step_length * plan.resolution, 1.0)


@inline
def _band(reading: float, noise: float, blur: float) -> tuple[float, float]:
    """The true values that can give a reading."""
    low = min((reading - ROUNDING) / (1 + noise), reading - blur)
    high = max((reading + ROUNDING) / (1 - noise), reading + blur)
    return low, (np.inf if reading >= 1 else high)


@inline
def _chance_of_saturating(true: float, noise: float) -> float:
    return 1.0 if noise == 0 else min(max((1 + noise - 1 / true) / (2 * noise), 0.0), 1.0)


@inline
def _density(reading: float, true: float, noise: float, blur: float) -> float:
    """Within the band, up to a constant. A reading of 0 is certain there."""
    return 1.0 if reading <= 0 else 1 / max(noise * true, blur)


@subroutine
def _choose_gap(
    world: World, plan: Plan, cloud: Cloud, particle: Any, region: Any, inside: bool
) -> tuple[float, float, int]:
    """Pick one of the solid or open stretches of the ray's line that the automaton may be in.

    Returns the heights above and below it, and how many there were to choose from.
    """
    index, above, solid = np.int64(particle.piece), -NOTHING, False
    ceiling, floor, choices = above, above, 0
    while True:
        below = NOTHING
        if index >= 0:
            below = height_of(world, world.pieces[index], particle.offset)
        if solid == inside:
            choices += 1
            if choices == 1 or draw(plan, cloud) * choices < 1:
                ceiling, floor = above, below
        if index < 0 or extent(region, particle.vertices, below)[0] > 0:
            return ceiling, floor, choices
        step = np.int64(world.pieces[index].below)
        index, above, solid = (index + step if step else np.int64(-1)), below, not solid


@inline
def _confine(
    world: World, plan: Plan, cloud: Cloud, particle: Any, reading: float, blur: float
) -> Any:
    """Cut a particle's region down to what fits the reading; return the reading's likelihood."""
    noise, region = world.rules[0].sensor_noise, cloud.regions[cloud.head[0].side, particle.region]
    count, mass, ceiling, factor = particle.vertices, particle.mass, -NOTHING, 1.0
    floor = height_of(world, world.pieces[particle.piece], particle.offset)
    least, most = extent(region, count, floor)
    if least <= 0 or reading <= 0:  # the shape may reach the path
        ceiling, floor, choices = _choose_gap(world, plan, cloud, particle, region, reading <= 0)
        count, factor = cut(region, count, ceiling, 0.0, -1.0, cloud.spare), float(choices)
        least, most = extent(region, count, floor)
    low, high = (0.0, np.inf) if reading <= 0 else _band(reading, noise, blur)
    if factor == 0 or count == 0 or most < low or least > high:
        return 0.0
    if reading >= 1 and noise > 0 and least * (1 - noise) < 1:
        # Saturation is a soft bound. Drawing the noise, from what could saturate, makes it hard.
        chance = _chance_of_saturating(most, noise)
        low, factor = 1 / (1 + noise - 2 * noise * chance * draw(plan, cloud)), factor * chance
    if least < low or most > high or ceiling < -NOTHING:
        count = cut(region, count, floor, low, 1.0, cloud.spare) if least < low else count
        particle.vertices = (
            cut(region, count, floor, high, -1.0, cloud.spare) if most > high else count
        )
        summarise(plan, particle, region)
        if not particle.mass > 0:
            return 0.0
    true = particle.a - particle.b * floor
    return (
        factor
        * particle.mass
        / mass
        * (1.0 if reading >= 1 else _density(reading, true, noise, blur))
    )


@inline
def likelihood(world: World, plan: Plan, cloud: Cloud, particle: Any, reading: float) -> Any:
    """How likely a particle makes a reading, up to a constant."""
    noise, blur = world.rules[0].sensor_noise, _blur(world, plan, cloud.head[0], particle)
    if plan.integrated != NONE:
        return _confine(world, plan, cloud, particle, reading, blur)
    low, high = _band(reading, noise, blur)
    if not low <= particle.reading <= high:
        return 0.0
    if reading >= 1:
        return _chance_of_saturating(particle.reading, noise)
    return _density(reading, particle.reading, noise, blur)
