"""The native vector environment: one compiled call steps every automaton."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from tempo_env.compiled import specialise
from tempo_env.compiled.simd.groups import GROUP, grouped, ungrouped
from tempo_env.dynamics.automaton import AUTOMATON
from tempo_env.dynamics.randomness import stream_key
from tempo_env.dynamics.world import FREE, pinned_by
from tempo_env.envs.base import FLOAT32, NEEDS_RESET, NOT_FINITE, RENDER_FPS, RENDER_MODES, BaseEnv
from tempo_env.envs.lockstep import FLAG_ROWS, LAST, SCORED, TERMINATED, TRUNCATED, kernels
from tempo_env.registry import TaskSource, build_task
from tempo_env.scoring.rewards import DEFAULT_REWARD
from tempo_env.util.checks import check_choice, check_int, check_memory

Observations = NDArray[np.float32]


class TempoVectorEnv(BaseEnv, VectorEnv):
    """`num_envs` copies of `TempoEnv`, with the streams and infos of `SyncVectorEnv`.

    It takes `TempoEnv`'s arguments, `autoreset_mode`, and `max_episode_steps`, which truncates
    episodes as it does in `gym.make`. As everywhere in Gymnasium,
    `reset(seed=s)` gives env i the seed s + i.
    """

    metadata = {"render_modes": RENDER_MODES, "render_fps": RENDER_FPS}

    def __init__(
        self,
        task: TaskSource,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        reward: str | None = DEFAULT_REWARD,
        render_mode: str | None = None,
        split: str = "train",
        max_episode_steps: int | None = None,
        **conditions: Any,
    ) -> None:
        self.num_envs = check_int("num_envs", num_envs)
        built = build_task(task, **conditions)
        size = self.num_envs * (256 + 32 * built.layout.action_size)
        check_memory(f"num_envs={self.num_envs:,}", size, "use fewer envs")
        mode = getattr(autoreset_mode, "value", autoreset_mode)
        check_choice("autoreset_mode", mode, [known.value for known in AutoresetMode])
        self._mode = AutoresetMode(mode)
        self.metadata = {**self.metadata, "autoreset_mode": self._mode}
        self._started = False
        unlimited = max_episode_steps is None or max_episode_steps == -1  # as in gym.make
        self._limit = None if unlimited else check_int("max_episode_steps", max_episode_steps)
        self._elapsed = np.zeros(self.num_envs, np.int64)  # steps, counted only under a limit
        automata = grouped(AUTOMATON, self.num_envs)
        automata["steps"] = 1  # the last group's spare automata move too, and need a lap to wrap in
        self._padded_count = len(automata) * GROUP
        self._latest = np.zeros((self._padded_count, *built.observation_space.shape), FLOAT32)
        self._actions = np.zeros((self._padded_count, *built.action_space.shape), FLOAT32)
        super().__init__(task, automata, reward, render_mode, split, conditions)
        self._settings |= {"autoreset_mode": self._mode, "max_episode_steps": self._limit}
        self.tempo_arguments["max_episode_steps"] = self._limit
        # Actions are copied if the last group's spare automata need rows of their own. They are
        # also copied if they hold controls: were another thread to set one to NaN after the
        # kernel's check, an automaton would read outside its shape's tables.
        self._copies_actions = self.num_envs < self._padded_count or bool(
            self.task.conditions.controls
        )
        self.single_observation_space = self.task.observation_space
        self.single_action_space = self.task.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._action_shape = (self.num_envs, *self.task.action_space.shape)

    def _bind(self) -> None:
        state = (self._world, self._automata, self._latest)
        self._observations = self._latest[: self.num_envs]  # without the spare automata's
        self._resets_at_once = self._mode is AutoresetMode.SAME_STEP
        start, step = kernels(self._dynamics)
        self._begin = partial(specialise(start, *state, np.empty(1, bool), 0, 0.0), *state)
        must_be_playing = 0 if self._mode is AutoresetMode.NEXT_STEP else self.num_envs
        fixed = (*state, self._weights, must_be_playing)
        self._step = partial(specialise(step, *fixed, self._actions, *self._outputs()), *fixed)

    def _records(self) -> NDArray[np.void]:
        return ungrouped(self._automata, AUTOMATON, self.num_envs)

    def _outputs(self) -> tuple[NDArray[Any], ...]:
        n = self._padded_count
        targets = np.empty((n, self._layout.channels) if self._has_channel_axis else n)
        return np.empty(n), targets, np.empty(n, np.int64), np.zeros((FLAG_ROWS, n), np.bool_)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | NDArray[np.integer] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Observations, dict[str, Any]]:
        """Begin an episode in every env, or in those of a `reset_mask`.

        Args:
            seed: One for each env, or a number s that gives env i the seed s + i. With None, each
                env goes on to the next episode of its stream.
            options: Those of `TempoEnv.reset`, and `reset_mask`: a boolean for each env.

        Returns:
            The observations of all envs, and an empty info.

        Raises:
            ValueError: If a seed or an option is not allowed.
            gymnasium.error.ResetNeeded: If the first reset leaves an env out.
        """
        options = dict(options or {})
        chosen = self._chosen(options.pop("reset_mask", None))
        label, phase = pinned_by(self.task, options)
        with self._lock:
            self._seed(seed, chosen)
            self._begin(chosen, label, phase)
            if not self._started:
                self._started = True
            if self._limit is not None:
                self._elapsed[chosen] = 0
            if self._camera is not None:
                self._camera.record(self._records(), self._latest, only=chosen)
            return self._observations.copy(), {}

    def reset_along(self, seed: int, first: int) -> Observations:
        """Reset so that env i plays episode `first` + i of the stream that a single env would."""
        with self._lock:
            self._automata["stream"] = stream_key(seed, self.split)
            self._automata["episode"].flat[: self.num_envs] = first + np.arange(self.num_envs)
            self._started = True
            return self.reset()[0]

    def _chosen(self, mask: Any) -> NDArray[np.bool_]:
        chosen = np.ones(self.num_envs, bool) if mask is None else np.array(mask)
        if chosen.dtype != bool or chosen.shape != (self.num_envs,):
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, got {mask!r:.80}")
        if not self._started and not chosen.all():
            raise gym.error.ResetNeeded("the first reset() must reset every env: omit reset_mask")
        return chosen

    def _seed(self, seed: Any, chosen: NDArray[np.bool_]) -> None:
        if seed is None and self._started:
            return
        if seed is None or np.ndim(seed) == 0:
            first = None if seed is None else check_int("seed", seed, 0)
            seed = [None if first is None else first + i for i in range(self.num_envs)]
        if len(seed) != self.num_envs:
            raise ValueError(f"seed must be one number or {self.num_envs}, got {len(seed)}")
        envs = [i for i in np.flatnonzero(chosen) if seed[i] is not None or not self._started]
        seeds = [int(self.np_random.integers(2**63)) if seed[i] is None else seed[i] for i in envs]
        keys = [stream_key(s, self.split) for s in seeds]
        self._automata["stream"].flat[envs] = np.array(keys, "u8")
        self._automata["episode"].flat[envs] = 0

    def step(
        self, actions: ArrayLike
    ) -> tuple[Observations, NDArray[Any], NDArray[Any], NDArray[Any], dict[str, Any]]:
        """Step every env.

        Args:
            actions: A row for each env, as `TempoEnv.step` takes it.

        Returns:
            Observations, rewards, terminations, truncations, and an info of `target`, `label` and
            `last`. The masks `_target`, `_label` and `_last` say which envs those apply to.

        Raises:
            ValueError: If an action is not finite or the shape is wrong. Nothing has changed.
            gymnasium.error.ResetNeeded: Before the first `reset`, or if an env has ended and
                autoreset is disabled.
        """
        if not self._started:
            raise gym.error.ResetNeeded("call reset() before the first step()")
        if not (
            type(actions) is np.ndarray
            and actions.dtype is FLOAT32
            and actions.shape == self._action_shape
        ):
            actions = self._as_action(actions, self._action_shape)
        rewards, targets, labels, flags = self._outputs()
        n, given = self.num_envs, actions
        with self._lock:
            if self._copies_actions or not actions.flags.c_contiguous:
                given = self._actions
                given[:n] = actions
            status = self._step(given, rewards, targets, labels, flags)
            if status == NOT_FINITE:
                env = np.flatnonzero(~np.isfinite(actions).all(axis=1))[0]
                raise self._bad_action(self._action_shape, f"{actions[env]} for env {env}")
            if status == NEEDS_RESET:
                ended = np.flatnonzero(self._records()["actions_left"] == 0)
                raise gym.error.ResetNeeded(
                    f"envs {ended} have ended; with autoreset disabled, "
                    "call reset(options={'reset_mask': terminated | truncated}) first"
                )
            if self._camera is not None:
                self._camera.record(self._records(), self._latest, actions)
            if n < self._padded_count:
                rewards, targets, labels, flags = rewards[:n], targets[:n], labels[:n], flags[:, :n]
            terminated = ended = flags[TERMINATED]
            info = _info(targets, labels, flags[LAST], flags[SCORED], flags[-2], flags[-1])
            if self._limit is not None:
                flags[TRUNCATED] = self._truncate(flags[SCORED], terminated, self._limit)
                ended = terminated | flags[TRUNCATED]
            if self._resets_at_once and ended.any():
                info = self._autoreset(info, ended)
            return self._observations.copy(), rewards, terminated, flags[TRUNCATED], info

    def _truncate(
        self, stepped: NDArray[np.bool_], terminated: NDArray[np.bool_], limit: int
    ) -> NDArray[np.bool_]:
        """Count a step, end the episodes that have reached the limit, and say which those are."""
        self._elapsed += stepped
        truncated = self._elapsed >= limit
        self._automata["actions_left"].flat[np.flatnonzero(truncated)] = 0
        self._elapsed[truncated | terminated] = 0
        return truncated

    def _autoreset(self, info: dict[str, Any], ended: NDArray[np.bool_]) -> dict[str, Any]:
        """Begin the next episodes at once, moving what ended into `final_obs` and `final_info`."""
        final_obs = np.empty(self.num_envs, object)
        final_obs[ended] = np.fromiter(self._latest[: self.num_envs][ended], object)
        self._begin(ended, FREE, float(FREE))
        if self._camera is not None:
            self._camera.record(self._records(), self._latest, only=ended)
        going, final = _only(info, ~ended), _only(info, ended.copy())
        going.update(final_obs=final_obs, _final_obs=ended.copy())
        going.update(final_info=final, _final_info=ended.copy())
        return going

    def render(self) -> Any:
        """A frame for each env. In "human" mode, a window shows env 0."""
        camera = self._get_camera()
        with self._lock:
            if self.render_mode == "human":
                return camera.render(0)
            return tuple(camera.render(env) for env in range(self.num_envs))

    def close_extras(self, **kwargs: Any) -> None:
        """Close the window, if there is one."""
        camera = self.__dict__.get("_camera")
        if camera is not None:
            camera.close()


def _info(targets: Any, labels: Any, last: Any, *masks: Any) -> dict[str, Any]:
    return {
        "target": targets, "_target": masks[0],
        "label": labels, "_label": masks[1],
        "last": last, "_last": masks[2],
    }  # fmt: skip


def _only(info: dict[str, Any], envs: NDArray[np.bool_]) -> dict[str, Any]:
    """The same info, with zeros for all but these envs."""
    targets = np.where(envs, info["target"].T, 0).T  # transposed, since it may have a channel axis
    return _info(targets, info["label"] * envs, info["last"] & envs, envs, envs.copy(), envs.copy())
