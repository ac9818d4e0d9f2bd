"""A native Stable-Baselines3 `VecEnv`. It needs the extra `rl`."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from tempo_env.base import Front
from tempo_env.registry import TaskLike, get_task
from tempo_env.vector import TempoVectorEnv

try:
    from stable_baselines3.common.vec_env import VecEnv
except ImportError:
    raise ImportError(
        'this needs Stable-Baselines3 and sb3-contrib: in Tempo\'s folder, pip install -e ".[rl]"'
    ) from None


class TempoVecEnv(VecEnv):
    """A Tempo vector env with autoreset disabled, perhaps in reward wrappers, as SB3 wants it."""

    def __init__(self, envs: VectorEnv) -> None:
        if envs.metadata.get("autoreset_mode") is not AutoresetMode.DISABLED:
            raise ValueError('TempoVecEnv needs a vector env made with autoreset_mode="Disabled"')
        self.envs, self.task = envs, get_task(envs.unwrapped)
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> np.ndarray:
        options = self._options
        if all(chosen == options[0] for chosen in options):
            observations = self.envs.reset(seed=self._seeds, options=options[0])[0]  # type: ignore[arg-type]
        else:
            self.envs.reset()
            for mask, chosen in zip(np.eye(self.num_envs, dtype=bool), options, strict=True):
                chosen = chosen | {"reset_mask": mask}
                observations = self.envs.reset(seed=self._seeds, options=chosen)[0]  # type: ignore[arg-type]
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        observations, rewards, ended, _, info = self.envs.step(self._actions)
        answers = zip(
            info["target"].tolist(), info["label"].tolist(), info["last"].tolist(), strict=False
        )
        infos = [
            {"target": target, "label": label, "last": last, "TimeLimit.truncated": False}
            for target, label, last in answers
        ]
        if done := ended.nonzero()[0].tolist():
            for i in done:
                infos[i]["terminal_observation"] = observations[i]
            observations = self.envs.reset(options={"reset_mask": ended})[0]
        return observations, rewards.astype(np.float32), ended, infos

    def close(self) -> None:
        self.envs.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        return list(self.envs.render() or [None] * self.num_envs)  # type: ignore[arg-type]

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self.envs.unwrapped, attr_name)] * len(list(self._get_indices(indices)))

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise AttributeError(
            f"{attr_name} is fixed when the envs are made; make new ones to change it"
        )

    def env_method(
        self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any
    ) -> list[Any]:
        raise AttributeError(f"a native VecEnv has no single envs to call {method_name} on")

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: Any = None
    ) -> list[bool]:
        return [False] * len(list(self._get_indices(indices)))


def make_vec_env(
    env: TaskLike, n_envs: int = 1, seed: int | None = None, **arguments: Any
) -> TempoVecEnv:
    """`n_envs` envs in one compiled step, with the streams that SB3's `DummyVecEnv` would give.

    `arguments` are those of `gym.make`. Wrap the result in `VecMonitor` for episode statistics.
    """
    own = {
        name: arguments.pop(name)
        for name in ("reward", "render_mode", "split")
        if name in arguments
    }
    if isinstance(env, str) and (spec := gym.registry.get(env)) and "reward" in spec.kwargs:
        own.setdefault("reward", spec.kwargs["reward"])
    task = get_task(env, **arguments)
    if isinstance(env, Front):
        own.setdefault("reward", getattr(env, "reward"))  # noqa: B009  (a setting, not an attribute)
    envs = TempoVecEnv(TempoVectorEnv(task, n_envs, autoreset_mode=AutoresetMode.DISABLED, **own))
    if seed is not None:
        envs.seed(seed)
    return envs
