"""The native vector environment: one compiled call steps every automaton."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from tempo_env.automaton import begin, move, sense
from tempo_env.base import (
    DONE,
    FLOAT32,
    NEEDS_RESET,
    NOT_FINITE,
    RENDER_FPS,
    RENDER_MODES,
    Front,
)
from tempo_env.checks import fits_in_memory, one_of, whole
from tempo_env.compiled import kernel, specialise
from tempo_env.randomness import stream_key
from tempo_env.registry import TaskSource, build_task
from tempo_env.scoring import USUAL, Weights, all_finite, reward_of
from tempo_env.steering import is_scored, report, sense_steered, steer
from tempo_env.world import FREE, World, pins

Observations = NDArray[np.float32]

_TERMINATED, _TRUNCATED, _LAST, _SCORED = range(4)  # rows of a step's flags


@cache
def _kernels(steered: bool) -> tuple[Any, Any]:
    def start(
        world: World, automata: Any, latest: Any, chosen: Any, label: int, phase: float
    ) -> None:
        for i in range(len(automata)):
            if chosen[i]:
                begin(world, automata[i], label, phase)
                latest[i, 0] = sense(world, automata[i])
                if steered:
                    report(world, automata[i], latest[i, :0], latest[i])

    def step(
        world: World,
        automata: Any,
        latest: Any,
        weights: Weights,
        restart: bool,
        actions: Any,
        rewards: Any,
        targets: Any,
        labels: Any,
        flags: Any,
    ) -> int:
        """Step every automaton. With `restart`, one whose episode is over begins the next."""
        if not all_finite(actions):
            return NOT_FINITE
        if not restart:
            for i in range(len(automata)):
                if automata[i].left == 0:
                    return NEEDS_RESET
        categories, width = len(world.first_shape) - 1, len(actions) // len(automata)
        # Three short loops keep more automata in flight in the processor than one long one.
        for i in range(len(automata)):
            automaton, action = automata[i], actions[np.uint64(i * width) :]
            if automaton.left == 0:
                begin(world, automaton, FREE, float(FREE))
                labels[i] = 0
                continue
            labels[i], flags[_SCORED, i] = automaton.label, True
            if steer(world, automaton, action) if steered else move(world, automaton, 1.0):
                flags[_LAST, i], flags[_TERMINATED, i] = True, automaton.left == 0
        for i in range(len(automata)):
            if steered:
                latest[i, 0] = sense_steered(world, automata[i], actions[np.uint64(i * width) :])
            else:
                latest[i, 0] = sense(world, automata[i])
        for i in range(len(automata)):
            action, target = actions[np.uint64(i * width) :], latest[i, 0]
            if steered:
                report(world, automata[i], action, latest[i])
                if not is_scored(world, automata[i], flags[_LAST, i]):
                    target = np.float32(np.nan)
            reward = reward_of(weights, action, categories, target, labels[i], flags[_LAST, i])
            rewards[i], targets[i] = (reward, target) if flags[_SCORED, i] else (0.0, np.float32(0))
        return DONE

    return kernel(start), kernel(step)


class TempoVectorEnv(Front, VectorEnv):
    """`num_envs` copies of `TempoEnv`, with the streams and infos of `SyncVectorEnv`.

    It takes `TempoEnv`'s arguments, and `autoreset_mode`. As everywhere in Gymnasium,
    `reset(seed=s)` gives env i the seed s + i.
    """

    metadata = {"render_modes": RENDER_MODES, "render_fps": RENDER_FPS}

    def __init__(
        self,
        task: TaskSource,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        reward: str | None = USUAL,
        render_mode: str | None = None,
        split: str = "train",
        **conditions: Any,
    ) -> None:
        self.num_envs = whole("num_envs", num_envs)
        built = build_task(task, **conditions)
        size = self.num_envs * (256 + 32 * built.action_space.shape[0])
        fits_in_memory(f"num_envs={self.num_envs:,}", size, "use fewer envs")
        mode = getattr(autoreset_mode, "value", autoreset_mode)
        one_of("autoreset_mode", mode, [known.value for known in AutoresetMode])
        self._mode = AutoresetMode(mode)
        self.metadata = {**self.metadata, "autoreset_mode": self._mode}
        self._latest = np.zeros((self.num_envs, *built.observation_space.shape), FLOAT32)
        self._started = False
        super().__init__(task, self.num_envs, reward, render_mode, split, conditions)
        self._settings["autoreset_mode"] = self._mode
        self.single_observation_space = self.task.observation_space
        self.single_action_space = self.task.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._action_shape = (self.num_envs, *self.task.action_space.shape)

    def _bind(self) -> None:
        state = (self._world, self._automata, self._latest)
        start, step = _kernels(self._world.extras is not None)
        self._begin = partial(specialise(start, *state, np.empty(1, bool), 0, 0.0), *state)
        fixed = (*state, self._weights, self._mode is AutoresetMode.NEXT_STEP)
        self._step = partial(
            specialise(step, *fixed, np.empty(1, FLOAT32), *self._outputs()), *fixed
        )

    def _outputs(self) -> tuple[NDArray[Any], ...]:
        n = self.num_envs
        return np.empty(n), np.empty(n), np.empty(n, np.int64), np.zeros((4, n), np.bool_)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | NDArray[np.integer] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Observations, dict[str, Any]]:
        options = dict(options or {})
        chosen = self._chosen(options.pop("reset_mask", None))
        label, phase = pins(self.task, options)
        self._seed(seed, chosen)
        self._begin(chosen, label, phase)
        self._started = True
        if self._camera is not None:
            self._camera.record(self._automata, self._latest, only=chosen)
        return self._latest.copy(), {}

    def reset_along(self, seed: int, first: int) -> Observations:
        """Reset so that env i plays episode `first` + i of the stream that a single env would."""
        self._automata["stream"] = stream_key(seed, self.split)
        self._automata["episode"], self._started = first + np.arange(self.num_envs), True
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
            first = None if seed is None else whole("seed", seed, 0)
            seed = [None if first is None else first + i for i in range(self.num_envs)]
        if len(seed) != self.num_envs:
            raise ValueError(f"seed must be one number or {self.num_envs}, got {len(seed)}")
        envs = [i for i in np.flatnonzero(chosen) if seed[i] is not None or not self._started]
        seeds = [self.np_random.integers(2**63) if seed[i] is None else seed[i] for i in envs]
        keys = [stream_key(whole("seed", s, 0), self.split) for s in seeds]
        self._automata["stream"][envs] = np.array(keys, "u8")
        self._automata["episode"][envs] = 0

    def step(
        self, actions: ArrayLike
    ) -> tuple[Observations, NDArray[Any], NDArray[Any], NDArray[Any], dict[str, Any]]:
        if not self._started:
            raise gym.error.ResetNeeded("call reset() before the first step()")
        if not (
            type(actions) is np.ndarray
            and actions.dtype is FLOAT32
            and actions.shape == self._action_shape
        ):
            actions = self._as_action(actions, self._action_shape)
        rewards, targets, labels, flags = self._outputs()
        status = self._step(actions.ravel(), rewards, targets, labels, flags)
        if status == NOT_FINITE:
            env = np.flatnonzero(~np.isfinite(actions).all(axis=1))[0]
            raise self._bad_action(self._action_shape, f"{actions[env]} for env {env}")
        if status == NEEDS_RESET:
            ended = np.flatnonzero(self._automata["left"] == 0)
            raise gym.error.ResetNeeded(
                f"envs {ended} have ended; with autoreset disabled, "
                "call reset(options={'reset_mask': terminated}) before the next step()"
            )
        if self._camera is not None:
            self._camera.record(self._automata, self._latest, actions)
        terminated = flags[_TERMINATED]
        info = _info(targets, labels, flags[_LAST], flags[_SCORED])
        if self._mode is AutoresetMode.SAME_STEP and terminated.any():
            info = self._restart(info, terminated)
        return self._latest.copy(), rewards, terminated, flags[_TRUNCATED], info

    def _restart(self, info: dict[str, Any], ended: NDArray[np.bool_]) -> dict[str, Any]:
        """Begin the next episodes at once, moving what ended into `final_obs` and `final_info`."""
        final_obs = np.empty(self.num_envs, object)
        final_obs[ended] = np.fromiter(self._latest[ended], object)
        self._begin(ended, FREE, float(FREE))
        if self._camera is not None:
            self._camera.record(self._automata, self._latest, only=ended)
        going, final = (
            _info(
                np.where(mask, info["target"], 0), info["label"] * mask, info["last"] & mask, mask
            )
            for mask in (~ended, ended.copy())
        )
        going.update(final_obs=final_obs, _final_obs=ended.copy())
        going.update(final_info=final, _final_info=ended.copy())
        return going

    def render(self) -> Any:
        """A frame for each env. In "human" mode, a window shows env 0."""
        camera = self._film()
        if self.render_mode == "human":
            return camera.render(0)
        return tuple(camera.render(env) for env in range(self.num_envs))

    def close_extras(self, **kwargs: Any) -> None:
        camera = self.__dict__.get("_camera")
        if camera is not None:
            camera.close()


def _info(targets: Any, labels: Any, last: Any, scored: Any) -> dict[str, Any]:
    return {
        "target": targets, "_target": scored,
        "label": labels, "_label": scored.copy(),
        "last": last, "_last": scored.copy(),
    }  # fmt: skip
