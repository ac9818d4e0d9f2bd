"""Reads the settings of an env that already exists, be it single, native vector, sync or async."""

from typing import Any

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

AnyEnv = gym.Env | VectorEnv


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


def sub_envs_differ(name: str, first: Any, other: Any) -> ValueError:
    """The error for sub-envs that disagree where only one of them could be used."""
    return ValueError(
        f"the sub-envs differ in {name} ({first!r} and {other!r}), and only one would be used "
        "here; give them the same settings, or give one env at a time"
    )
