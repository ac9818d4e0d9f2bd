"""The vector env's kernels, which step a group of automata at a time.

The last group may have spare automata. They play too, so `step` needs room for them in its arrays.
"""

from functools import cache
from typing import Any

import numpy as np

from tempo_env.compiled import inline_closure, kernel
from tempo_env.compiled.simd.branches import patched
from tempo_env.compiled.simd.groups import GROUP, member, together
from tempo_env.compiled.simd.lanes import where
from tempo_env.compiled.simd.memory import put, rows, take
from tempo_env.dynamics.automaton import begin
from tempo_env.dynamics.step import Dynamics, commands_in, layout_in, reading_of, report, sensing
from tempo_env.dynamics.world import FREE, World
from tempo_env.envs.base import DONE, NEEDS_RESET, NOT_FINITE
from tempo_env.scoring.rewards import RewardWeights, all_finite, prediction_error, reward_of

# The rows of a step's flags. SCORED has three, since each entry of the info needs its own mask.
TERMINATED, TRUNCATED, LAST, SCORED = range(4)
FLAG_ROWS = SCORED + 3


@cache
def kernels(dynamics: Dynamics) -> tuple[Any, Any]:
    """The kernels that begin chosen episodes, and that step."""
    move, place, cast, has_target, has_controls, has_sensors = dynamics
    sense = sensing(dynamics)

    def start(
        world: World, groups: Any, latest: Any, chosen: Any, label: int, phase: float
    ) -> None:
        for i in range(len(chosen)):
            if chosen[i]:
                automaton = member(together(groups[i // GROUP]), i % GROUP)
                begin(world, automaton, label, phase)
                sense(world, automaton, place(world, automaton), latest[i])
                report(world, automaton, commands_in(world, None), latest[i])

    @inline_closure
    def move_all(
        world: World, groups: Any, latest: Any, actions: Any, labels: Any, flags: Any
    ) -> None:
        for first in range(0, len(latest), GROUP):
            automata = together(groups[first // GROUP])
            playing = automata.actions_left > 0
            put(labels, first, where(playing, automata.label, 0))
            commands = commands_in(world, rows(actions, first, GROUP))
            last = move(world, automata, commands) & playing
            for row in range(SCORED, FLAG_ROWS):
                put(flags[row], first, playing)
            put(flags[LAST], first, last)
            put(flags[TERMINATED], first, last & (automata.actions_left == 0))
            patched(None, ~playing, begin, (world, automata, FREE, float(FREE)))
            if has_controls:
                report(world, automata, commands, rows(latest, first, GROUP))

    @inline_closure
    def sense_all(world: World, groups: Any, latest: Any, targets: Any, flags: Any) -> None:
        for first in range(0, len(latest), GROUP):
            automata = together(groups[first // GROUP])
            pose = place(world, automata)
            is_known = has_target(world, automata, pose, take(flags[LAST], first, GROUP))
            is_scored = take(flags[SCORED], first, GROUP)
            for channel in range(layout_in(world, has_sensors).channels):
                length = cast(world, automata, pose, channel)
                reading = reading_of(world, automata, channel, length, has_sensors)
                target = where(is_scored, where(is_known, reading, np.nan), 0)
                # A table of one column takes a group's lanes in a single store.
                if has_controls:
                    rows(latest, first, GROUP)[channel] = reading
                else:
                    put(latest, first, reading)
                if has_sensors:
                    rows(targets, first, GROUP)[channel] = target
                else:
                    put(targets, first, target)

    def step(
        world: World,
        groups: Any,
        latest: Any,
        weights: RewardWeights,
        must_be_playing: int,
        actions: Any,
        rewards: Any,
        targets: Any,
        labels: Any,
        flags: Any,
    ) -> int:
        """Step each automaton that is in an episode, and begin the next episode of the others.

        The step is refused if an episode has ended among the first `must_be_playing` automata.
        """
        if not all_finite(actions):
            return NOT_FINITE
        for i in range(must_be_playing):
            if groups[i // GROUP].actions_left[i % GROUP] == 0:
                return NEEDS_RESET
        # Three short loops keep more groups in flight in the processor than one long one.
        move_all(world, groups, latest, actions, labels, flags)
        sense_all(world, groups, latest, targets, flags)
        layout = layout_in(world, has_sensors)
        for first in range(0, len(latest), GROUP):
            action, last = rows(actions, first, GROUP), take(flags[LAST], first, GROUP)
            if has_sensors:
                error = prediction_error(layout, action, rows(targets, first, GROUP))
            else:
                error = prediction_error(layout, action, (take(targets, first, GROUP),))
            reward = reward_of(weights, layout, action, error, take(labels, first, GROUP), last)
            put(rewards, first, where(take(flags[SCORED], first, GROUP), reward, 0))
        return DONE

    return kernel(start), kernel(step)
