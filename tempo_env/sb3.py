"""A native Stable-Baselines3 `VecEnv`. It needs the extra `rl`."""

import threading
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from tempo_env.envs.vector import TempoVectorEnv
from tempo_env.registry import TaskLike, task_and_arguments, tasks_inside
from tempo_env.util.locks import Lock

try:
    from stable_baselines3.common.vec_env import VecEnv
except ImportError:
    raise ImportError(
        'this needs Stable-Baselines3 and sb3-contrib: in Tempo\'s folder, pip install -e ".[rl]"'
    ) from None

_OWN_KEYS = {"target", "_target", "label", "_label", "last", "_last"}


class TempoVecEnv(VecEnv):
    """A Tempo vector env as Stable-Baselines3 wants it. `make_vec_env` makes one.

    Args:
        envs: A vector env with autoreset disabled, perhaps in reward wrappers.

    Raises:
        ValueError: If `envs` resets by itself, or is not a Tempo env.
    """

    def __init__(self, envs: VectorEnv) -> None:
        if envs.metadata.get("autoreset_mode") is not AutoresetMode.DISABLED:
            raise ValueError('TempoVecEnv needs a vector env made with autoreset_mode="Disabled"')
        self.envs, self.task = envs, tasks_inside(envs)[0]
        self._lock = Lock()
        self._waiting: dict[int, np.ndarray] = {}  # each thread's actions, until its step_wait
        self._latest_actions: Any = None
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)
        self.metadata = self.get_attr("metadata")[0]

    def reset(self) -> np.ndarray:
        """Reset every env, with any seeds and options that were set. Returns the observations."""
        with self._lock:
            options, all_envs = self._options, np.ones(self.num_envs, bool)
            if all(chosen == options[0] for chosen in options):
                observations = self._reset_some(all_envs, self._seeds, options[0])
            else:
                self.envs.reset()
                for mask, chosen in zip(np.eye(self.num_envs, dtype=bool), options, strict=True):
                    observations = self._reset_some(mask, self._seeds, chosen)
            self._reset_seeds()
            self._reset_options()
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        """Keep the actions for this thread's next `step_wait`."""
        self._latest_actions = self._waiting[threading.get_ident()] = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        """Step, and reset the envs that end. Returns observations, rewards, dones and infos."""
        actions = self._waiting.pop(threading.get_ident(), self._latest_actions)
        with self._lock:
            observations, rewards, terminated, truncated, info = self.envs.step(actions)
            infos, ended = _step_infos(info), terminated | truncated
            if done := ended.nonzero()[0].tolist():
                for i in done:
                    infos[i]["terminal_observation"] = observations[i]
                for i in truncated.nonzero()[0].tolist():
                    infos[i]["TimeLimit.truncated"] = not terminated[i]
                observations = self._reset_some(ended, seed=None, options={})
        return observations, rewards.astype(np.float32), ended, infos

    def _reset_some(self, chosen: np.ndarray, seed: Any, options: dict[str, Any]) -> np.ndarray:
        mask = {} if np.count_nonzero(chosen) == len(chosen) else {"reset_mask": chosen}
        observations, info = self.envs.reset(seed=seed, options=options | mask)
        if info:
            for i in np.flatnonzero(chosen).tolist():
                self.reset_infos[i] = _info_of(info, i)
        return observations

    def close(self) -> None:
        """Close the envs."""
        self.envs.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        """A frame for each env."""
        return list(self.envs.render() or [None] * self.num_envs)  # type: ignore[arg-type]

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """An attribute as each single env would have it. The outermost wrapper's comes first."""
        chosen = list(self._get_indices(indices))
        if attr_name in ("observation_space", "action_space"):
            return [getattr(self.envs, f"single_{attr_name}")] * len(chosen)
        if attr_name == "metadata":
            metadata = {k: v for k, v in self.envs.metadata.items() if k != "autoreset_mode"}
            return [metadata] * len(chosen)
        layer: Any = self.envs
        while layer is not layer.unwrapped and not hasattr(layer, attr_name):
            layer = layer.env
        if isinstance(layer, SyncVectorEnv | AsyncVectorEnv):
            if not all(layer.call("has_wrapper_attr", attr_name)):
                raise AttributeError(f"the envs have no attribute {attr_name!r}")
            values = layer.get_attr(attr_name)
            return [values[i] for i in chosen]
        return [getattr(layer, attr_name)] * len(chosen)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        """Raise an AttributeError, since an env's settings are fixed when it is made."""
        raise AttributeError(
            f"{attr_name} is fixed when the envs are made; make new ones to change it"
        )

    def env_method(
        self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any
    ) -> list[Any]:
        """Raise an AttributeError, since there are no single envs."""
        raise AttributeError(f"a native VecEnv has no single envs to call {method_name} on")

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: Any = None
    ) -> list[bool]:
        """False for each env, since there are no single envs to wrap."""
        return [False] * len(list(self._get_indices(indices)))


def _step_infos(info: dict[str, Any]) -> list[dict[str, Any]]:
    """A vector env's info as a dict for each env, with any keys that wrappers have added."""
    targets = info["target"].tolist() if info["target"].ndim == 1 else info["target"]
    answers = zip(targets, info["label"].tolist(), info["last"].tolist(), strict=True)
    infos = [
        {"target": target, "label": label, "last": last, "TimeLimit.truncated": False}
        for target, label, last in answers
    ]
    if not _OWN_KEYS.issuperset(info):
        added = {key: info[key] for key in info.keys() - _OWN_KEYS}
        for i, single in enumerate(infos):
            single.update(_info_of(added, i))
    return infos


def _info_of(info: dict[str, Any], env: int) -> dict[str, Any]:
    """One env's part of a vector env's info, in which `_key` says which envs have `key`."""
    single = {}
    for key, values in info.items():
        is_mask = isinstance(key, str) and key.startswith("_") and key[1:] in info
        if is_mask or (f"_{key}" in info and not info[f"_{key}"][env]):
            continue
        if isinstance(values, dict):
            single[key] = _info_of(values, env)
        elif isinstance(values, list | tuple) or np.ndim(values) > 0:
            single[key] = values[env]
        else:  # one value for all envs
            single[key] = values
    return single


def make_vec_env(
    env: TaskLike, n_envs: int = 1, seed: int | None = None, **arguments: Any
) -> TempoVecEnv:
    """`n_envs` envs in one compiled step, with the streams that SB3's `DummyVecEnv` would give.

    Args:
        env: An env id, an env or a `Task`.
        n_envs: How many envs.
        seed: Env i gets `seed` + i. None draws fresh seeds.
        **arguments: As in `gym.make`.

    Returns:
        The `VecEnv`. Wrap it in `VecMonitor` for episode statistics.

    Raises:
        ValueError: If an argument is not allowed.
    """
    task, own = task_and_arguments(env, **arguments)
    envs = TempoVecEnv(TempoVectorEnv(task, n_envs, autoreset_mode=AutoresetMode.DISABLED, **own))
    if seed is not None:
        envs.seed(seed)
    return envs
