"""The filter's loop: weigh the particles by a reading, answer, and move them on."""

from typing import Any

import numpy as np

from tempo_env.compiled import kernel, subroutine
from tempo_env.dynamics.automaton import stepped
from tempo_env.dynamics.randomness import two_jitters
from tempo_env.dynamics.world import World
from tempo_env.tasks.controls import ANGLE, DISTANCE, SPEED, SPEED_GAIN
from tempo_models.zoo.ideal.choosing import choose
from tempo_models.zoo.ideal.likelihood import expect_reading, weigh_reading
from tempo_models.zoo.ideal.particles import NO_REGIONS, Cloud, Plan, look, resample, spawn


@subroutine
def _restart(world: World, plan: Plan, cloud: Cloud) -> None:
    cloud.state[0].count = cloud.state[0].regions = 0
    spawn(world, plan, cloud, 1.0, 0)


@subroutine
def _weigh(world: World, plan: Plan, cloud: Cloud, reading: float) -> bool:
    """Keep the particles that fit a reading, NaN for none. Say whether any is left."""
    state = cloud.state[0]
    particles, kept = cloud.particles[state.side], 0
    for i in range(state.count):
        particle = particles[i]
        if particle.left == 0:  # its episode would be over, and yet here is another question
            continue
        if not np.isnan(reading):
            particle.weight *= weigh_reading(world, plan, cloud, particle, reading)
        if particle.weight > 0:
            if kept < i:
                particles[kept] = particle
            kept += 1
    state.count = kept
    return kept > 0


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
def _move(world: World, plan: Plan, cloud: Cloud, controls: Any) -> float:
    """Take every particle a step on, and return the expected reading there."""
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
    for i in range(state.count):
        look(world, state, particles[i])
    if ending and rules.presentations > 1:
        _switch(world, plan, cloud)
    particles, expected = cloud.particles[state.side], 0.0
    for i in range(state.count):
        expected += particles[i].weight * expect_reading(world, plan, cloud, particles[i])
    return expected


@kernel
def observe(
    world: World,
    plan: Plan,
    cloud: Cloud,
    readings: Any,
    controls: Any,
    actions: Any,
    forgiving: bool,
) -> bool:
    """Filter on from step `state.seen` to the last of `readings`.

    Args:
        world: The packed task.
        plan: The filter's sizes.
        cloud: The particles, which are updated in place.
        readings: The episode so far, (steps,). NaN stands for a step without a reading.
        controls: Speed, angle and distance, (steps, 3). A row of NaN is chosen and filled in.
        actions: Filled in with each step's expected reading and posterior, (steps, 1 + labels).
        forgiving: Whether to start afresh at a reading that no particle fits. The reading is then
            ignored if the task cannot give it at all.

    Returns:
        False if it stopped at a reading that no particle fits, and otherwise True.
    """
    state = cloud.state[0]
    while state.seen < len(readings):
        reading = readings[state.seen]
        if state.seen == 0:
            _restart(world, plan, cloud)
        for attempt in range(3):
            if _weigh(world, plan, cloud, reading if attempt < 2 else np.nan):
                break
            if not (forgiving or np.isnan(reading)):
                return False
            _restart(world, plan, cloud)
        _answer(world, plan, cloud, actions[state.seen, 1:])
        if np.isnan(controls[state.seen, 0]):
            choose(world, plan, cloud, controls[state.seen])
        actions[state.seen, 0] = _move(world, plan, cloud, controls[state.seen])
        state.seen += 1
    return True
