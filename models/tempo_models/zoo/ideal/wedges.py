"""Cut a region down to a wedge in which an aimed ray's reading is linear in (a, b).

The ray reads b × length(a / b). As the ratio a / b grows, the ray slides across the outline, and
its length is linear in the ratio for as long as it meets the same segment. Each such range of the
ratio is a wedge of the (a, b) plane, in which the reading is times_a·a + times_b·b.

The wedges are found by casting rays and bisecting, so overhangs, shifted sensors and rays that miss
need no cases of their own, and the short segments of a smooth curve merge into one wedge.
"""

from typing import Any, NamedTuple

import numpy as np

from tempo_env.compiled import inline, subroutine
from tempo_env.dynamics.world import World
from tempo_env.tasks.controls import DISTANCE_GAIN
from tempo_models.zoo.ideal.particles import Cloud, Plan, draw, region_of
from tempo_models.zoo.ideal.rays import Aim, aimed_length
from tempo_models.zoo.ideal.region import Line, cut, extent

STRAY = 0.005  # how far a length may stray from its wedge's line, as a share of the sensor's noise
PROBES_PER_LAP = 128  # or two a step if that is more. Narrower features of an outline can be missed
_EXACT = 1e-9  # errors below this are rounding
_FARTHEST = 1e3  # a true reading beyond this counts as clipped for certain


class _Sweep(NamedTuple):
    """One ray, as the ratio a / b runs over a region."""

    shape: int
    lap: float
    aim: Aim
    last: float  # the greatest ratio
    stride: float  # the widest gap between the ratios that are tried
    finest: float  # how closely the edge of a wedge is found
    longest: float  # any longer ray is clipped for certain
    stray: float  # how far a length may be off its line, relative to itself


@inline
def _length(world: World, sweep: _Sweep, ratio: float) -> Any:
    return min(aimed_length(world, sweep.shape, sweep.lap, ratio, sweep.aim), sweep.longest)


@inline
def _is_near(sweep: _Sweep, length: float, estimate: float) -> bool:
    return abs(length - estimate) <= sweep.stray * length + _EXACT


@inline
def _start_sweep(world: World, particle: Any, region: Any, aim: Aim) -> tuple[float, _Sweep]:
    """The least ratio in a region, and the sweep from there."""
    first, last, least_b = np.inf, 0.0, np.inf
    for i in range(region.corners):
        ratio = region.a[i] / region.b[i]
        first, last, least_b = min(first, ratio), max(last, ratio), min(least_b, region.b[i])

    (tilt, away), rules, stride = aim, world.rules[0], last - first
    if tilt != 0:
        tree = world.trees.shapes[particle.shape]
        lap_length = 2 * np.pi * tree.top if rules.circular else tree.length
        spacing = lap_length * min(1 / PROBES_PER_LAP, particle.step_length / 2)
        sideways = min(2 * np.pi * abs(tilt), 1.0) * (1 + DISTANCE_GAIN * away)  # per unit of ratio
        stride = min(stride, spacing / sideways)
    stray = STRAY * rules.sensor_noise + _EXACT
    finest = max(stride * stray, last * _EXACT / 1000)
    longest = (1 + _EXACT) / max(1 - rules.sensor_noise, 1 / _FARTHEST) / least_b
    lap = particle.position * particle.step_length
    return first, _Sweep(
        particle.shape, lap, aim, last, max(stride, finest), finest, longest, stray
    )


@subroutine
def _next_wedge(world: World, sweep: _Sweep, start: float) -> tuple[float, Line]:
    """The ratio at which the wedge from `start` ends, and its line."""
    width = max(min(2 * sweep.stride, sweep.last - start), sweep.finest)
    at_start, at_end = _length(world, sweep, start), _length(world, sweep, start + width)
    while True:
        at_middle = _length(world, sweep, start + width / 2)
        if _is_near(sweep, at_middle, (at_start + at_end) / 2):
            break
        if width <= sweep.finest:  # the length jumps here
            return start + width, (0.0, at_middle)
        width, at_end = width / 2, at_middle

    slope = (at_end - at_start) / width
    end, step = start + width, sweep.stride
    while end < sweep.last - sweep.finest:
        trial = min(end + step, sweep.last)
        if _is_near(sweep, _length(world, sweep, trial), at_start + slope * (trial - start)):
            end = trial
        elif trial - end > sweep.finest:
            step = (trial - end) / 2
        else:
            return trial, (slope, at_start - slope * start)
    return sweep.last, (slope, at_start - slope * start)


@inline
def _cut_to_wedge(region: Any, start: float, end: float, scratch: Any) -> float:
    share = cut(region, 1.0, -start, 0.0, scratch)
    return share * cut(region, -1.0, end, 0.0, scratch) if share > 0 else 0.0


@inline
def _chance_of_band(
    cloud: Cloud, region: Any, start: float, end: float, line: Line, low: float, high: float
) -> float:
    """The probability of the part of a wedge whose true reading is from `low` to `high`."""
    least, most = extent(region, line)
    if most < low or least > high:
        return 0.0
    spare = cloud.regions[1 - cloud.state[0].side]
    spare[0] = region
    chance = _cut_to_wedge(spare[0], start, end, cloud.scratch)
    if chance > 0 and least < low:
        chance *= cut(spare[0], line[0], line[1], low, cloud.scratch)
    if chance > 0 and most > high:
        chance *= cut(spare[0], -line[0], -line[1], -high, cloud.scratch)
    return chance


@subroutine
def choose_wedge(
    world: World, plan: Plan, cloud: Cloud, particle: Any, aim: Aim, low: float, high: float
) -> tuple[Line, float]:
    """Confine a particle's region to one wedge, drawn by its chance of fitting a reading.

    Args:
        world: The packed task.
        plan: The filter's sizes.
        cloud: The cloud that holds the particle's region.
        particle: A PARTICLE record.
        aim: The ray.
        low: The least true value that can give the reading.
        high: The greatest.

    Returns:
        The wedge's line, and the factor on the particle's weight. It is 0 if no wedge fits.
    """
    region = region_of(cloud, particle)
    start, sweep = _start_sweep(world, particle, region, aim)
    end, line = _next_wedge(world, sweep, start)
    if end >= sweep.last:
        return line, 1.0

    chosen, total = (start, end, line, 0.0), 0.0
    while True:
        chance = _chance_of_band(cloud, region, start, end, line, low, high)
        total += chance
        if chance > 0 and draw(plan, cloud) * total < chance:
            chosen = start, end, line, chance
        if end >= sweep.last:
            break
        start = end
        end, line = _next_wedge(world, sweep, start)
    start, end, line, chance = chosen
    if chance == 0:
        return line, 0.0
    return line, total / chance * _cut_to_wedge(region, start, end, cloud.scratch)
