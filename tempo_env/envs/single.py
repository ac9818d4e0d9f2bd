"""The single Gymnasium environment."""

from functools import cache, partial
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from tempo_env.compiled import kernel, specialise
from tempo_env.dynamics.automaton import AUTOMATON, begin
from tempo_env.dynamics.randomness import stream_key
from tempo_env.dynamics.step import Dynamics, commands_in, layout_in, report, sensing
from tempo_env.dynamics.world import World, pinned_by
from tempo_env.envs.base import (
    DONE,
    FLOAT32,
    NEEDS_RESET,
    NOT_FINITE,
    RENDER_FPS,
    RENDER_MODES,
    BaseEnv,
)
from tempo_env.registry import TaskSource
from tempo_env.scoring.rewards import (
    DEFAULT_REWARD,
    RewardWeights,
    all_finite,
    prediction_error,
    reward_of,
)

Observation = NDArray[np.float32]

_SAME_STREAM = np.empty(0, np.uint64)


@cache
def _kernels(dynamics: Dynamics) -> tuple[Any, Any]:
    """The kernels that begin an episode, and that step."""
    move, place, _, has_target, _, has_sensors = dynamics
    sense = sensing(dynamics)

    def start(
        world: World, automata: Any, new_stream: Any, label: int, phase: float, observation: Any
    ) -> None:
        """Begin an episode: the first of the stream whose key `new_stream` holds, if any."""
        automaton = automata[0]
        if len(new_stream):
            automaton.stream, automaton.episode = new_stream[0], 0
        begin(world, automaton, label, phase)
        sense(world, automaton, place(world, automaton), observation)
        report(world, automaton, commands_in(world, None), observation)

    def step(
        world: World, automata: Any, weights: RewardWeights, action: Any, observation: Any
    ) -> tuple[int, float, bool, float, int, bool]:
        """Returns the status, reward, whether it terminated, first target, label and `last`."""
        automaton, layout = automata[0], layout_in(world, has_sensors)
        if automaton.actions_left == 0:
            return NEEDS_RESET, 0.0, False, 0.0, 0, False
        if not all_finite(action):
            return NOT_FINITE, 0.0, False, 0.0, 0, False
        label, commands = automaton.label, commands_in(world, action)
        last = move(world, automaton, commands)
        pose = place(world, automaton)
        sense(world, automaton, pose, observation)
        report(world, automaton, commands, observation)
        target, error = np.nan, 0.0
        if has_target(world, automaton, pose, last):
            target, error = observation[0], prediction_error(layout, action, observation)
        reward = reward_of(weights, layout, action, error, label, last)
        return DONE, reward, automaton.actions_left == 0, target, label, last

    return kernel(start, nogil=False), kernel(step, nogil=False)


class TempoEnv(BaseEnv, gym.Env[Any, Any]):
    """An automaton passes a shape; the agent predicts its next reading and names the shape.

    ## Spaces
    The observation is the reading, in `Box(0, 1, (1,))`. The action, in `Box(-1, 1, (1 + K,))`, is
    the predicted next reading and then K category scores. Finite values outside the box are scored
    as given. `info` holds the right answers to the action just given, `target` and `label`, and
    `last`, which is true on a presentation's last step. With `controls`, the action ends with them,
    and the observation with their last values and the share of the budget that is left. With C
    `sensors` there are C readings, C predictions and a `target` of shape (C,).

    ## Rewards
    "joint" pays −(prediction − target)² − Σ(score − one-hot)², "prediction" its first term
    (a mean over the sensors),
    "category" 1 for the right category, "final" that on a presentation's last step, and None 0.
    The default is "joint"; with the "answer" control, which that would pay to use at once, "final".

    ## Start
    `reset(seed=...)` starts a stream of episodes, and `reset()` goes on to its next one. `options`
    can hold the episode's `label` (a number or a name) and `phase` fixed.

    ## End
    The episode terminates after `presentations` laps of `steps` actions each, or on "answer".

    ## Arguments
    `reward`, `render_mode`, `split` (which stream a seed names), and any condition.
    """

    metadata = {"render_modes": RENDER_MODES, "render_fps": RENDER_FPS}

    def __init__(
        self,
        task: TaskSource,
        *,
        reward: str | None = DEFAULT_REWARD,
        render_mode: str | None = None,
        split: str = "train",
        **conditions: Any,
    ) -> None:
        super().__init__(task, np.zeros(1, AUTOMATON), reward, render_mode, split, conditions)
        self.observation_space = self.task.observation_space
        self.action_space = self.task.action_space
        self._action_shape = self.task.action_space.shape
        self._width = self._layout.observation_size
        self._seeded = False

    def _bind(self) -> None:
        state, row = (self._world, self._automata), np.empty(1, FLOAT32)
        start, step = _kernels(self._dynamics)
        self._begin = partial(specialise(start, *state, _SAME_STREAM, 0, 0.0, row), *state)
        self._step = partial(
            specialise(step, *state, self._weights, row, row), *state, self._weights
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Begin an episode.

        Args:
            seed: Starts that seed's stream of episodes. None goes on to the stream's next episode.
            options: A `label` (a number or a name) and a `phase` to hold fixed in this episode.

        Returns:
            The first observation, and an empty info.

        Raises:
            ValueError: If the seed or an option is not allowed.
        """
        label, phase = pinned_by(self.task, options)
        with self._lock:
            new_stream = _SAME_STREAM
            if seed is not None or not self._seeded:
                key = stream_key(
                    int(self.np_random.integers(2**63)) if seed is None else seed, self.split
                )
                super().reset(seed=None if seed is None else int(seed))
                new_stream = np.array([key], np.uint64)
                self._seeded = True
            observation = np.empty(self._width, FLOAT32)
            self._begin(new_stream, label, phase, observation)
            if self._camera is not None:
                self._camera.record(self._automata, observation[None])
        return observation, {}

    def step(self, action: ArrayLike) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Move the automaton, and score the action against what it then reads.

        Args:
            action: The predicted readings, the category scores and any controls.

        Returns:
            The observation, the reward, whether the episode terminated, False for truncation, and
            an info of `target`, `label` and `last`.

        Raises:
            ValueError: If the action is not finite or has the wrong shape. Nothing has changed.
            gymnasium.error.ResetNeeded: Before the first `reset`, and after an episode's end.
        """
        if not (
            type(action) is np.ndarray
            and action.dtype is FLOAT32
            and action.shape == self._action_shape
            and action.strides == (4,)
        ):
            action = self._as_action(action, self._action_shape)
        observation = np.empty(self._width, FLOAT32)
        if self._camera is None:  # the kernel holds the GIL, so a step is atomic without the lock
            status, reward, terminated, target, label, last = self._step(action, observation)
        else:
            with self._lock:
                status, reward, terminated, target, label, last = self._step(action, observation)
                if status == DONE:
                    self._camera.record(self._automata, observation[None], action[None])
        if status:
            if status == NOT_FINITE:
                raise self._bad_action(self._action_shape, str(action))
            raise gym.error.ResetNeeded(
                "call reset() before the first step() and after each episode"
            )
        if self._has_channel_axis:
            target = observation[self._layout.readings].astype(np.float64)
        return (
            observation,
            reward,
            terminated,
            False,
            {"target": target, "label": label, "last": last},
        )

    def render(self) -> Any:
        """An RGB frame; or None in "human" mode, which shows the frame in a window.

        Raises:
            ValueError: Without a `render_mode`, or before the first `reset`.
        """
        with self._lock:
            return self._get_camera().render(0)

    def close(self) -> None:
        """Close the window, if there is one."""
        if self._camera is not None:
            self._camera.close()
