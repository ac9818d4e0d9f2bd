"""Play whole episodes with the compiled step, presentations of like length side by side."""

from functools import cache
from typing import Any

import numpy as np

from tempo_env.compiled import kernel
from tempo_env.compiled.simd.groups import GROUP, grouped, member, together
from tempo_env.compiled.simd.lanes import where
from tempo_env.compiled.simd.memory import take
from tempo_env.dynamics.automaton import AUTOMATON, draw_presentation
from tempo_env.dynamics.step import Dynamics, always, commands_in, layout_in, reading_of
from tempo_env.dynamics.world import World
from tempo_env.episodes.batch import DRAW, NO_LABEL, Batch
from tempo_env.episodes.sources import pack_task
from tempo_env.tasks.base import BaseTask
from tempo_env.tasks.conditions import SENSOR_RANGE

# Where a presentation lies: its episode, its number there, and the steps that it covers.
_SPAN = np.dtype([(name, "i8") for name in ("episode", "presentation", "start", "length")])

BYTES_PER_PRESENTATION = DRAW.itemsize + _SPAN.itemsize + 24  # the last term is for sorting

_MOST_PLAYED_SINGLY = 6  # so few presentations are quicker one at a time than in a group


@kernel
def _draw(world: World, automata: Any, played: int, draws: Any, spans: Any, lengths: Any) -> None:
    """Fill in the draws, spans and lengths of the episodes that follow the first `played`."""
    automaton, presentations = automata[0], draws.shape[1]
    for episode in range(len(draws)):
        automaton.episode = played + episode + 1
        for presentation in range(presentations):
            draw_presentation(world, automaton, presentation)
            draw = draws[episode, presentation]
            draw.label, draw.shape, draw.steps = automaton.label, automaton.shape, automaton.steps
            draw.phase = automaton.position * automaton.step_length
            draw.scale, draw.distance = automaton.gain * SENSOR_RANGE, automaton.distance
            draw.size = automaton.size_ratio * world.shapes[automaton.shape].size
            span = spans[episode * presentations + presentation]
            span.episode, span.presentation, span.start = episode, presentation, lengths[episode]
            draw.length = span.length = automaton.length
            lengths[episode] += automaton.length


@kernel
def _label(draws: Any, labels: Any) -> None:
    """Give each step its presentation's label, and the padding NO_LABEL."""
    for episode in range(len(draws)):
        rest = labels[episode]
        for draw in draws[episode]:
            rest[: draw.length] = draw.label
            rest = rest[draw.length :]
        rest[:] = NO_LABEL


@cache
def _play_kernel(dynamics: Dynamics, lanes: int) -> Any:
    move, place, cast, has_target, _, has_sensors = dynamics
    marks_targets = has_target is not always

    def play(
        world: World,
        groups: Any,
        played: int,
        spans: Any,
        order: Any,
        longest: int,
        signal: Any,
        scored: Any,
    ) -> None:
        """Play the presentations in `order`, which fills whole groups and is longest first.

        `signal` and `scored` are a batch's, flat. Each has one spare step at its end, where the
        lanes write that have finished. `scored` is empty if every reading is a target.
        """
        automata, channels = together(groups[0]), layout_in(world, has_sensors).channels
        commands, spare = commands_in(world, None), len(signal) // channels - 1
        for first in range(0, len(order), lanes):
            span = spans[take(order, first, lanes)]
            automata.episode = played + span.episode + 1
            # An episode's first reading has no controls.
            automata.angle_command = automata.distance_command = 0.0
            for lane in range(lanes):
                presentation = spans[order[first + lane]].presentation
                draw_presentation(world, member(automata, lane), presentation)
            first_step = span.episode * longest + span.start
            first_reading = first_step + span.episode  # an episode has one reading more than steps

            # A later presentation's first reading is the last one of the presentation before it.
            pose, at = place(world, automata), where(span.presentation == 0, first_reading, spare)
            for channel in range(channels):
                length = cast(world, automata, pose, channel)
                signal[at * channels + channel] = reading_of(
                    world, automata, channel, length, has_sensors
                )
            for t in range(spans[order[first]].length):
                last = move(world, automata, commands)
                pose, is_playing = place(world, automata), t < span.length
                at = where(is_playing, first_reading + (t + 1), spare) * channels
                for channel in range(channels):
                    length = cast(world, automata, pose, channel)
                    signal[at + channel] = reading_of(world, automata, channel, length, has_sensors)
                if marks_targets:
                    step = where(is_playing, first_step + t, len(scored) - 1)
                    scored[step] = is_playing & has_target(world, automata, pose, last)

    return kernel(play)


class Player:
    """The `EpisodeSource` of shapes and of recordings.

    Args:
        task: The task, for one split.
        key: Names the stream of random numbers.
        label, phase: Held for every episode, unless they are FREE.
    """

    def __init__(self, task: BaseTask, key: int, label: int, phase: float) -> None:
        self._task, self._played = task, 0
        self._world, self._dynamics = pack_task(task)
        self._automata = np.zeros(1, AUTOMATON)
        self._groups = {lanes: grouped(AUTOMATON, lanes, lanes) for lanes in (1, GROUP)}
        for automata in (self._automata, *self._groups.values()):
            automata["stream"] = key
            automata["pinned_label"], automata["pinned_phase"] = label, phase

    def _drawn(self, episodes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The draws, spans and lengths of the next episodes, which stay unplayed."""
        draws = np.empty((episodes, self._task.conditions.presentations), DRAW)
        spans, lengths = np.empty(draws.size, _SPAN), np.zeros(episodes, np.int64)
        _draw(self._world, self._automata, self._played, draws, spans, lengths)
        return draws, spans, lengths

    def skip(self, episodes: int) -> None:
        """Pass over the next `episodes` episodes."""
        self._played += episodes

    def lengths(self, episodes: int) -> np.ndarray:
        """The steps that each of the next `episodes` episodes will have, without taking them."""
        return self._drawn(episodes)[2]

    def take(self, episodes: int) -> Batch:
        """The next `episodes` episodes."""
        draws, spans, lengths = self._drawn(episodes)
        longest, channels = int(lengths.max()), self._task.layout.channels
        labels = np.empty((episodes, longest), np.int64)
        _label(draws, labels)

        lanes = GROUP if len(spans) > _MOST_PLAYED_SINGLY else 1
        places = np.arange(len(spans) + -len(spans) % lanes)  # the shortest fills the last group
        order = (-spans["length"]).argsort().take(places, mode="clip")
        signal = np.zeros((episodes * (longest + 1) + 1) * channels, np.float32)
        scored = np.zeros(0 if self._dynamics.has_target is always else labels.size + 1, bool)
        play = _play_kernel(self._dynamics, lanes)
        play(self._world, self._groups[lanes], self._played, spans, order, longest, signal, scored)
        self._played += episodes
        return Batch(
            signal=signal[:-channels].reshape(episodes, longest + 1, channels),
            labels=labels,
            lengths=lengths,
            draws=draws,
            scored=scored[:-1].reshape(labels.shape) if len(scored) else None,
            has_channel_axis=self._task.has_channel_axis,
        )
