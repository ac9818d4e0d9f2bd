"""Recorded series as a source of episodes.

The automaton moves along a series as it would along a lap, one sample a step. Between two samples
it reads the straight line that joins them.
"""

from typing import Any, NamedTuple

import numpy as np

from tempo_env.compiled import inline
from tempo_env.compiled.simd.lanes import cast, where
from tempo_env.dynamics.step import Dynamics, cast_straight, steer
from tempo_env.dynamics.world import pack_rules
from tempo_env.geometry.outline import TOLERANCE
from tempo_env.geometry.scene import starts
from tempo_env.recordings.task import RecordedTask
from tempo_env.tasks.conditions import SENSOR_RANGE
from tempo_env.tasks.controls import DISTANCE_GAIN, SPEED

# Where a series' samples begin and how many it has. Drawing a presentation reads the last three.
SERIES = np.dtype([("first", "i8"), ("steps", "i8"), ("label", "i8"), ("size", "f8")])

_END = 1 - 1e-10  # of a lap: where an automaton waits that noise has carried past the last sample


class Replay(NamedTuple):
    """Recorded series, packed. The first four fields are as in a `World`."""

    rules: Any
    steps: Any
    first_shape: Any
    shapes: Any  # SERIES records
    readings: Any  # the samples of all series, end to end
    is_target: Any  # for each sample, whether a prediction of it is scored


def pack_series(task: RecordedTask) -> Replay:
    """Pack the series of a task's split. That is done once, whatever conditions follow."""
    if "samples" not in task.cache:
        series = [task.values(item) for item in range(len(task.labels))]
        records = np.ones(len(series), SERIES)
        records["steps"] = [len(values) for values in series]
        records["first"], records["label"] = starts(records["steps"]), task.labels
        readings = np.concatenate([task.units.readings(values) for values in series]).clip(0, 1)
        is_target = ~np.isnan(np.concatenate(series))
        # A series' first known value stands in for any before it, so it is read before it is due.
        known = np.flatnonzero(is_target)
        is_target[known[known.searchsorted(records["first"])]] = False
        task.cache["samples"] = records, readings, is_target
    return Replay(*pack_rules(task), *task.cache["samples"])


@inline
def _move(world: Replay, automaton: Any, commands: Any) -> Any:
    rules, before = world.rules[0], automaton.position
    last = steer(world, automaton, commands)
    plays_once = rules.phase[1] == 0 and rules.slots[SPEED] == 0 and rules.fixed[SPEED] == 0
    if plays_once:  # noise must not carry the automaton round to the start
        overran = (automaton.position < before) & ~last & (automaton.pinned_phase <= 0)
        automaton.position = where(overran, automaton.steps * _END, automaton.position)
    return last


@inline
def _place(world: Replay, automaton: Any) -> tuple[Any, Any, Any]:
    """The sensor's distance, its ray's length, and the sample that it has last passed."""
    series = world.shapes[automaton.shape]
    ahead = automaton.position * automaton.step_length + TOLERANCE
    ahead = where(ahead >= 1, ahead - 1, ahead)
    passed = min(cast(ahead * series.steps, np.int64), series.steps - 1)
    share = max((ahead - TOLERANCE) * series.steps - passed, 0.0)
    sample = series.first + passed
    following = series.first + min(passed + 1, series.steps - 1)
    reading = world.readings[sample] + share * (world.readings[following] - world.readings[sample])

    # The series was recorded from the usual distance, which is the sensor's range.
    gap = max(automaton.distance - SENSOR_RANGE * (1 - reading), 0.0)
    shift = where(
        gap == 0, 0.0, max(automaton.distance * DISTANCE_GAIN * automaton.distance_command, -gap)
    )
    return automaton.distance + shift, gap + shift, sample


@inline
def _has_target(world: Replay, automaton: Any, pose: Any, last: Any) -> Any:
    """There is no target at a missing value, nor past the end of the series."""
    has_ended = last | (automaton.position == automaton.steps * _END)
    return world.is_target[pose[2]] & ~has_ended


REPLAYED = Dynamics(_move, _place, cast_straight, _has_target)
