"""Scoring an agent."""

from typing import Any

from tempo_bench.evaluation.adapter import Adapter, adapt
from tempo_env.registry import TaskLike, get_task, split_for
from tempo_env.scoring.metrics import Scores, Tally
from tempo_env.util.checks import check_int
from tempo_models.agent import Agent

DEFAULT_EPISODES = 1000


def evaluate(
    agent: Agent | Adapter,
    env: TaskLike,
    episodes: int | None = None,
    seed: int = 0,
    *,
    batch_size: int | None = None,
    split: str | None = None,
    **conditions: Any,
) -> Scores:
    """Score an agent on the episodes that `sample(env, episodes, seed=seed, split="test")` gives.

    No training seed gives those episodes.

    Args:
        agent: Anything with Stable-Baselines3's `predict`.
        env: An env id, an env or a `Task`.
        episodes: How many. The default is 1,000, or each recording once.
        seed: Which test episodes.
        batch_size: The most episodes that the agent sees side by side. Scores do not depend on it.
        split: "validation" for choosing settings. The default is "test", unless the env was made
            with split="validation".
        **conditions: As in `gym.make`.

    Returns:
        The scores, pooled over those episodes.

    Raises:
        ValueError: If the agent does not suit the task, or gives an action that is not finite.

    Example:
        >>> import tempo_models
        >>> scores = evaluate(tempo_models.make("copy"), "TempoWall-v0", episodes=100)
        >>> scores.mse == scores.copy_mse
        True
    """
    adapter = adapt(agent)
    bound, split = adapter.bind(get_task(env, **conditions)), split_for(env, split, usual="test")
    shown = bound.task.for_split(split)
    if split == "validation" and shown.n_episodes and adapter.absorbs_validation:
        raise ValueError(
            f"{adapter.agent.name} ends by learning the validation series too; its score on them "
            "before that is history[-1]"
        )
    if episodes is None:
        episodes = shown.n_episodes or DEFAULT_EPISODES
    tally = Tally(shown)
    for batch, actions in bound.play(check_int("episodes", episodes), seed, split, batch_size):
        tally.add(batch, actions)
    return tally.scores()
