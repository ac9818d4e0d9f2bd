"""The one step. The single env, the vector env and the sampler all take it in this order::

    commands = commands_in(world, action)
    last = dynamics.move(world, automaton, commands)
    pose = dynamics.place(world, automaton)
    for each channel:
        length = dynamics.cast(world, automaton, pose, channel)
        reading = reading_of(world, automaton, channel, length, dynamics.has_sensors)
    report(world, automaton, commands, observation)

`automaton` is one automaton, or sixteen that share each instruction. So these functions cannot
branch on what differs between automata: write `where(test, a, b)` in place of `if`.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tempo_env.compiled import inline, inline_closure
from tempo_env.compiled.simd.lanes import cast, where
from tempo_env.dynamics.automaton import move
from tempo_env.dynamics.randomness import jitters_of, random_bits
from tempo_env.dynamics.world import World
from tempo_env.geometry.straight import descend, locate
from tempo_env.geometry.tilted import leave_path, ray_length
from tempo_env.tasks.controls import (
    ANGLE,
    ANGLE_GAIN,
    ANSWER,
    ANSWER_ABOVE,
    DISTANCE,
    DISTANCE_GAIN,
    SPEED,
    SPEED_GAIN,
)
from tempo_env.tasks.layout import Layout


class Dynamics(NamedTuple):
    """How an automaton moves and senses. Each kernel is compiled once for each `Dynamics`.

    Attributes:
        move: (world, automaton, commands) → whether the move ended a presentation.
        place: (world, automaton) → the sensors' pose: a tuple that begins with their distance from
            the wall's base or the object's centre, and holds whatever the next two need.
        cast: (world, automaton, pose, channel) → the length of that sensor's ray.
        has_target: (world, automaton, pose, last) → whether predictions of this reading are scored.
        has_controls, has_sensors: Whether the task may have controls, and a list of `sensors`.
            What it cannot have is left out of the machine code, which saves a quarter of a step.
    """

    move: Callable[..., Any]
    place: Callable[..., Any]
    cast: Callable[..., Any]
    has_target: Callable[..., Any]
    has_controls: bool = True
    has_sensors: bool = False


@inline
def layout_in(world: World, has_sensors: bool) -> Layout:
    """The world's layout. Without `sensors`, the compiler knows that it has one channel."""
    rules = world.rules[0]
    return Layout(rules.channels if has_sensors else 1, rules.categories, rules.controls)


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
def reading_of(world: World, automaton: Any, channel: int, length: Any, has_sensors: bool) -> Any:
    """reading = the ray's length / the sensor's range × (1 + noise), held to [0, 1]."""
    rules, bits = world.rules[0], automaton.step_bits
    if has_sensors and rules.noise_keys[channel]:
        bits = random_bits(bits, rules.noise_keys[channel])
    noise = 1 + rules.sensor_noise * jitters_of(bits)[1]
    return cast(min(length * (automaton.gain * noise), 1.0), np.float32)


@cache
def sensing(dynamics: Dynamics) -> Callable[..., None]:
    """The function that writes each sensor's reading, from a pose, into `readings[channel]`."""
    cast_ray, has_sensors = dynamics.cast, dynamics.has_sensors

    @inline_closure
    def sense(world: World, automaton: Any, pose: Any, readings: Any) -> None:
        for channel in range(np.uint64(layout_in(world, has_sensors).channels)):
            length = cast_ray(world, automaton, pose, channel)
            readings[channel] = reading_of(world, automaton, channel, length, has_sensors)

    return sense


@inline
def report(world: World, automaton: Any, commands: Any, observation: Any) -> None:
    """After the readings, an active env observes its last commands and the budget that is left."""
    rules = world.rules[0]
    if rules.controls:
        has_moved, place = automaton.budget_left < automaton.budget, np.uint64(rules.channels)
        for control in range(len(commands)):
            if rules.slots[control]:
                observation[place] = where(has_moved, commands[control], 0.0)
                place += np.uint64(1)
        observation[place] = automaton.budget_left / automaton.budget


@inline
def always(world: World, automaton: Any, pose: Any, last: Any) -> bool:
    """The `has_target` of a world in which every reading is known."""
    return True


@inline
def _move_one_step(world: World, automaton: Any, commands: Any) -> Any:
    return move(world, automaton, 1.0)


@inline
def _place_on_path(world: World, automaton: Any) -> tuple[Any, Any]:
    piece, offset = locate(world, automaton.shape, automaton.position * automaton.step_length)
    return automaton.distance, descend(
        world, piece, offset, automaton.distance, automaton.size_ratio
    )


@inline
def cast_straight(world: Any, automaton: Any, pose: Any, channel: int) -> Any:
    """The length of a straight ray, where the pose's second entry already is that."""
    return pose[1]


@inline
def steer(world: Any, automaton: Any, commands: Any) -> Any:
    """Move as commanded, and say whether that ended a presentation."""
    automaton.budget_left -= 1
    automaton.angle_command, automaton.distance_command = commands[ANGLE], commands[DISTANCE]
    last = move(world, automaton, 1 + SPEED_GAIN * commands[SPEED])
    answered = commands[ANSWER] > ANSWER_ABOVE
    automaton.actions_left = where(answered, 0, automaton.actions_left)
    return last | answered


@inline
def _place_as_commanded(world: World, automaton: Any) -> tuple[Any, Any, Any]:
    lap, distance = automaton.position * automaton.step_length, automaton.distance
    shift = distance * DISTANCE_GAIN * automaton.distance_command
    return leave_path(world, automaton.shape, lap, distance, automaton.size_ratio, shift)


@inline
def tilt_of(world: World, automaton: Any, channel: int) -> Any:
    """A sensor's tilt in turns: its own angle, plus that of the angle control."""
    return automaton.angle_command * ANGLE_GAIN + world.rules[0].tilts[channel]


@inline
def _cast_tilted(world: World, automaton: Any, pose: Any, channel: int) -> Any:
    lap, tilt = automaton.position * automaton.step_length, tilt_of(world, automaton, channel)
    return ray_length(world, automaton.shape, lap, automaton.size_ratio, pose, tilt)


PASSIVE = Dynamics(_move_one_step, _place_on_path, cast_straight, always, has_controls=False)
STEERED = Dynamics(steer, _place_as_commanded, _cast_tilted, always)
STEERED_SENSORS = STEERED._replace(has_sensors=True)
