"""Episodes of an active task as arrays. What an agent reads there depends on what it does."""

from collections.abc import Callable

import numpy as np

from tempo_env.envs.vector import TempoVectorEnv
from tempo_env.episodes.stream import Batch
from tempo_env.scoring.metrics import NotFiniteError
from tempo_env.tasks.task import Task


def roll_out(
    act: Callable[[np.ndarray], np.ndarray],
    task: Task,
    drawn: Batch,
    seed: int,
    split: str,
    first: int = 0,
) -> tuple[Batch, np.ndarray, np.ndarray]:
    """Let `act` play the episodes of `drawn`, which are a stream's from number `first` on.

    Returns them as they went, the (n, time, ·) actions, and the observations that those answered.
    """
    envs = TempoVectorEnv(task, len(drawn), reward=None, split=split)
    observations, actions, targets = [envs.reset_along(seed, first)], [], list[np.ndarray]()
    lengths, going = np.zeros(len(drawn), np.int64), np.ones(len(drawn), bool)
    while going.any():
        actions.append(np.where(going[:, None], act(observations[-1]), np.float32(0)))
        if not np.isfinite(actions[-1]).all():
            raise NotFiniteError(f"the agent's action at step {len(targets)} is not finite")
        seen, _, ended, _, info = envs.step(actions[-1])
        observations.append(np.where(going[:, None], seen, observations[-1]))
        targets.append(info["target"])
        lengths, going = lengths + going, going & ~ended
    stacked, inside = np.stack(observations, axis=1), np.arange(len(actions)) < lengths[:, None]
    draws, planned = drawn.draws.copy(), drawn.draws["length"]
    draws["length"] = np.clip(lengths[:, None] - (planned.cumsum(axis=1) - planned), 0, planned)
    readings = stacked[..., 0] * (np.arange(1 + len(actions)) <= lengths[:, None])
    labels = np.where(inside, drawn.labels[:, : len(actions)], -1)
    scored = inside & ~np.isnan(np.stack(targets, axis=1)) if task.recorded else None
    return (
        Batch(readings, labels, lengths, draws, scored),
        np.stack(actions, axis=1),
        stacked[:, :-1],
    )
