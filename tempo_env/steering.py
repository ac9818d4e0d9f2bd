"""The step with everything that a plain task leaves out: controls, and gaps in recordings."""

from typing import Any

import numpy as np

from tempo_env.automaton import move, reading_of
from tempo_env.compiled import inline
from tempo_env.controls import ANGLE, ANSWER, ANSWER_ABOVE, CONTROLS, DISTANCE, SPEED, SPEED_GAIN
from tempo_env.geometry import locate
from tempo_env.tilted import aim
from tempo_env.world import World

_COUNT = len(CONTROLS)
_END = 1 - 1e-10


@inline
def command(rules: Any, action: Any, control: int) -> Any:
    """A control's value: the action's, clipped, or else the task's fixed one."""
    slot = rules.slots[control]
    if slot == 0 or len(action) == 0:
        return rules.fixed[control]
    return min(max(np.float64(action[slot]), -1.0), 1.0)


@inline
def steer(world: World, automaton: Any, action: Any) -> bool:
    """Move as an action says, and say whether that ended a presentation."""
    rules = world.rules[0]
    automaton.unspent -= 1
    before, speed = automaton.position, 1 + SPEED_GAIN * command(rules, action, SPEED)
    last = move(world, automaton, speed)
    if len(world.extras.missing) and automaton.position < before and not last:
        from_the_start = rules.phase[1] == 0 and automaton.pinned_phase <= 0
        if from_the_start and speed == 1 and rules.slots[SPEED] == 0:
            automaton.position = automaton.steps * _END  # noise must not carry a recording round
    if command(rules, action, ANSWER) > ANSWER_ABOVE:
        automaton.left, last = 0, True
    return last


@inline
def ray(world: World, automaton: Any, action: Any) -> tuple[Any, Any]:
    """The sensor's distance and its ray's length. An episode's first reading has no controls."""
    rules, lap = world.rules[0], automaton.position * automaton.step_length
    moved = automaton.unspent < automaton.budget
    angle, away = command(rules, action, ANGLE) * moved, command(rules, action, DISTANCE) * moved
    return aim(world, automaton.shape, lap, automaton.distance, automaton.stretch, angle, away)


@inline
def sense_steered(world: World, automaton: Any, action: Any) -> Any:
    return reading_of(automaton, ray(world, automaton, action)[1])


@inline
def is_scored(world: World, automaton: Any, last: bool) -> bool:
    """Whether the reading is a target. A recording has none at a missing value or past its end."""
    if len(world.extras.missing) == 0:
        return True
    piece = locate(world, automaton.shape, automaton.position * automaton.step_length)[0]
    return not (last or world.extras.missing[piece] or automaton.position == automaton.steps * _END)


@inline
def report(world: World, automaton: Any, action: Any, observation: Any) -> None:
    """After the reading, an active env observes its last commands and the budget that is left."""
    rules, moved = world.rules[0], automaton.unspent < automaton.budget
    if len(observation) > 1:
        for control in range(_COUNT):
            if rules.slots[control]:
                place = rules.slots[control] - np.uint64(len(world.first_shape) - 1)
                observation[place] = command(rules, action, control) if moved else 0.0
        observation[len(observation) - 1] = automaton.unspent / automaton.budget
