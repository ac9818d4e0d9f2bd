"""The compiled step: the only place that moves and senses.

`move` and `sense` take one automaton, or a group of them in SIMD lanes.
"""

from typing import Any

import numpy as np

from tempo_env.compiled import inline, subroutine
from tempo_env.compiled.simd.branches import patched
from tempo_env.compiled.simd.lanes import cast, where
from tempo_env.dynamics.randomness import random_bits, two_jitters, uniform
from tempo_env.dynamics.world import FREE, SENSOR_RANGE, World
from tempo_env.geometry.straight import descend, locate

AUTOMATON = np.dtype(
    [
        ("key", "u8"),  # of this presentation's random numbers
        ("position", "f8"),  # in steps, so that noise-free laps land exactly on edges
        ("step_length", "f8"),  # in laps
        ("distance", "f8"),
        ("stretch", "f8"),  # the object's size over its own
        ("gain", "f8"),  # the reading per unit of distance
        ("noise", "f8"),  # the factor on the coming reading
        ("steps", "i8"),
        ("left", "i8"),  # steps until this presentation ends; 0 outside an episode
        ("shape", "u8"),
        ("label", "i8"),
        ("presentation", "i8"),
        ("length", "i8"),  # actions in this presentation
        ("budget", "i8"),  # actions in this episode
        ("unspent", "i8"),  # this and the two controls are kept up only by the steered step
        ("angle", "f8"),
        ("away", "f8"),
        ("pinned_label", "i8"),
        ("pinned_phase", "f8"),
        ("stream", "u8"),
        ("episode", "i8"),  # how many episodes of the stream have begun
    ]
)

_DRAWS = 8  # places in a presentation's random sequence that come before its noise


@inline
def between(ends: Any, share: float) -> Any:
    return ends[0] + share * (ends[1] - ends[0])


@inline
def wrap(position: float, steps: int) -> float:
    """Bring a position, in steps, back into the lap."""
    while position < 0:
        position += steps
    while position >= steps:
        position -= steps
    return position


@inline
def stepped(rules: Any, position: float, steps: int, speed: float, slip: float) -> float:
    """The position after moving `speed` nominal steps, with `slip` from −1 to 1 as the noise."""
    position += speed * (1 + rules.translation_noise * slip)
    position += where(position < 0, steps, where(position >= steps, 0 - steps, 0))
    return patched(position, (position < 0) | (position >= steps), wrap, (position, steps))


@inline
def _draw_lap(world: World, automaton: Any, presentation: int) -> tuple[Any, Any, Any]:
    """A presentation's random key, its shape and its steps per lap."""
    rules, label = world.rules[0], automaton.pinned_label
    key = random_bits(random_bits(automaton.stream, automaton.episode), presentation)
    if rules.replayed and label == FREE:
        count, turn = (
            len(world.shapes),
            (automaton.episode - 1) * rules.presentations + presentation,
        )
        shape = (turn + int(uniform(automaton.stream, 0) * count)) % count * rules.replayed % count
    else:
        if label == FREE:
            label = int(uniform(key, 0) * (len(world.first_shape) - 1))
        first, end = world.first_shape[label], world.first_shape[label + 1]
        if first == end:  # a fold of recordings may lack a class
            first, end = 0, len(world.shapes)
        shape = first + int(uniform(key, 1) * (end - first))
    if len(world.steps) == 0:
        return key, shape, np.int64(world.shapes[shape].samples)
    return key, shape, world.steps[int(uniform(key, 2) * len(world.steps))]


@subroutine
def draw_presentation(world: World, automaton: Any, presentation: int) -> None:
    """Draw the shape and the variations of one presentation of the current episode.

    Each has its own place in the sequence, so changing one condition leaves the other draws alone.
    """
    rules = world.rules[0]
    key, shape, steps = _draw_lap(world, automaton, presentation)
    if automaton.pinned_phase != FREE:
        position = automaton.pinned_phase * steps
    elif rules.phase[0] != FREE:
        position = between(rules.phase, uniform(key, 3)) * steps
    else:
        position = np.floor(uniform(key, 3) * steps)
    size = between(rules.size, uniform(key, 6))

    automaton.key, automaton.presentation = key, presentation
    automaton.label, automaton.shape = world.shapes[shape].label, shape
    automaton.steps, automaton.step_length = steps, 1 / steps
    automaton.left = automaton.length = rules.budget or steps
    automaton.position = wrap(position, steps)
    automaton.gain = between(rules.scale, uniform(key, 4)) / SENSOR_RANGE
    automaton.distance = between(rules.distance, uniform(key, 5))
    automaton.stretch = 1.0 if size == FREE else size / world.shapes[shape].size
    automaton.noise = 1 + rules.sensor_noise * two_jitters(key, _DRAWS)[1]


@inline
def begin(world: World, automaton: Any, label: int, phase: float) -> None:
    """Begin the stream's next episode, with a label and a phase that are pinned or FREE."""
    automaton.episode += 1
    automaton.pinned_label, automaton.pinned_phase = label, phase
    draw_presentation(world, automaton, 0)
    automaton.budget = automaton.length
    for later in range(1, world.rules[0].presentations):
        automaton.budget += world.rules[0].budget or _draw_lap(world, automaton, later)[2]
    automaton.unspent, automaton.angle, automaton.away = automaton.budget, 0.0, 0.0


@inline
def move(world: World, automaton: Any, speed: Any) -> Any:
    """Move `speed` nominal steps, and say whether that ended a presentation.

    When one ends and another follows, the automaton goes to the start of the new one.
    """
    rules = world.rules[0]
    automaton.left -= 1
    slip, jitter = two_jitters(automaton.key, _DRAWS + automaton.length - automaton.left)
    automaton.position = stepped(rules, automaton.position, automaton.steps, speed, slip)
    automaton.noise = 1 + rules.sensor_noise * jitter
    last, following = automaton.left == 0, automaton.presentation + 1
    switches = last & (following < rules.presentations)
    patched(None, switches, draw_presentation, (world, automaton, following))
    return last


@inline
def reading_of(automaton: Any, gap: Any) -> Any:
    """reading = distance to the shape / sensor range × noise, held to [0, 1]."""
    return cast(min(gap * (automaton.gain * automaton.noise), 1.0), np.float32)


@inline
def sense(world: World, automaton: Any) -> Any:
    piece, offset = locate(world, automaton.shape, automaton.position * automaton.step_length)
    gap = descend(world, piece, offset, automaton.distance, automaton.stretch)
    return reading_of(automaton, gap)
