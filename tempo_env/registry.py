"""Tasks as Gymnasium environments. Gymnasium's registry is the only one."""

import inspect
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from tempo_env.tasks.base import BaseTask
from tempo_env.tasks.conditions import NAMES, PER_EPISODE
from tempo_env.tasks.specs import source_in, spec_arguments
from tempo_env.util.checks import check_int
from tempo_env.util.introspection import (
    TIME_LIMIT_REMEDY,
    AnyEnv,
    arguments_of,
    refuse_what_would_be_ignored,
    shared_argument,
    sub_envs_differ,
    would_be_ignored,
)

ENTRY_POINT = "tempo_env.envs.single:TempoEnv"

# The arguments of an env that are no part of its task, with their defaults.
ENV_ARGUMENTS = {"reward": "default", "render_mode": None, "split": "train"}

TaskSource = BaseTask | Callable[..., BaseTask] | str
TaskLike = BaseTask | str | gym.Env | gym.vector.VectorEnv


def register(env_id: str, task: TaskSource, **defaults: Any) -> None:
    """Register a task for `gym.make`, `gym.make_vec`, `sample`, `fit` and `evaluate`.

    Args:
        env_id: A Gymnasium id, such as "MyWalls-v0".
        task: A `Task`; or a function that returns one, whose keyword arguments become settings of
            the env; or "module:function", to import that function only when it is needed.
        **defaults: Conditions and settings that differ from the task's own, and any of `reward`,
            `render_mode`, `split` and `max_episode_steps`.

    Raises:
        ValueError: If `task` is none of these, or a `Task` does not take one of the conditions.
    """
    limit = defaults.pop("max_episode_steps", None)
    if isinstance(task, BaseTask):
        task.with_conditions(**{k: v for k, v in defaults.items() if k not in ENV_ARGUMENTS})
    elif not (callable(task) or isinstance(task, str)):
        raise ValueError(f"task must be a Task or a function that returns one, got {task!r:.80}")
    gym.register(
        env_id,
        entry_point=ENTRY_POINT,
        vector_entry_point="tempo_env.envs.vector:TempoVectorEnv",
        # The env guards its own calls, and each of these wrappers would cost as much as its step.
        order_enforce=False,
        disable_env_checker=True,
        max_episode_steps=None if limit is None else check_int("max_episode_steps", limit),
        kwargs=spec_arguments({"task": task, **defaults}),
    )


def env_ids() -> list[str]:
    """The ids of all registered Tempo envs, users' own included."""
    return [name for name, spec in gym.registry.items() if spec.entry_point == ENTRY_POINT]


def get_task(env: TaskLike, **conditions: Any) -> BaseTask:
    """The task behind an env id, an env or a task, with `conditions` and settings applied.

    Args:
        env: An env id, an env, a vector env or a task.
        **conditions: As in `gym.make`. They replace the env's own.

    Returns:
        The task. Its `layout` says where the parts of an observation and an action lie.

    Raises:
        ValueError: If the id or a condition is not allowed. Also if the env has anything that its
            task lacks, and that would thus be ignored: a wrapper, also round a sub-env; a time
            limit; or sub-envs that differ.
    """
    if isinstance(env, BaseTask):
        return env.with_conditions(**conditions)
    if isinstance(env, AnyEnv):
        refuse_what_would_be_ignored(env)
        return _shared_task(env, conditions)
    spec = _spec_of(env)
    if spec.max_episode_steps is not None:
        raise would_be_ignored(f"the max_episode_steps of {env}", TIME_LIMIT_REMEDY)
    if spec.additional_wrappers:
        raise would_be_ignored(f"the wrapper {spec.additional_wrappers[0].name} of {env}")
    return _registered_task(spec, conditions)


def task_and_arguments(env: TaskLike, **changes: Any) -> tuple[BaseTask, dict[str, Any]]:
    """What makes an env like `env`: its task, and its arguments that are not conditions.

    `changes` are arguments of `gym.make`, and replace the env's own.
    """
    names = [*ENV_ARGUMENTS, "max_episode_steps"]
    changed = {name: changes.pop(name) for name in names if name in changes}
    if isinstance(env, str) and not (spec := _spec_of(env)).additional_wrappers:
        task, own = _registered_task(spec, changes), {"max_episode_steps": spec.max_episode_steps}
    else:
        task, own = get_task(env, **changes), {}
    own |= {name: _argument_given(env, name) for name in ENV_ARGUMENTS if name not in changed}
    return task, own | changed


def tasks_inside(env: AnyEnv) -> list[BaseTask]:
    """The task of an env, or of each of its sub-envs, for a wrapper that really steps them."""
    return [arguments["task"] for arguments in arguments_of(env)]


def split_for(env: TaskLike, asked: str | None, usual: str = "train") -> str:
    """The split to draw from: the one `asked` for, else the env's own, else the `usual` one.

    "train" is every env's default, so it counts as no choice.

    Raises:
        ValueError: If the env was made for another split than the one `asked` for.
    """
    own = _argument_given(env, "split")
    if own == "train":
        return usual if asked is None else asked
    if asked not in (None, own):
        raise ValueError(
            f"the env was made with split={own!r}, but the {asked!r} split is used here; "
            "give an env without a split"
        )
    return str(own)


def reward_given(env: TaskLike) -> str | None:
    """The reward preset that an env was made or registered with, as `reward=` takes it.

    It is "default" where none was chosen, which is always so for a `Task`.

    Raises:
        ValueError: If `env` is not a Tempo env, or its sub-envs differ in their reward.
    """
    return _argument_given(env, "reward")


def build_task(task: TaskSource, **arguments: Any) -> BaseTask:
    """Make a task from its source, handing each argument to the source or to the conditions."""
    task = source_in(task)
    if isinstance(task, BaseTask):
        return task.with_conditions(**arguments)
    own = settings_of(task)
    known = [*NAMES, *own]
    for name in arguments:
        if name not in known and name != PER_EPISODE:
            raise ValueError(f"unknown condition {name!r}; this task takes {', '.join(known)}")
    built = _builder(task)(**{name: value for name, value in arguments.items() if name in own})
    if not isinstance(built, BaseTask):
        raise ValueError(f"the function registered as task must return a Task, got {built!r:.80}")
    return built.with_conditions(**{k: v for k, v in arguments.items() if k not in own})


def settings_of(task: TaskSource) -> dict[str, Any]:
    """A task's own settings, such as its difficulty, with their defaults."""
    task = source_in(task)
    if isinstance(task, BaseTask):
        return {}
    return {name: p.default for name, p in inspect.signature(_builder(task)).parameters.items()}


def _builder(task: Callable[..., BaseTask] | str) -> Callable[..., Any]:
    return load_env_creator(task) if isinstance(task, str) else task


def _argument_given(env: TaskLike, name: str) -> Any:
    if isinstance(env, BaseTask):
        return ENV_ARGUMENTS[name]
    if isinstance(env, AnyEnv):
        return shared_argument(env, name)
    return _spec_of(env).kwargs.get(name, ENV_ARGUMENTS[name])


def _registered_task(spec: EnvSpec, conditions: dict[str, Any]) -> BaseTask:
    registered = {name: value for name, value in spec.kwargs.items() if name not in ENV_ARGUMENTS}
    if PER_EPISODE in conditions:
        registered.pop("presentations", None)
    return build_task(**registered | conditions)


def _shared_task(env: AnyEnv, conditions: dict[str, Any]) -> BaseTask:
    """The one task that all sub-envs have, once `conditions` are applied."""
    first, *others = (task.with_conditions(**conditions) for task in tasks_inside(env))
    expected = first.conditions.as_json() | {"shapes": first.digest} if others else {}
    for other in others:
        for name, value in (other.conditions.as_json() | {"shapes": other.digest}).items():
            if value != expected[name]:
                raise sub_envs_differ(name, expected[name], value)
    return first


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
