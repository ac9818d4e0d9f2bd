"""How many particles a task needs, and how finely they can follow it."""

import math

import numpy as np

from tempo_env.tasks.controls import ANGLE
from tempo_env.tasks.task import Task
from tempo_models.zoo.ideal import particles as kinds
from tempo_models.zoo.ideal.particles import QUIET, Plan

RETRIES = 3  # each with four times the particles
MAX_COHORT = 20_000_000
LARGE_COHORT = 200_000  # no copies are added for random cuts beyond this
FEWEST = 40  # effective particles. If several sensors leave fewer to decide the label, it retries
TYPICAL_SLOPE = 0.1  # how much a reading changes in one step
MORE_PER_NOISE = 8  # with regions, the particles are multiplied by this times the sensor noise


def _varies(ends: tuple[float, float] | None) -> bool:
    return ends is not None and ends[0] < ends[1]


def _region_axes(scale: bool, distance: bool, size: bool) -> int:
    """What the regions span, given which of these conditions vary."""
    if not scale:
        return kinds.DISTANCE_AND_SIZE if distance or size else kinds.NO_REGIONS
    if distance:
        return kinds.DISTANCE_AND_SIZE if size else kinds.SCALE_AND_DISTANCE
    return kinds.SCALE_AND_SIZE if size else kinds.SCALE_ALONE


def make_plan(task: Task, particles: int, key: int, retry: int = 0) -> Plan:
    """Size the filter for a task.

    Args:
        task: The shapes and the conditions.
        particles: The observer's setting of that name.
        key: Names the filter's sequence of random numbers.
        retry: How many times this episode has run out of particles.

    Returns:
        The sizes and settings that the kernels read.
    """
    c, channels = task.conditions, task.layout.channels
    scale, distance, size, phase = map(_varies, (c.scale, c.distance, c.size, c.phase))
    region_axes = _region_axes(scale, distance, size)
    has_regions = region_axes != kinds.NO_REGIONS

    starts = len(task.shapes) * (sum(task.laps) if phase or c.phase is None else len(task.laps))
    particles *= 4**retry
    starts_are_drawn = phase or (scale and distance and size)
    fewest_copies = particles // 256 if starts_are_drawn else 4**retry

    # Where regions are cut at random, it takes several particles to cover one of them.
    if has_regions:
        for_noise = max(math.ceil(MORE_PER_NOISE * c.sensor_noise), 1)
        for_prior = 3 if region_axes in (kinds.SCALE_AND_DISTANCE, kinds.SCALE_AND_SIZE) else 1
        for_wedges = 4 if any(c.angles) or c.fixed_controls[ANGLE] else 1
        covering = min(max(for_noise, for_prior, for_wedges), LARGE_COHORT // starts)
        fewest_copies = max(fewest_copies, covering * 4**retry)
        particles *= for_noise

    copies = 1
    if phase or c.translation_noise or has_regions:
        copies = max(math.ceil(particles / starts), fewest_copies)

    resolution = 0.0
    if c.sensor_noise < QUIET or retry:
        resolution = c.translation_noise * 8 / math.sqrt(particles) * 2**retry + phase / copies
    cohort = starts * copies
    is_last = retry == RETRIES or 4 * cohort > MAX_COHORT

    slack, fewest = 0.0, 0
    if channels > 1:
        slack = TYPICAL_SLOPE * resolution * 2**retry
        # The last retry is kept for when every particle dies.
        fewest = FEWEST if retry + 1 < RETRIES and 16 * cohort <= MAX_COHORT else 0
    return Plan(
        np.uint64(key), particles, copies, cohort, region_axes, resolution, slack, fewest, is_last
    )
