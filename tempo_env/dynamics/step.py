"""The step with everything that a plain task leaves out: controls, and gaps in recordings."""

from typing import Any

import numpy as np

from tempo_env.compiled import inline
from tempo_env.compiled.simd.lanes import cast, where
from tempo_env.dynamics.automaton import move, reading_of
from tempo_env.dynamics.world import World
from tempo_env.geometry.straight import locate
from tempo_env.geometry.tilted import aim
from tempo_env.tasks.controls import ANGLE, ANSWER, ANSWER_ABOVE, DISTANCE, SPEED, SPEED_GAIN

_END = 1 - 1e-10


@inline
def _command(rules: Any, action: Any, control: int) -> Any:
    slot = rules.slots[control]
    value = rules.fixed[control]
    if action is not None and slot:
        value = min(max(cast(action[slot], np.float64), -1.0), 1.0)
    return value


@inline
def commands_in(world: World, action: Any) -> tuple[Any, ...]:
    """Each control's value: the action's, clipped, or else the task's fixed one."""
    rules = world.rules[0]
    speed, angle = _command(rules, action, SPEED), _command(rules, action, ANGLE)
    return speed, angle, _command(rules, action, DISTANCE), _command(rules, action, ANSWER)


@inline
def steer(world: World, automaton: Any, commands: Any) -> Any:
    """Move as commanded, and say whether that ended a presentation."""
    rules = world.rules[0]
    automaton.unspent -= 1
    automaton.angle, automaton.away = commands[ANGLE], commands[DISTANCE]
    before = automaton.position
    last = move(world, automaton, 1 + SPEED_GAIN * commands[SPEED])
    as_recorded = rules.phase[1] == 0 and rules.slots[SPEED] == 0 and rules.fixed[SPEED] == 0
    if len(world.extras.missing) and as_recorded:  # noise must not carry a recording round
        overran = (automaton.position < before) & ~last & (automaton.pinned_phase <= 0)
        automaton.position = where(overran, automaton.steps * _END, automaton.position)
    answered = commands[ANSWER] > ANSWER_ABOVE
    automaton.left = where(answered, 0, automaton.left)
    return last | answered


@inline
def ray(world: World, automaton: Any) -> tuple[Any, Any]:
    """The sensor's distance and its ray's length. An episode's first reading has no controls."""
    lap, distance = automaton.position * automaton.step_length, automaton.distance
    return aim(
        world, automaton.shape, lap, distance, automaton.stretch, automaton.angle, automaton.away
    )


@inline
def sense_steered(world: World, automaton: Any) -> Any:
    return reading_of(automaton, ray(world, automaton)[1])


@inline
def is_unscored(world: World, automaton: Any, last: Any) -> Any:
    """Whether the reading is no target. A recording has none at a missing value or past its end."""
    unscored = False
    if len(world.extras.missing):
        piece = locate(world, automaton.shape, automaton.position * automaton.step_length)[0]
        unscored = (
            last | world.extras.missing[piece] | (automaton.position == automaton.steps * _END)
        )
    return unscored


@inline
def report(world: World, automaton: Any, commands: Any, observation: Any) -> None:
    """After the reading, an active env observes its last commands and the budget that is left."""
    moved, place = automaton.unspent < automaton.budget, np.uint64(1)
    for control in range(len(commands)):
        if world.rules[0].slots[control]:
            observation[place] = where(moved, commands[control], 0.0)
            place += np.uint64(1)
    if place > 1:
        observation[place] = automaton.unspent / automaton.budget
