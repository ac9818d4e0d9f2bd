"""An automaton's state: how each presentation is drawn, and how it moves along the lap.

`move` takes one automaton, or a group of them in SIMD lanes.
"""

from typing import Any

import numpy as np

from tempo_env.compiled import inline, subroutine
from tempo_env.compiled.simd.branches import patched
from tempo_env.compiled.simd.lanes import where
from tempo_env.dynamics.randomness import jitters_of, random_bits, uniform
from tempo_env.dynamics.world import FREE, World
from tempo_env.tasks.conditions import SENSOR_RANGE

AUTOMATON = np.dtype(
    [
        ("key", "u8"),  # of this presentation's random numbers
        ("position", "f8"),  # in steps, so that noise-free laps land exactly on edges
        ("step_length", "f8"),  # in laps
        ("distance", "f8"),  # of the path from the wall's base or the object's centre
        ("size_ratio", "f8"),  # the size that was drawn, over the object's own
        ("gain", "f8"),  # the reading per unit of distance
        ("step_bits", "u8"),  # this step's random bits: half for the move, and half for the sensors
        ("steps", "i8"),  # per lap
        ("actions_left", "i8"),  # until this presentation ends; 0 outside an episode
        ("shape", "u8"),
        ("label", "i8"),
        ("presentation", "i8"),  # its number in the episode, from 0
        ("length", "i8"),  # actions in this presentation
        ("budget", "i8"),  # actions in this episode
        ("budget_left", "i8"),  # only the steered step updates this and the two commands
        ("angle_command", "f8"),
        ("distance_command", "f8"),
        ("pinned_label", "i8"),  # from the options of `reset`, or FREE
        ("pinned_phase", "f8"),  # likewise
        ("stream", "u8"),  # the key that the seed and the split name
        ("episode", "i8"),  # how many episodes of the stream have begun
    ]
)

# The place of each draw in a presentation's random sequence. The steps' noise comes after them.
_LABEL, _SHAPE, _STEPS, _PHASE, _SCALE, _DISTANCE, _SIZE = range(7)
_DRAWS = 8


@inline
def between(ends: Any, share: float) -> Any:
    """The value that lies `share` of the way from one end of a range to the other."""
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
    if rules.stride and label == FREE:  # take the items in turn, from where the stream says
        count = len(world.shapes)
        turn = (automaton.episode - 1) * rules.presentations + presentation
        turn += int(uniform(automaton.stream, 0) * count)
        shape = turn % count * rules.stride % count
    else:
        if label == FREE:
            label = int(uniform(key, _LABEL) * (len(world.first_shape) - 1))
        first, end = world.first_shape[label], world.first_shape[label + 1]
        if first == end:  # a split may lack a label
            first, end = 0, len(world.shapes)
        shape = first + int(uniform(key, _SHAPE) * (end - first))
    if len(world.steps) == 0:
        return key, shape, np.int64(world.shapes[shape].steps)
    return key, shape, world.steps[int(uniform(key, _STEPS) * len(world.steps))]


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
        position = between(rules.phase, uniform(key, _PHASE)) * steps
    else:
        position = np.floor(uniform(key, _PHASE) * steps)
    size = between(rules.size, uniform(key, _SIZE))

    automaton.key, automaton.presentation = key, presentation
    automaton.label, automaton.shape = world.shapes[shape].label, shape
    automaton.steps, automaton.step_length = steps, 1 / steps
    automaton.actions_left = automaton.length = rules.budget or steps
    automaton.position = wrap(position, steps)
    automaton.gain = between(rules.scale, uniform(key, _SCALE)) / SENSOR_RANGE
    automaton.distance = between(rules.distance, uniform(key, _DISTANCE))
    automaton.size_ratio = 1.0 if size == FREE else size / world.shapes[shape].size
    automaton.step_bits = random_bits(key, _DRAWS)


@inline
def begin(world: World, automaton: Any, label: int, phase: float) -> None:
    """Begin the stream's next episode, with a label and a phase that are pinned or FREE."""
    automaton.episode += 1
    automaton.pinned_label, automaton.pinned_phase = label, phase
    draw_presentation(world, automaton, 0)
    automaton.budget = automaton.length
    for later in range(1, world.rules[0].presentations):
        automaton.budget += world.rules[0].budget or _draw_lap(world, automaton, later)[2]
    automaton.budget_left = automaton.budget
    automaton.angle_command = automaton.distance_command = 0.0


@inline
def move(world: World, automaton: Any, speed: Any) -> Any:
    """Move `speed` nominal steps, and say whether that ended a presentation.

    When one ends and another follows, the automaton goes to the start of the new one.
    """
    rules = world.rules[0]
    automaton.actions_left -= 1
    actions_taken = automaton.length - automaton.actions_left
    automaton.step_bits = random_bits(automaton.key, _DRAWS + actions_taken)
    slip = jitters_of(automaton.step_bits)[0]
    automaton.position = stepped(rules, automaton.position, automaton.steps, speed, slip)
    last, following = automaton.actions_left == 0, automaton.presentation + 1
    switches = last & (following < rules.presentations)
    patched(None, switches, draw_presentation, (world, automaton, following))
    return last
