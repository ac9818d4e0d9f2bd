"""The sampler's kernels, which play presentations of like length side by side."""

from functools import cache
from typing import Any

import numpy as np

from tempo_env.compiled import kernel
from tempo_env.compiled.simd.groups import GROUP, grouped, member, together
from tempo_env.compiled.simd.lanes import where
from tempo_env.compiled.simd.memory import take
from tempo_env.dynamics.automaton import AUTOMATON, draw_presentation, move, sense
from tempo_env.dynamics.step import commands_in, is_unscored, sense_steered, steer
from tempo_env.dynamics.world import SENSOR_RANGE, World
from tempo_env.util.locks import Lock

DRAW = np.dtype(
    [(name, "i4") for name in ("label", "shape", "steps", "length")]
    + [(name, "f4") for name in ("phase", "scale", "distance", "size")]
)

# Where a presentation lies: in which episode, as its how-manyth, and over which of its steps.
_SPAN = np.dtype([(name, "i8") for name in ("episode", "presentation", "start", "length")])

PER_PRESENTATION = DRAW.itemsize + _SPAN.itemsize + 24  # bytes, with what sorting takes

_FEW = 6  # presentations that are quicker one at a time than in a group


@kernel
def _draw(world: World, automata: Any, before: int, draws: Any, spans: Any, lengths: Any) -> None:
    automaton = automata[0]
    for episode in range(len(draws)):
        automaton.episode = before + episode + 1
        for presentation in range(draws.shape[1]):
            draw_presentation(world, automaton, presentation)
            draw, span = (
                draws[episode, presentation],
                spans[episode * draws.shape[1] + presentation],
            )
            draw.label, draw.shape, draw.steps = automaton.label, automaton.shape, automaton.steps
            draw.phase = automaton.position * automaton.step_length
            draw.scale, draw.distance = automaton.gain * SENSOR_RANGE, automaton.distance
            draw.size = automaton.stretch * world.shapes[automaton.shape].size
            span.episode, span.presentation, span.start = episode, presentation, lengths[episode]
            draw.length = span.length = automaton.length
            lengths[episode] += automaton.length


@kernel
def _label(draws: Any, labels: Any) -> None:
    for episode in range(len(draws)):
        rest = labels[episode]
        for draw in draws[episode]:
            rest[: draw.length], rest = draw.label, rest[draw.length :]
        rest[:] = -1


@cache
def _player(steered: bool, size: int) -> Any:
    def run(
        world: World,
        groups: Any,
        before: int,
        spans: Any,
        order: Any,
        longest: int,
        readings: Any,
        scored: Any,
    ) -> None:
        """`order` fills whole groups, longest first.

        `readings` and `scored` are flat, with a last cell for the lanes that have nothing to write.
        """
        automata = together(groups[0])
        for first in range(0, len(order), size):
            span = spans[take(order, first, size)]
            automata.episode = before + span.episode + 1
            for lane in range(size):
                presentation = spans[order[first + lane]].presentation
                draw_presentation(world, member(automata, lane), presentation)
            marks, spare = span.episode * longest + span.start, len(readings) - 1
            places = marks + span.episode
            readings[where(span.presentation == 0, places, spare)] = sense(world, automata)
            for t in range(spans[order[first]].length):
                if steered:
                    last = steer(world, automata, commands_in(world, None))
                    reading = sense_steered(world, automata)
                    if len(world.extras.missing):
                        mark = where(t < span.length, marks + t, len(scored) - 1)
                        scored[mark] = ~is_unscored(world, automata, last)
                else:
                    move(world, automata, 1.0)
                    reading = sense(world, automata)
                readings[where(t < span.length, places + (t + 1), spare)] = reading

    return kernel(run)


class Player:
    """Plays the stream that `key` names, with a label and a phase that are pinned or FREE."""

    def __init__(self, world: World, key: int, label: int, phase: float) -> None:
        self._world, self._played = world, 0
        self._lock = Lock()  # threads that share a stream would share its automata too
        self._recorded = world.extras is not None and len(world.extras.missing) > 0
        self._automata = np.zeros(1, AUTOMATON)
        self._groups = {size: grouped(AUTOMATON, size, size) for size in (1, GROUP)}
        for automata in (self._automata, *self._groups.values()):
            automata["stream"], automata["pinned_label"], automata["pinned_phase"] = (
                key,
                label,
                phase,
            )

    def _drawn(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The draws, spans and lengths of the next `count` episodes, which stay unplayed."""
        draws = np.empty((count, self._world.rules["presentations"][0]), DRAW)
        spans, lengths = np.empty(draws.size, _SPAN), np.zeros(count, np.int64)
        _draw(self._world, self._automata, self._played, draws, spans, lengths)
        return draws, spans, lengths

    def lengths(self, count: int) -> np.ndarray:
        """The steps that each of the next `count` episodes will have."""
        with self._lock:
            return self._drawn(count)[2]

    def play(self, count: int) -> tuple[Any, ...]:
        """The next `count` episodes, as the fields of a `Batch`."""
        with self._lock:
            return self._play(count)

    def _play(self, count: int) -> tuple[Any, ...]:
        world, before = self._world, self._played
        draws, spans, lengths = self._drawn(count)
        labels = np.empty((count, lengths.max()), np.int64)
        _label(draws, labels)

        size = GROUP if len(spans) > _FEW else 1
        order = (
            (-spans["length"])
            .argsort()
            .take(np.arange(len(spans) + -len(spans) % size), mode="clip")
        )
        readings = np.zeros(labels.size + count + 1, np.float32)
        scored = np.zeros(labels.size * self._recorded + 1, bool)
        run = _player(world.extras is not None, size)
        run(world, self._groups[size], before, spans, order, labels.shape[1], readings, scored)
        self._played += count
        marks = scored[:-1].reshape(count, -1) if self._recorded else None
        return readings[:-1].reshape(count, -1), labels, lengths, draws, marks
