"""The filter's loop: weigh the particles by a reading, answer, and move them on."""

from typing import Any

import numpy as np

from tempo_env.automaton import stepped
from tempo_env.compiled import kernel, subroutine
from tempo_env.controls import ANGLE, DISTANCE, SPEED, SPEED_GAIN
from tempo_env.randomness import two_jitters
from tempo_env.world import World
from tempo_models.ideal.choosing import choose
from tempo_models.ideal.likelihood import expected_reading, likelihood
from tempo_models.ideal.particles import NONE, Cloud, Plan, look, resample, spawn


@subroutine
def _restart(world: World, plan: Plan, cloud: Cloud) -> None:
    cloud.head[0].count = cloud.head[0].regions = 0
    spawn(world, plan, cloud, 1.0, 0)


@subroutine
def _weigh(world: World, plan: Plan, cloud: Cloud, reading: float) -> bool:
    """Keep the particles that fit a reading, NaN for none. Say whether any is left."""
    head = cloud.head[0]
    particles, kept = cloud.particles[head.side], 0
    for i in range(head.count):
        particle = particles[i]
        if particle.left == 0:  # its episode would be over, and yet here is another question
            continue
        if not np.isnan(reading):
            particle.weight *= likelihood(world, plan, cloud, particle, reading)
        if particle.weight > 0:
            if kept < i:
                particles[kept] = particle
            kept += 1
    head.count = kept
    return kept > 0


@subroutine
def _answer(world: World, plan: Plan, cloud: Cloud, posterior: Any) -> None:
    """Normalise the weights, sum them by label, and resample if they have grown uneven."""
    head = cloud.head[0]
    particles, total, squares = cloud.particles[head.side], 0.0, 0.0
    for i in range(head.count):
        total += particles[i].weight
    posterior[:] = 0
    for i in range(head.count):
        particles[i].weight /= total
        posterior[particles[i].label] += particles[i].weight
        squares += particles[i].weight ** 2
    # Where nothing random lies ahead, copies would stay copies and the filter is exact as it is.
    diverges = world.rules[0].translation_noise > 0 or plan.integrated != NONE
    if diverges and 1 / squares < plan.particles / 2:
        resample(plan, cloud, plan.particles)


@subroutine
def _switch(world: World, plan: Plan, cloud: Cloud) -> None:
    """Replace the particles whose presentation has ended, and is followed by one, with cohorts."""
    head, presentations = cloud.head[0], world.rules[0].presentations
    while True:
        particles, ended, mass, kept = cloud.particles[head.side], -1, 0.0, 0
        for i in range(head.count):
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
        head.count, room = kept, len(particles) - plan.cohort
        if kept == 0:
            head.regions = 0
        elif max(kept, head.regions) > room:
            resample(plan, cloud, room - plan.cohort)
        spawn(world, plan, cloud, mass, ended + 1)


@subroutine
def _move(world: World, plan: Plan, cloud: Cloud, controls: Any) -> float:
    """Take every particle a step on, and return the expected reading there."""
    head, rules = cloud.head[0], world.rules[0]
    particles, ending = cloud.particles[head.side], False
    speed = 1 + SPEED_GAIN * controls[SPEED]
    head.angle, head.away = controls[ANGLE], controls[DISTANCE]
    for i in range(head.count):
        particle = particles[i]
        particle.left -= 1
        ending |= particle.left == 0
        slip = two_jitters(plan.key, head.draws + 1 + i)[0]
        particle.position = stepped(rules, particle.position, particle.steps, speed, slip)
    head.draws += head.count
    for i in range(head.count):
        look(world, head, particles[i])
    if ending and rules.presentations > 1:
        _switch(world, plan, cloud)
    particles, expected = cloud.particles[head.side], 0.0
    for i in range(head.count):
        expected += particles[i].weight * expected_reading(particles[i].reading, rules.sensor_noise)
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
    """Filter on from `head.seen`, filling in each step's expected reading and posterior.

    A step's `controls` are chosen, and filled in, if they are NaN.

    Returns False at a reading that no particle fits. With `forgiving` it starts afresh there
    instead, and ignores the reading if the task cannot give it at all.
    """
    head = cloud.head[0]
    while head.seen < len(readings):
        reading = readings[head.seen]
        if head.seen == 0:
            _restart(world, plan, cloud)
        for attempt in range(3):
            if _weigh(world, plan, cloud, reading if attempt < 2 else np.nan):
                break
            if not (forgiving or np.isnan(reading)):
                return False
            _restart(world, plan, cloud)
        _answer(world, plan, cloud, actions[head.seen, 1:])
        if np.isnan(controls[head.seen, 0]):
            choose(world, plan, cloud, controls[head.seen])
        actions[head.seen, 0] = _move(world, plan, cloud, controls[head.seen])
        head.seen += 1
    return True
