"""Choosing controls by the information that a reading is expected to give about the label.

A plan holds the controls steady for up to `HORIZON` steps, and is worth the most that one reading
of one sensor on the way tells, less a little for each step's wait. It is made afresh at each step.
"""

from typing import Any

import numpy as np

from tempo_env.compiled import inline, subroutine
from tempo_env.dynamics.automaton import wrap
from tempo_env.dynamics.randomness import two_jitters
from tempo_env.dynamics.world import World
from tempo_env.tasks.controls import ANGLE, DISTANCE, SPEED, SPEED_GAIN
from tempo_models.zoo.ideal.particles import NO_REGIONS, Cloud, Plan, draw_point, region_of
from tempo_models.zoo.ideal.rays import aim_of, true_reading

SAMPLES = 512  # particles that stand for the rest
BINS = 32  # of readings
HORIZON = 8
PATIENCE = 0.9  # what information is worth one step later
CHOICES = (33, 9, 5)  # evenly spaced values of speed, angle and distance


@inline
def _information(counts: Any) -> float:
    """The mutual information of label and bin. The last row and column are for the totals."""
    labels, information = len(counts) - 1, 0.0
    for label in range(labels):
        for place in range(BINS):
            counts[label, BINS] += counts[label, place]
            counts[labels, place] += counts[label, place]
    for label in range(labels):
        for place in range(BINS):
            if counts[label, place] > 0:
                apart = counts[label, BINS] * counts[labels, place] / SAMPLES
                information += counts[label, place] * np.log(counts[label, place] / apart)
    return information / SAMPLES


@subroutine
def _value_to_sensor(world: World, plan: Plan, cloud: Cloud, controls: Any, channel: int) -> float:
    aim = aim_of(world, channel, controls[ANGLE], controls[DISTANCE])
    rules, counts, best = world.rules[0], cloud.counts, 0.0
    sample, speed = cloud.particles[1 - cloud.state[0].side], 1 + SPEED_GAIN * controls[SPEED]
    for ahead in range(1, 1 + HORIZON):
        counts[:], reachable = 0, False
        for i in range(SAMPLES):
            particle, place = sample[i], 0
            if ahead < particle.left:  # a later reading would come after the last answer
                slip, jitter = two_jitters(plan.key, i)
                way = speed * (ahead + rules.translation_noise * slip)
                lap = wrap(particle.position + way, particle.steps) * particle.step_length
                true = true_reading(world, particle, lap, aim)
                place = int(min(true * (1 + rules.sensor_noise * jitter) * BINS, BINS - 1))
                reachable = True
            counts[particle.label, place] += 1
        if not reachable:
            break
        best = max(best, PATIENCE ** (ahead - 1) * _information(counts))
    return best


@subroutine
def _plan_value(world: World, plan: Plan, cloud: Cloud, controls: Any) -> float:
    best = 0.0
    for channel in range(world.rules[0].channels):
        best = max(best, _value_to_sensor(world, plan, cloud, controls, channel))
    return best


@inline
def _take_sample(plan: Plan, cloud: Cloud) -> None:
    """Fill the cloud's spare side with equally likely particles, each at a point of its region."""
    state = cloud.state[0]
    particles, i = cloud.particles[state.side], 0
    reached = particles[0].weight
    for place in range(SAMPLES):
        while reached < (place + 0.5) / SAMPLES and i + 1 < state.count:
            i += 1
            reached += particles[i].weight
        cloud.particles[1 - state.side, place] = particles[i]
        if plan.region_axes != NO_REGIONS:
            chosen = cloud.particles[1 - state.side, place]
            chosen.a, chosen.b = draw_point(plan, cloud, region_of(cloud, chosen))


@subroutine
def choose(world: World, plan: Plan, cloud: Cloud, controls: Any) -> None:
    """Improve one control after another, starting from the fixed ones, which win ties.

    Args:
        world: The packed task, which says which controls the agent has.
        plan: The filter's sizes. With regions, only the speed is chosen.
        cloud: The particles, with normalised weights.
        controls: Filled in with the speed, angle and distance.
    """
    rules = world.rules[0]
    for control in range(len(CHOICES)):
        controls[control] = rules.fixed[control]
    _take_sample(plan, cloud)
    best = _plan_value(world, plan, cloud, controls)
    sample = cloud.particles[1 - cloud.state[0].side]
    undecided = False
    for i in range(SAMPLES):
        undecided |= sample[i].label != sample[0].label
    if not undecided:
        return
    for control in range(len(CHOICES)):
        if rules.slots[control] and (control == SPEED or plan.region_axes == NO_REGIONS):
            chosen = controls[control]
            for choice in range(CHOICES[control]):
                controls[control] = 2 * choice / (CHOICES[control] - 1) - 1
                value = _plan_value(world, plan, cloud, controls)
                if value > best + 1e-9:
                    best, chosen = value, controls[control]
            controls[control] = chosen
