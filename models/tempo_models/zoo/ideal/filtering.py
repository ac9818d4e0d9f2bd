"""The filter's loop: weigh the particles by each sensor's reading, answer, and move them on."""

from typing import Any

import numpy as np

from tempo_env.compiled import inline, kernel, subroutine
from tempo_env.dynamics.automaton import stepped
from tempo_env.dynamics.randomness import two_jitters
from tempo_env.dynamics.world import World
from tempo_env.tasks.controls import ANGLE, DISTANCE, SPEED, SPEED_GAIN
from tempo_models.zoo.ideal.choosing import choose
from tempo_models.zoo.ideal.likelihood import (
    expect_straight,
    mean_after_noise,
    weigh_aimed,
    weigh_straight,
)
from tempo_models.zoo.ideal.particles import NO_REGIONS, Cloud, Plan, resample, spawn
from tempo_models.zoo.ideal.rays import aim_of, is_straight, look


@subroutine
def _restart(world: World, plan: Plan, cloud: Cloud) -> None:
    cloud.state[0].count = cloud.state[0].regions = 0
    spawn(world, plan, cloud, 1.0, 0)
    look(world, plan, cloud)


@inline
def _keep(particles: Any, i: int, kept: int) -> int:
    """Move particle i up behind the `kept` before it, unless it has no weight. Count those kept."""
    if not particles[i].weight > 0:
        return kept
    if kept < i:
        particles[kept] = particles[i]
    return kept + 1


@subroutine
def _weigh_channel(world: World, plan: Plan, cloud: Cloud, channel: int, reading: float) -> None:
    """Keep the particles that fit one sensor's reading, which is NaN if there is none.

    A particle with no steps left goes too: its episode would be over, and yet it goes on.
    """
    state = cloud.state[0]
    particles, kept = cloud.particles[state.side], 0
    aim = aim_of(world, channel, state.angle, state.away)
    if is_straight(aim) and not np.isnan(reading):
        for i in range(state.count):
            if particles[i].left > 0:
                particles[i].weight *= weigh_straight(world, plan, cloud, particles[i], reading)
                kept = _keep(particles, i, kept)
    else:
        for i in range(state.count):
            particle = particles[i]
            if particle.left > 0:
                if not np.isnan(reading):
                    likelihood = weigh_aimed(world, plan, cloud, particle, channel, aim, reading)
                    particle.weight *= likelihood
                kept = _keep(particles, i, kept)
    state.count = kept


@inline
def _effective_count(cloud: Cloud) -> float:
    """How many equal particles these are worth."""
    particles, total, squares = cloud.particles[cloud.state[0].side], 0.0, 0.0
    for i in range(cloud.state[0].count):
        total += particles[i].weight
    for i in range(cloud.state[0].count):
        squares += (particles[i].weight / total) ** 2
    return 1 / squares


@inline
def _is_undecided(cloud: Cloud) -> bool:
    """Whether more than one label has particles."""
    particles = cloud.particles[cloud.state[0].side]
    for i in range(cloud.state[0].count):  # noqa: SIM110  (kernels have no generators)
        if particles[i].label != particles[0].label:
            return True
    return False


@inline
def _is_exact(world: World, plan: Plan, cloud: Cloud) -> bool:
    """Whether the particles list every possibility, so that even one of them is enough."""
    rules, particles = world.rules[0], cloud.particles[cloud.state[0].side]
    if plan.region_axes != NO_REGIONS or rules.phase[0] < rules.phase[1]:
        return False
    has_moved = False
    for i in range(cloud.state[0].count):
        has_moved |= particles[i].left < (rules.budget or particles[i].steps)
    return not (has_moved and rules.translation_noise > 0)


@subroutine
def _weigh(world: World, plan: Plan, cloud: Cloud, readings: Any, ignored: bool) -> bool:
    """Keep the particles that fit a step's readings. Say whether enough of them are left."""
    has_regions, last = plan.region_axes != NO_REGIONS, len(readings) - 1
    is_watched = plan.fewest > 0 and not np.isnan(readings[0]) and _is_undecided(cloud)
    fewest = plan.fewest if is_watched else 0
    for channel in range(len(readings)):
        _weigh_channel(world, plan, cloud, channel, np.nan if ignored else readings[channel])
        if cloud.state[0].count == 0:
            return False
        # Each reading cuts regions at random, so copies made between two sensors soon differ.
        may_resample = has_regions and channel < last
        if may_resample or (fewest and channel == last):
            effective = _effective_count(cloud)
            if effective < fewest and not _is_exact(world, plan, cloud):
                return False
            if may_resample and effective < plan.particles / 2:
                resample(plan, cloud, plan.particles)
    return True


@subroutine
def _answer(world: World, plan: Plan, cloud: Cloud, posterior: Any) -> None:
    """Normalise the weights, sum them by label, and resample if they have grown uneven."""
    state = cloud.state[0]
    particles, total, squares = cloud.particles[state.side], 0.0, 0.0
    for i in range(state.count):
        total += particles[i].weight
    posterior[:] = 0
    for i in range(state.count):
        particles[i].weight /= total
        posterior[particles[i].label] += particles[i].weight
        squares += particles[i].weight ** 2
    # Where nothing random lies ahead, copies would stay copies and the filter is exact as it is.
    diverges = world.rules[0].translation_noise > 0 or plan.region_axes != NO_REGIONS
    if diverges and 1 / squares < plan.particles / 2:
        resample(plan, cloud, plan.particles)


@subroutine
def _switch(world: World, plan: Plan, cloud: Cloud) -> None:
    """Replace the particles whose presentation has ended, and is followed by one, with cohorts."""
    state, presentations = cloud.state[0], world.rules[0].presentations
    while True:
        particles, ended, mass, kept = cloud.particles[state.side], -1, 0.0, 0
        for i in range(state.count):
            particle = particles[i]
            if particle.left == 0 and particle.presentation + 1 < presentations and ended < 0:
                ended = particle.presentation
            if particle.left == 0 and particle.presentation == ended:
                mass += particle.weight
            else:
                particles[kept] = particle
                kept += 1
        if ended < 0:
            return
        state.count, room = kept, len(particles) - plan.cohort
        if kept == 0:
            state.regions = 0
        elif max(kept, state.regions) > room:
            resample(plan, cloud, room - plan.cohort)
        spawn(world, plan, cloud, mass, ended + 1)


@subroutine
def _move(world: World, plan: Plan, cloud: Cloud, controls: Any) -> None:
    """Take every particle a step on."""
    state, rules = cloud.state[0], world.rules[0]
    particles, ending = cloud.particles[state.side], False
    speed = 1 + SPEED_GAIN * controls[SPEED]
    state.angle, state.away = controls[ANGLE], controls[DISTANCE]
    for i in range(state.count):
        particle = particles[i]
        particle.left -= 1
        ending |= particle.left == 0
        slip = two_jitters(plan.key, state.draws + 1 + i)[0]
        particle.position = stepped(rules, particle.position, particle.steps, speed, slip)
    state.draws += state.count
    if ending and rules.presentations > 1:
        _switch(world, plan, cloud)
    look(world, plan, cloud)


@subroutine
def _expect(world: World, plan: Plan, cloud: Cloud, channel: int) -> float:
    """The mean of one sensor's coming reading."""
    state, noise = cloud.state[0], world.rules[0].sensor_noise
    particles, expected = cloud.particles[state.side], 0.0
    if is_straight(aim_of(world, channel, state.angle, state.away)):
        for i in range(state.count):
            expected += particles[i].weight * expect_straight(world, plan, cloud, particles[i])
    else:
        for i in range(state.count):
            expected += particles[i].weight * mean_after_noise(cloud.aimed[i, channel], noise)
    return expected


@kernel
def observe(
    world: World,
    plan: Plan,
    cloud: Cloud,
    readings: Any,
    controls: Any,
    predictions: Any,
    posteriors: Any,
) -> bool:
    """Filter on from step `state.seen` to the last of `readings`.

    Args:
        world: The packed task.
        plan: The filter's sizes.
        cloud: The particles, which are updated in place.
        readings: The episode so far, (steps, channels). A row of NaN is a step without readings.
        controls: Speed, angle and distance, (steps, 3). A row of NaN is chosen and filled in.
        predictions: Filled in with the readings expected after each step, (steps, channels).
        posteriors: Filled in with each step's posterior, (steps, labels).

    Returns:
        False if it stopped at a reading that too few particles fit, and otherwise True.
    """
    state = cloud.state[0]
    while state.seen < len(readings):
        step = state.seen
        if step == 0:
            _restart(world, plan, cloud)
        for attempt in range(3):
            if _weigh(world, plan, cloud, readings[step], attempt == 2):
                break
            if not (plan.is_last or np.isnan(readings[step, 0])):
                return False
            _restart(world, plan, cloud)
        _answer(world, plan, cloud, posteriors[step])
        if np.isnan(controls[step, 0]):
            choose(world, plan, cloud, controls[step])
        _move(world, plan, cloud, controls[step])
        for channel in range(readings.shape[1]):
            predictions[step, channel] = _expect(world, plan, cloud, channel)
        state.seen += 1
    return True
