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
from tempo_env.dynamics.automaton import begin, move, sense
from tempo_env.dynamics.step import commands_in, is_unscored, report, sense_steered, steer
from tempo_env.dynamics.world import FREE, World
from tempo_env.envs.base import DONE, NEEDS_RESET, NOT_FINITE
from tempo_env.scoring.rewards import Weights, all_finite, reward_of

TERMINATED, TRUNCATED, LAST, SCORED = range(4)  # rows of a step's flags


@cache
def kernels(steered: bool) -> tuple[Any, Any]:
    """The kernels that begin chosen episodes, and that step."""

    def start(
        world: World, groups: Any, latest: Any, chosen: Any, label: int, phase: float
    ) -> None:
        for i in range(len(chosen)):
            if chosen[i]:
                automaton = member(together(groups[i // GROUP]), i % GROUP)
                begin(world, automaton, label, phase)
                latest[i, 0] = sense(world, automaton)
                if steered:
                    report(world, automaton, commands_in(world, None), latest[i])

    @inline_closure
    def move_all(
        world: World, groups: Any, latest: Any, actions: Any, labels: Any, flags: Any
    ) -> None:
        for first in range(0, len(latest), GROUP):
            automata = together(groups[first // GROUP])
            playing = automata.left > 0
            put(labels, first, where(playing, automata.label, 0))
            if steered:
                commands = commands_in(world, rows(actions, first, GROUP))
                last = steer(world, automata, commands) & playing
            else:
                last = move(world, automata, 1.0)
            put(flags[SCORED], first, playing)
            put(flags[LAST], first, last)
            put(flags[TERMINATED], first, last & (automata.left == 0))
            patched(None, ~playing, begin, (world, automata, FREE, float(FREE)))
            if steered:
                report(world, automata, commands, rows(latest, first, GROUP))

    @inline_closure
    def sense_all(world: World, groups: Any, latest: Any, targets: Any, flags: Any) -> None:
        for first in range(0, len(latest), GROUP):
            automata = together(groups[first // GROUP])
            if steered:
                target = rows(latest, first, GROUP)[0] = sense_steered(world, automata)
                unscored = is_unscored(world, automata, take(flags[LAST], first, GROUP))
                target = where(unscored, np.nan, target)
            else:
                target = sense(world, automata)
                put(latest, first, target)
            put(targets, first, where(take(flags[SCORED], first, GROUP), target, 0))

    def step(
        world: World,
        groups: Any,
        latest: Any,
        weights: Weights,
        guarded: int,
        actions: Any,
        rewards: Any,
        targets: Any,
        labels: Any,
        flags: Any,
    ) -> int:
        """Step every automaton, or begin its next episode; but the first `guarded` must play."""
        if not all_finite(actions):
            return NOT_FINITE
        for i in range(guarded):
            if groups[i // GROUP].left[i % GROUP] == 0:
                return NEEDS_RESET
        # Three short loops keep more groups in flight in the processor than one long one.
        move_all(world, groups, latest, actions, labels, flags)
        sense_all(world, groups, latest, targets, flags)
        for first in range(0, len(latest), GROUP):
            action, last = rows(actions, first, GROUP), take(flags[LAST], first, GROUP)
            target, label = take(targets, first, GROUP), take(labels, first, GROUP)
            reward = reward_of(weights, action, len(world.first_shape) - 1, target, label, last)
            put(rewards, first, where(take(flags[SCORED], first, GROUP), reward, 0))
        return DONE

    return kernel(start), kernel(step)
