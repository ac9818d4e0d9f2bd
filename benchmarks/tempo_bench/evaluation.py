"""Scoring an agent. It is given observations and nothing else."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tempo_env.checks import whole
from tempo_env.metrics import Scores, Tally
from tempo_env.registry import TaskLike, get_task
from tempo_env.sampling import Batch, Stream
from tempo_env.task import Task
from tempo_models.agent import Agent
from tempo_models.model import Model

STEPS_AT_ONCE = 2**17


def evaluate(
    agent: Agent,
    env: TaskLike,
    episodes: int = 1000,
    seed: int = 0,
    *,
    batch_size: int | None = None,
    split: str = "test",
    **conditions: Any,
) -> Scores:
    """Score an agent on the episodes that `sample(env, episodes, seed=seed, split="test")` gives.

    No training seed gives those episodes.

    Args:
        agent: Anything with Stable-Baselines3's `predict`.
        env: An env id, an env or a `Task`.
        episodes: How many.
        seed: Which test episodes.
        batch_size: How many episodes the agent sees side by side. The scores do not depend on it.
        split: "validation" for choosing settings.
        **conditions: As in `gym.make`.

    Example:
        >>> import tempo_models
        >>> scores = evaluate(tempo_models.make("copy"), "TempoWall-v0", episodes=100)
        >>> scores.mse == scores.copy_mse
        True
    """
    task, episodes = get_task(env, **conditions), whole("episodes", episodes)
    agent, tally, stream = suited(agent, task), Tally(task), Stream(task, seed, split)
    size = (1, STEPS_AT_ONCE) if batch_size is None else (whole("batch_size", batch_size), 0)
    for batch in stream.chunks(episodes, *size):
        tally.add(batch, actions_of(agent, task, batch))
    return tally.scores()


def suited(agent: Any, task: Task) -> Agent:
    """The agent, once it is known to be one that can answer this task."""
    if isinstance(agent, type) or not isinstance(agent, Agent):
        raise ValueError(
            "agent must be an object with predict(observation, state, episode_start, "
            f"deterministic); wrap a torch module class with from_torch. Got {agent!r:.80}"
        )
    return agent.for_task(task) if isinstance(agent, Model) else agent


def actions_of(agent: Agent, task: Task, batch: Batch) -> np.ndarray:
    """The (n, longest, 1 + K) actions that an agent gives in a batch of episodes."""
    if runs_whole(agent):
        assert isinstance(agent, Model)
        return agent.run(batch.readings[:, :-1], batch.lengths)
    act, rows = stepper(agent, task), np.arange(len(batch))
    # An episode that has ended repeats its last observation until the longest one ends too.
    steps = (np.minimum(t, batch.lengths - 1) for t in range(batch.labels.shape[1]))
    return np.stack([act(batch.readings[rows, t, None]) for t in steps], axis=1)


def runs_whole(agent: Agent) -> bool:
    """Whether an agent may be handed whole sequences: only Tempo's own are known to be causal."""
    return isinstance(agent, Model) and type(agent).__module__.startswith("tempo_models.")


def stepper(agent: Agent, task: Task) -> Callable[[np.ndarray], np.ndarray]:
    """A function from each step's observations to checked actions, for one batch of episodes."""
    state, first = None, True

    def act(observations: np.ndarray) -> np.ndarray:
        nonlocal state, first
        starts = np.full(len(observations), first)
        answer = agent.predict(
            observations.copy(), state=state, episode_start=starts, deterministic=True
        )
        if not isinstance(answer, tuple) or len(answer) != 2:
            raise ValueError(f"predict must return (action, state), got {answer!r:.80}")
        actions, state, first = np.array(answer[0], np.float32), answer[1], False
        expected = (len(observations), *task.action_space.shape)
        if actions.shape != expected:
            raise ValueError(
                f"predict must return actions of shape {expected}: a row for each observation, "
                f"with a prediction and {task.n_categories} category scores; got {actions.shape}"
            )
        return actions

    return act
