"""An agent's episode as a picture or a GIF."""

import io
import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tempo_bench.evaluation.adapter import Adapter, adapt
from tempo_env.envs.single import TempoEnv
from tempo_env.registry import TaskLike, get_task, split_for
from tempo_env.util.checks import check_choice, check_int
from tempo_env.util.files import write_atomically
from tempo_models.agent import Agent

MOST_FRAMES = 200


def picture_kind(path: Path, episodes: int) -> str:
    """The suffix of `path`. Raises a ValueError if such a file cannot show so many episodes."""
    kind = check_choice(
        "the picture's suffix", path.suffix.lower(), (".png", ".gif", ".jpg", ".pdf")
    )
    if episodes > 1 and kind != ".gif":
        raise ValueError(f"a {kind} shows one episode; write a .gif to see {episodes} episodes")
    return kind


def film(
    agent: Agent | Adapter,
    env: TaskLike,
    path: str | os.PathLike[str],
    episodes: int = 1,
    seed: int = 0,
    **conditions: Any,
) -> None:
    """Write the episodes that `evaluate` scores as a .gif.

    A .png, .jpg or .pdf shows one episode, three quarters through.

    Args:
        agent, env, seed, **conditions: As for `evaluate`.
        path: The file to write. Its suffix chooses the format.
        episodes: How many, up to 100.

    Raises:
        ValueError: If the agent does not suit the task, or the format cannot show the episodes.
    """
    path, episodes = Path(path), check_int("episodes", episodes, 1, 100)
    kind = picture_kind(path, episodes)
    bound, split = adapt(agent).bind(get_task(env, **conditions)), split_for(env, None, "test")
    world = TempoEnv(bound.task, render_mode="rgb_array", split=split)
    every, frames = 1 + episodes * world.task.longest // MOST_FRAMES, []
    for episode in range(episodes):
        observation, ended = world.reset(seed=None if episode else seed)[0], False
        act, shots = bound.stepper(), [world.render()]
        for step in range(1, 1 + world.task.longest):
            observation, _, ended, _, _ = world.step(act(observation[None])[0])
            if ended or step % every == 0:
                shots.append(world.render())
            if ended:
                break
        frames += shots + shots[-1:] * 4 if kind == ".gif" else [shots[3 * len(shots) // 4]]
    images, file = [Image.fromarray(np.asarray(frame)) for frame in frames], io.BytesIO()
    if kind == ".gif":
        palette = images[-1].quantize(64)
        first, *rest = (
            image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images
        )
        pace = int(np.clip(4000 * episodes / len(images), 60, 300))
        first.save(file, "GIF", save_all=True, append_images=rest, duration=pace, loop=0)
    else:
        images[0].save(file, Image.registered_extensions()[kind])
    write_atomically(path, file.getvalue())
