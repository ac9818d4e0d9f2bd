"""What an env remembers in order to be drawn."""

import copy
from collections import deque
from functools import cache
from typing import Any

import numpy as np

from tempo_env.compiled import kernel
from tempo_env.dynamics.automaton import AUTOMATON
from tempo_env.dynamics.step import Dynamics, tilt_of
from tempo_env.dynamics.world import World
from tempo_env.episodes.sources import pack_task
from tempo_env.render.footage import REMEMBERED, Footage
from tempo_env.tasks.base import BaseTask


@cache
def _ray_kernel(dynamics: Dynamics) -> Any:
    place, cast = dynamics.place, dynamics.cast

    def find_rays(world: World, automata: Any, heights: Any, lengths: Any, tilts: Any) -> None:
        """The sensors' height at each step, and the length and tilt of each ray at the last."""
        for step in range(len(automata)):
            heights[step] = place(world, automata[step])[0]
        latest = automata[len(automata) - 1]
        pose = place(world, latest)
        for channel in range(len(lengths)):
            lengths[channel] = cast(world, latest, pose, channel)
            tilts[channel] = tilt_of(world, latest, channel)

    return kernel(find_rays)


class Camera:
    """Keeps the latest steps of some envs. With `fps`, it shows env 0 in a window as it goes."""

    def __init__(self, task: BaseTask, fps: int | None) -> None:
        self._task, self._fps = task, fps
        self._steps: deque[tuple[bytes, np.ndarray, Any, Any]] = deque(maxlen=REMEMBERED)
        self._window: Any = None

    def record(
        self, automata: np.ndarray, observations: np.ndarray, actions: Any = None, only: Any = None
    ) -> None:
        """Note a step; or, without actions, a reset of the envs in `only`."""
        if actions is None and (only is None or only.all()):
            self._steps.clear()
        readings = observations[:, self._task.layout.readings].copy()
        self._steps.append((automata.tobytes(), readings, copy.copy(actions), copy.copy(only)))
        if self._fps:
            self.render(0)

    def render(self, env: int) -> np.ndarray | None:
        """One env's frame; or None, after showing it in the window."""
        from tempo_env.render.picture import draw

        frame = draw(self._task, self._episode(env))
        if not self._fps:
            return frame
        if self._window is None:
            from tempo_env.render.window import Window

            self._window = Window(frame.shape, self._fps)
        self._window.show(frame)
        return None

    def _episode(self, env: int) -> Footage:
        """What is remembered of one env's current episode."""
        if not self._steps:
            raise ValueError("call reset() before render()")
        states, readings, actions, size = [], [], [], AUTOMATON.itemsize
        no_action = np.zeros(self._task.action_space.shape, np.float32)
        for automata, seen, given, only in self._steps:
            if only is None or only[env]:
                states.append(automata[env * size : (env + 1) * size])
                readings.append(seen[env])
                actions.append(no_action if given is None else given[env])
        track = np.frombuffer(bytearray().join(states), AUTOMATON)
        starts = np.flatnonzero(
            (track["presentation"] == 0) & (track["actions_left"] == track["length"])
        )
        first = starts.max(initial=0)
        track, taken = track[first:], np.array(actions[first:])
        world, dynamics = pack_task(self._task)
        heights, (lengths, tilts) = np.empty(len(track)), np.empty((2, self._task.layout.channels))
        _ray_kernel(dynamics)(world, track, heights, lengths, tilts)
        return Footage(track, heights, lengths, tilts, np.array(readings[first:]), taken[1:])

    def close(self) -> None:
        """Close the window, if there is one."""
        if self._window is not None:
            self._window.close()
            self._window = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_window": None}
