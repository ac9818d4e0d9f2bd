"""What an env remembers in order to be drawn."""

from collections import deque
from typing import Any

import numpy as np

from tempo_env.compiled import kernel
from tempo_env.dynamics.automaton import AUTOMATON
from tempo_env.dynamics.step import ray
from tempo_env.dynamics.world import World, pack
from tempo_env.tasks.controls import ANGLE_GAIN
from tempo_env.tasks.task import Task

REMEMBERED = 256  # steps


@kernel
def _poses(world: World, automata: Any, poses: Any) -> None:
    """Each automaton's distance, its ray's length, and the ray's tilt in turns."""
    for i in range(len(automata)):
        poses[i, 0], poses[i, 1] = ray(world, automata[i])
        poses[i, 2] = automata[i].angle * ANGLE_GAIN


class Camera:
    """Keeps the latest steps of some envs. With `fps`, it shows env 0 in a window as it goes."""

    def __init__(self, task: Task, fps: int | None) -> None:
        self._task, self._fps = task, fps
        self._steps: deque[tuple[bytes, np.ndarray, Any, Any]] = deque(maxlen=REMEMBERED)
        self._window: Any = None

    def record(
        self, automata: np.ndarray, observations: np.ndarray, actions: Any = None, only: Any = None
    ) -> None:
        """Note a step; or, without actions, a reset of the envs in `only`."""
        if actions is None and (only is None or only.all()):
            self._steps.clear()
        copies = (None if part is None else part.copy() for part in (actions, only))
        self._steps.append((automata.tobytes(), observations[:, 0].copy(), *copies))  # type: ignore[arg-type]
        if self._fps:
            self.render(0)

    def render(self, env: int) -> np.ndarray | None:
        from tempo_env.render.picture import draw

        frame = draw(self._task, *self._episode(env))
        if not self._fps:
            return frame
        if self._window is None:
            from tempo_env.render.window import Window

            self._window = Window(frame.shape, self._fps)
        self._window.show(frame)
        return None

    def _episode(self, env: int) -> tuple[np.ndarray, ...]:
        """One env's automaton, pose and reading at each step of its episode, and its actions."""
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
        starts = np.flatnonzero((track["presentation"] == 0) & (track["left"] == track["length"]))
        first = starts.max(initial=0)
        track, taken = track[first:], np.array(actions[first:])
        poses = np.empty((len(track), 3))
        _poses(pack(self._task, steered=True), track, poses)
        return track, poses, np.array(readings[first:]), taken[1:]

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
            self._window = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_window": None}
