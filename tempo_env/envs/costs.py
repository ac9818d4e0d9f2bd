"""Reward wrappers that charge an active agent for time and movement."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv, VectorWrapper

from tempo_env.registry import tasks_inside
from tempo_env.tasks.controls import CONTROLS, SPEED_GAIN
from tempo_env.util.checks import check_float
from tempo_env.util.introspection import AnyEnv, sub_envs_differ
from tempo_env.util.locks import Lock


class _Costs:
    """A step's cost: −time − movement × (steps moved + changes of angle and distance commands)."""

    def __init__(self, env: AnyEnv, time: float, movement: float) -> None:
        self._time, self._movement = (
            check_float("time", time, 0),
            check_float("movement", movement, 0),
        )
        self._task, *others = tasks_inside(env)
        self._layout = self._task.layout
        for name in ("controls", "fixed_controls"):
            expected = getattr(self._task.conditions, name)
            for other in others:
                if (value := getattr(other.conditions, name)) != expected:
                    raise sub_envs_differ(name, expected, value)

    def of(self, before: np.ndarray, actions: Any) -> np.ndarray:
        """`before` holds the observations that the actions answer, and so the last commands."""
        conditions, actions = self._task.conditions, np.asarray(actions, np.float32)
        now, change = dict(zip(CONTROLS, conditions.fixed_controls, strict=True)), 0.0
        commands, earlier = (
            actions[..., self._layout.commands],
            before[..., self._layout.last_commands],
        )
        for i, name in enumerate(conditions.controls):
            now[name] = commands[..., i].clip(-1, 1)
            if name in ("angle", "distance"):
                change += np.abs(now[name] - earlier[..., i])
        return -self._time - self._movement * (np.abs(1 + SPEED_GAIN * now["speed"]) + change)


class Cost(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Charges an agent for time and movement.

    Put it inside any wrapper that changes observations: it reads the last commands from them.

    Args:
        env: A Tempo env.
        time: The cost of each action.
        movement: The cost of each step's length moved, and of each unit by which the angle or
            the distance command changes.

    Raises:
        ValueError: If a cost is negative or not finite, or `env` is not a Tempo env.
    """

    def __init__(self, env: gym.Env[Any, Any], time: float = 0.0, movement: float = 0.0) -> None:
        RecordConstructorArgs.__init__(self, time=time, movement=movement)
        super().__init__(env)
        self._costs = _Costs(env, time, movement)
        self._lock = Lock()  # a step and the observations that it answers belong together

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        """Reset the env, and remember its observation."""
        with self._lock:
            observation, info = self.env.reset(**arguments)
            self._before = observation.copy()
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Step the env, and take the costs off its reward."""
        with self._lock:
            observation, reward, terminated, truncated, info = self.env.step(action)
            cost, self._before = self._costs.of(self._before, action), observation.copy()
        return observation, float(reward) + float(cost), terminated, truncated, info


class VectorCost(VectorWrapper):
    """`Cost` for a vector env, with the same arguments and errors."""

    def __init__(self, env: VectorEnv, time: float = 0.0, movement: float = 0.0) -> None:
        super().__init__(env)
        self._costs = _Costs(env, time, movement)
        self._lock = Lock()  # a step and the observations that it answers belong together

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        """Reset the envs, and remember their observations."""
        with self._lock:
            observations, info = self.env.reset(**arguments)
            self._before = observations.copy()
        return observations, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Step the envs, and take the costs off the rewards of those that acted."""
        with self._lock:
            observations, rewards, terminated, truncated, info = self.env.step(actions)
            costs, self._before = self._costs.of(self._before, actions), observations.copy()
        scored = info.get("_target", False) | info.get("_final_info", False)
        return observations, rewards + np.where(scored, costs, 0), terminated, truncated, info
