"""Reads the settings of an env that already exists, be it single, native vector, sync or async."""

import re
from typing import Any

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

AnyEnv = gym.Env | VectorEnv
TIME_LIMIT_REMEDY = "to limit the actions in a presentation, use the condition budget"


def arguments_of(env: AnyEnv) -> list[dict[str, Any]]:
    """The `arguments` of each Tempo env inside `env`, whatever wraps them.

    A sync or async vector env gives one dict for each sub-env, and any other env a single dict.

    Raises:
        ValueError: If `env` is not a Tempo env, or a sub-env is not.
    """
    inner: Any = env.unwrapped
    if isinstance(inner, SyncVectorEnv | AsyncVectorEnv):
        # Ask first, since an async worker dies if it is asked for an attribute that it lacks.
        if all(inner.call("has_wrapper_attr", "tempo_arguments")):
            return list(inner.get_attr("tempo_arguments"))
    elif hasattr(inner, "tempo_arguments"):
        return [inner.tempo_arguments]
    raise ValueError(f"env must be a Tempo env, its id or a Task, got {env!r:.80}")


def shared_argument(env: AnyEnv, name: str) -> Any:
    """The value of one argument, which all sub-envs must agree on.

    Raises:
        ValueError: If the sub-envs differ in it.
    """
    first, *others = (arguments[name] for arguments in arguments_of(env))
    for other in others:
        if other != first:
            raise sub_envs_differ(name, first, other)
    return first


def refuse_what_would_be_ignored(env: AnyEnv) -> None:
    """Check that `env` behaves as its task does, for a caller that uses only the task.

    Raises:
        ValueError: If `env` or a sub-env has a wrapper, a time limit or a `step` of its own.
    """
    if env is not env.unwrapped:
        remedy = "give env.unwrapped or the env's id"
        raise would_be_ignored(f"the wrapper {type(env).__name__}", remedy)
    all_arguments = arguments_of(env)
    if isinstance(env, SyncVectorEnv | AsyncVectorEnv):
        wrapped = env.call("has_wrapper_attr", "env")  # only a wrapper has this attribute
        if any(wrapped):
            names = re.match(r"<?(\w*)", env.call("__str__")[wrapped.index(True)])
            raise would_be_ignored(f"the sub-envs' wrapper {names[1] if names else ''}")
    for arguments in all_arguments:
        if arguments["max_episode_steps"] is not None:
            raise would_be_ignored("max_episode_steps", TIME_LIMIT_REMEDY)
        if arguments["overridden"]:
            raise would_be_ignored(f"the method {arguments['overridden'][0]}")


def would_be_ignored(what: str, remedy: str = "give the env without it, or its id") -> ValueError:
    """The error for a part of an env that is no part of its task."""
    return ValueError(f"{what} would be ignored here, since only the env's task is used; {remedy}")


def sub_envs_differ(name: str, first: Any, other: Any) -> ValueError:
    """The error for sub-envs that disagree where only one of them could be used."""
    return ValueError(
        f"the sub-envs differ in {name} ({first!r} and {other!r}), and only one would be used "
        "here; give them the same settings, or give one env at a time"
    )
