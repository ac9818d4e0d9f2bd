"""Stackable reward wrappers. Each adds its term to the reward of the env that it wraps."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv, VectorWrapper

from tempo_env.registry import tasks_inside
from tempo_env.scoring.rewards import RewardWeights, add_rewards
from tempo_env.tasks.layout import Layout
from tempo_env.util.checks import check_choice, check_float
from tempo_env.util.introspection import AnyEnv, sub_envs_differ


def _weights(term: str, weight: float) -> RewardWeights:
    return RewardWeights(**{term: check_float("weight", weight)})


def _category_weights(kind: str, weight: float) -> RewardWeights:
    return _weights(check_choice("kind", kind, ("error", "correct", "final")), weight)


def _layout_of(env: AnyEnv) -> Layout:
    first, *others = (task.layout for task in tasks_inside(env))
    for other in others:
        if other != first:
            raise sub_envs_differ("their numbers of sensors, categories or controls", first, other)
    return first


class _Reward(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], weights: RewardWeights) -> None:
        super().__init__(env)
        self._weights, self._layout = weights, _layout_of(env)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        actions, rewards = np.array([action], np.float32), np.array([float(reward)])
        answers = np.array(info["target"], ndmin=2), (info["label"],), (info["last"],)
        add_rewards(self._weights, self._layout, actions, *answers, (True,), rewards)
        return observation, float(rewards[0]), terminated, truncated, info


class _VectorReward(VectorWrapper):
    def __init__(self, env: VectorEnv, weights: RewardWeights) -> None:
        super().__init__(env)
        self._weights = weights
        self._layout = _layout_of(env)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        actions, rewards = np.asarray(actions, np.float32), np.array(rewards, np.float64)
        # With same-step autoreset, the answers of an env that ended are in `final_info`.
        for part in (info, info.get("final_info", {})):
            if "target" in part:
                targets = np.reshape(part["target"], (len(actions), -1))
                answers = targets, part["label"], part["last"], part["_target"]
                add_rewards(self._weights, self._layout, actions, *answers, rewards)
        return observations, rewards, terminated, truncated, info


class PredictionReward(_Reward, RecordConstructorArgs):
    """Adds −weight × (prediction − target)² to the reward, as a mean over the sensors.

    Args:
        env: A Tempo env.
        weight: Multiplies the term.

    Raises:
        ValueError: If `weight` is not finite, or `env` is not a Tempo env.
    """

    def __init__(self, env: gym.Env[Any, Any], weight: float = 1.0) -> None:
        RecordConstructorArgs.__init__(self, weight=weight)
        super().__init__(env, _weights("prediction", weight))


class CategoryReward(_Reward, RecordConstructorArgs):
    """Adds weight × a term for the category scores to the reward.

    Args:
        env: A Tempo env.
        weight: Multiplies the term.
        kind: "error" is −Σ(score − one-hot)², "correct" is 1 if the category is right, and "final"
            is 1 if it is right on a presentation's last step.

    Raises:
        ValueError: If `weight` is not finite, `kind` is unknown, or `env` is not a Tempo env.
    """

    def __init__(self, env: gym.Env[Any, Any], weight: float = 1.0, kind: str = "error") -> None:
        RecordConstructorArgs.__init__(self, weight=weight, kind=kind)
        super().__init__(env, _category_weights(kind, weight))


class VectorPredictionReward(_VectorReward):
    """`PredictionReward` for a vector env, with the same arguments and errors."""

    def __init__(self, env: VectorEnv, weight: float = 1.0) -> None:
        super().__init__(env, _weights("prediction", weight))


class VectorCategoryReward(_VectorReward):
    """`CategoryReward` for a vector env, with the same arguments and errors."""

    def __init__(self, env: VectorEnv, weight: float = 1.0, kind: str = "error") -> None:
        super().__init__(env, _category_weights(kind, weight))
