"""Tasks as Gymnasium environments. Gymnasium's registry is the only one."""

import inspect
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from tempo_env.conditions import NAMES, PER_EPISODE
from tempo_env.introspection import AnyEnv, shared_argument
from tempo_env.task import Task

ENTRY_POINT = "tempo_env.env:TempoEnv"

TaskSource = Task | Callable[..., Task] | str
TaskLike = Task | str | gym.Env | gym.vector.VectorEnv


def register(env_id: str, task: TaskSource, **defaults: Any) -> None:
    """Register a task for `gym.make`, `gym.make_vec`, `sample`, `fit` and `evaluate`.

    Args:
        env_id: A Gymnasium id, such as "MyWalls-v0".
        task: A `Task`; or a function that returns one, whose keyword arguments become settings of
            the env; or "module:function", to import that function only when it is needed.
        **defaults: Conditions and settings that differ from the task's own.
    """
    if isinstance(task, Task):
        task.with_conditions(**{k: v for k, v in defaults.items() if k != "reward"})
    elif not (callable(task) or isinstance(task, str)):
        raise ValueError(f"task must be a Task or a function that returns one, got {task!r:.80}")
    gym.register(
        env_id,
        entry_point=ENTRY_POINT,
        vector_entry_point="tempo_env.vector:TempoVectorEnv",
        # The env guards its own calls, and each of these wrappers would cost as much as its step.
        order_enforce=False,
        disable_env_checker=True,
        kwargs={"task": task, **defaults},
    )


def env_ids() -> list[str]:
    """The ids of all registered Tempo envs, users' own included."""
    return [name for name, spec in gym.registry.items() if spec.entry_point == ENTRY_POINT]


def get_task(env: TaskLike, **conditions: Any) -> Task:
    """The task behind an env id, an env or a task, with `conditions` and settings applied."""
    if isinstance(env, gym.Env | gym.vector.VectorEnv):
        if env is not env.unwrapped:
            raise ValueError(
                f"the wrapper {type(env).__name__} would be ignored here, since only the env's "
                "task is used; give env.unwrapped or the env's id"
            )
        inner: Any = env  # sync and async vector envs must ask a sub-env
        env = (
            inner.get_attr("task")[0] if hasattr(inner, "get_attr") else getattr(inner, "task", env)
        )
    if isinstance(env, Task):
        return env.with_conditions(**conditions)
    registered = dict(_spec_arguments(env))
    if PER_EPISODE in conditions:
        registered.pop("presentations", None)
    return build_task(**registered | conditions)


def reward_given(env: TaskLike) -> str | None:
    """The reward preset that an env was made or registered with, as `reward=` takes it.

    It is "default" where none was chosen, which is always so for a `Task`.

    Raises:
        ValueError: If `env` is not a Tempo env, or its sub-envs differ in their reward.
    """
    if isinstance(env, Task):
        return "default"
    if isinstance(env, AnyEnv):
        return shared_argument(env, "reward")
    return _spec_of(env).kwargs.get("reward", "default")


def build_task(task: TaskSource, **arguments: Any) -> Task:
    """Make a task from its source, handing each argument to the source or to the conditions."""
    if isinstance(task, Task):
        return task.with_conditions(**arguments)
    own = settings_of(task)
    known = [*NAMES, *own]
    for name in arguments:
        if name not in known and name != PER_EPISODE:
            raise ValueError(f"unknown condition {name!r}; this task takes {', '.join(known)}")
    built = _builder(task)(**{name: value for name, value in arguments.items() if name in own})
    if not isinstance(built, Task):
        raise ValueError(f"the function registered as task must return a Task, got {built!r:.80}")
    return built.with_conditions(**{k: v for k, v in arguments.items() if k not in own})


def settings_of(task: TaskSource) -> dict[str, Any]:
    """A task's own settings, such as its difficulty, with their defaults."""
    if isinstance(task, Task):
        return {}
    return {name: p.default for name, p in inspect.signature(_builder(task)).parameters.items()}


def _builder(task: Callable[..., Task] | str) -> Callable[..., Any]:
    return load_env_creator(task) if isinstance(task, str) else task


def _spec_arguments(env_id: Any) -> dict[str, Any]:
    return {name: value for name, value in _spec_of(env_id).kwargs.items() if name != "reward"}


def _spec_of(env_id: Any) -> EnvSpec:
    if not isinstance(env_id, str):
        raise ValueError(f"env must be a Tempo env, its id or a Task, got {env_id!r:.80}")
    module, _, name = env_id.rpartition(":")
    if module:
        __import__(module)
    spec = gym.registry.get(name)
    if spec is None or spec.entry_point != ENTRY_POINT:
        raise ValueError(f"unknown env {env_id!r}; the Tempo envs are {', '.join(env_ids())}")
    return spec
