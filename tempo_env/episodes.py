"""The sampler's kernels, which play episodes of like length side by side."""

from functools import cache
from typing import Any

import numpy as np

from tempo_env.automaton import AUTOMATON, begin, draw_presentation, move, sense
from tempo_env.compiled import inline, kernel
from tempo_env.simd.groups import GROUP, grouped, member, together
from tempo_env.simd.memory import take
from tempo_env.steering import commands_in, is_unscored, sense_steered, steer
from tempo_env.world import SENSOR_RANGE, World

DRAW = np.dtype(
    [(name, "i4") for name in ("label", "shape", "steps", "length")]
    + [(name, "f4") for name in ("phase", "scale", "distance", "size")]
)

_FEW = 6  # episodes that are quicker one at a time than in a group


@kernel
def _draw(
    world: World, automata: Any, before: int, label: int, phase: float, draws: Any, lengths: Any
) -> None:
    automaton = automata[0]
    automaton.pinned_label, automaton.pinned_phase = label, phase
    for episode in range(len(draws)):
        automaton.episode = before + episode + 1
        for presentation in range(draws.shape[1]):
            draw_presentation(world, automaton, presentation)
            draw = draws[episode, presentation]
            draw.label, draw.shape, draw.steps = automaton.label, automaton.shape, automaton.steps
            draw.phase = automaton.position * automaton.step_length
            draw.scale, draw.distance = automaton.gain * SENSOR_RANGE, automaton.distance
            draw.size = automaton.stretch * world.shapes[automaton.shape].size
            draw.length = automaton.length
            lengths[episode] += automaton.length


@inline
def _finish(draws: Any, readings: Any, labels: Any, scored: Any) -> None:
    """Label one episode's steps, and blank what lies past its end."""
    end = 0
    for draw in draws:
        labels[end : end + draw.length] = draw.label
        end += draw.length
    labels[end:], readings[end + 1 :], scored[end:] = -1, 0, False


@cache
def _player(steered: bool, size: int) -> Any:
    def run(
        world: World,
        groups: Any,
        before: int,
        label: int,
        phase: float,
        order: Any,
        lengths: Any,
        draws: Any,
        readings: Any,
        labels: Any,
        scored: Any,
    ) -> None:
        """`order` fills whole groups, longest first. `readings` and `scored` are flat."""
        automata, width, marked = together(groups[0]), labels.shape[1] + 1, len(scored) > 0
        for first in range(0, len(order), size):
            episodes = take(order, first, size)
            automata.episode = before + episodes
            for lane in range(size):
                begin(world, member(automata, lane), label, phase)
            rows = episodes * width
            readings[rows] = sense(world, automata)
            for t in range(lengths[order[first]]):
                if steered:
                    last = steer(world, automata, commands_in(world, None))
                    readings[t + 1 :][rows] = sense_steered(world, automata)
                    if marked:
                        scored[t:][rows - episodes] = ~is_unscored(world, automata, last)
                else:
                    move(world, automata, 1.0)
                    readings[t + 1 :][rows] = sense(world, automata)
            for i in order[first : first + size]:
                row, marks = readings[i * width :][:width], scored[i * (width - 1) :][: width - 1]
                _finish(draws[i], row, labels[i], marks)

    return kernel(run)


class Player:
    """Plays the stream that `key` names, with a label and a phase that are pinned or FREE."""

    def __init__(self, world: World, key: int, label: int, phase: float) -> None:
        self._world, self._pins = world, (label, phase)
        self._recorded = world.extras is not None and len(world.extras.missing) > 0
        self._automata, self._played = np.zeros(1, AUTOMATON), 0
        self._groups = {size: grouped(AUTOMATON, size, size) for size in (1, GROUP)}
        for automata in (self._automata, *self._groups.values()):
            automata["stream"] = key

    def play(self, count: int) -> tuple[Any, ...]:
        """The next `count` episodes, as the fields of a `Batch`."""
        world, before, size = self._world, self._played, GROUP if count > _FEW else 1
        draws = np.empty((count, world.rules["presentations"][0]), DRAW)
        lengths = np.zeros(count, np.int64)
        _draw(world, self._automata, before, *self._pins, draws, lengths)
        order = (-lengths).argsort().take(np.arange(count + -count % size), mode="clip")
        labels = np.empty((count, lengths[order[0]]), np.int64)
        readings = np.empty((count, labels.shape[1] + 1), np.float32)
        scored = np.empty(labels.shape if self._recorded else 0, bool)
        arrays = order, lengths, draws, readings.ravel(), labels, scored.ravel()
        run = _player(world.extras is not None, size)
        run(world, self._groups[size], before, *self._pins, *arrays)
        self._played += count
        return readings, labels, lengths, draws, scored if self._recorded else None
