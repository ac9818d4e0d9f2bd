"""Episodes of an active task as arrays. What an agent reads there depends on what it does."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tempo_env.envs.vector import TempoVectorEnv
from tempo_env.episodes.batch import Batch
from tempo_env.scoring.metrics import NotFiniteError
from tempo_env.tasks.base import BaseTask


def roll_out(
    act: Callable[[np.ndarray], np.ndarray],
    task: BaseTask,
    drawn: Batch,
    seed: int,
    split: str,
    first: int = 0,
) -> tuple[Batch, np.ndarray, np.ndarray]:
    """Let an agent play episodes of a stream side by side.

    Args:
        act: Maps the observations of all episodes to their actions.
        task: The task.
        drawn: The same episodes as sampled, which give the labels and the draws.
        seed, split: Name the stream.
        first: How many episodes of the stream come before these.

    Returns:
        The episodes as they went, the (n, time, ·) actions, and the observations that the actions
        answered.

    Raises:
        NotFiniteError: If an action is not finite.
    """
    envs = TempoVectorEnv(task, len(drawn), reward=None, split=split)
    observations, actions, targets = [envs.reset_along(seed, first)], [], list[np.ndarray]()
    lengths, playing = np.zeros(len(drawn), np.int64), np.ones(len(drawn), bool)
    while playing.any():
        actions.append(np.where(playing[:, None], act(observations[-1]), np.float32(0)))
        if not np.isfinite(actions[-1]).all():
            raise NotFiniteError(f"the agent's action at step {len(targets)} is not finite")
        seen, _, ended, _, info = envs.step(actions[-1])
        observations.append(np.where(playing[:, None], seen, observations[-1]))
        targets.append(info["target"])
        lengths, playing = lengths + playing, playing & ~ended
    stacked, played = np.stack(observations, axis=1), drawn.cut_off(lengths)
    is_read = np.arange(1 + len(actions)) <= lengths[:, None]
    played = replace(played, signal=stacked[..., task.layout.readings] * is_read[..., None])
    if drawn.scored is not None:
        played = replace(played, scored=played.inside & ~np.isnan(np.stack(targets, axis=1)))
    return played, np.stack(actions, axis=1), stacked[:, :-1]
