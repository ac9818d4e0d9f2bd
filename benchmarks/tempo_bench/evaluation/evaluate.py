"""Scoring an agent. It is given observations and nothing else."""

from collections.abc import Callable, Iterator
from typing import Any, TypeGuard

import numpy as np

from tempo_env.envs.rollout import roll_out
from tempo_env.episodes.stream import Batch, Stream
from tempo_env.registry import TaskLike, get_task, split_for
from tempo_env.scoring.metrics import Scores, Tally
from tempo_env.tasks.task import Task
from tempo_env.util.checks import check_int
from tempo_models.agent import Agent
from tempo_models.base.model import Model

STEPS_AT_ONCE = 2**17


def evaluate(
    agent: Agent,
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
        batch_size: How many episodes the agent sees side by side. The scores do not depend on it.
        split: "validation" for choosing settings. The default is "test", unless the env was made
            with split="validation".
        **conditions: As in `gym.make`.

    Example:
        >>> import tempo_models
        >>> scores = evaluate(tempo_models.make("copy"), "TempoWall-v0", episodes=100)
        >>> scores.mse == scores.copy_mse
        True
    """
    task = as_met(agent, get_task(env, **conditions))
    split = split_for(env, split, usual="test")
    if split == "validation" and task.recorded and absorbs_validation(agent):
        raise ValueError(
            f"{agent.name} ends by learning the validation series too; its score on them "
            "before that is history[-1]"
        )
    shown = task.for_split(split)
    usual = len(shown.shapes) if shown.replayed else 1000
    episodes = check_int("episodes", usual if episodes is None else episodes)
    agent, tally = suited(agent, task), Tally(shown)
    for batch, actions in played(agent, task, episodes, seed, split, batch_size):
        tally.add(batch, actions)
    return tally.scores()


def played(
    agent: Agent, task: Task, episodes: int, seed: int, split: str, batch_size: int | None = None
) -> Iterator[tuple[Batch, np.ndarray]]:
    """Batches of a stream's episodes, each with the actions that a suited agent gave in them."""
    if batch_size is None and isinstance(agent, Model):
        batch_size = agent.episodes_at_once
    size = (1, STEPS_AT_ONCE) if batch_size is None else (check_int("batch_size", batch_size), 0)
    task, first = as_met(agent, task), 0
    for batch in Stream(task, seed, split).chunks(episodes, *size):
        if runs_whole(agent):
            yield batch, agent.run(batch.readings[:, :-1], batch.lengths)
        elif task.conditions.controls:
            yield roll_out(stepper(agent, task), task, batch, seed, split, first)[:2]
        else:
            act, rows = stepper(agent, task), np.arange(len(batch))
            # An episode that has ended repeats its last observation until the longest one ends.
            steps = (np.minimum(t, batch.lengths - 1) for t in range(batch.labels.shape[1]))
            yield batch, np.stack([act(batch.readings[rows, t, None]) for t in steps], axis=1)
        first += len(batch)


def suited(agent: Any, task: Task) -> Agent:
    """The agent, once it is known to be one that can answer this task."""
    if isinstance(agent, type) or not isinstance(agent, Agent):
        raise ValueError(
            "agent must be an object with predict(observation, state, episode_start, "
            f"deterministic); wrap a torch module class with from_torch. Got {agent!r:.80}"
        )
    theirs, ours = getattr(agent, "observation_space", None), task.observation_space
    if hasattr(agent, "get_vec_normalize_env") and getattr(theirs, "shape", None) != ours.shape:
        raise ValueError(
            f"this policy takes observations {theirs}, but the task gives shape {ours.shape}; "
            "give the env id and the controls that it was trained with"
        )
    return agent.for_task(task) if isinstance(agent, Model) else agent


def as_met(agent: Agent, task: Task) -> Task:
    """The task under a zoo model's own controls and scaling; for other agents, as it is."""
    return agent.holding(task) if isinstance(agent, Model) else task


def absorbs_validation(agent: Agent) -> TypeGuard[Model]:
    return isinstance(agent, Model) and agent.absorbs_validation


def runs_whole(agent: Agent) -> TypeGuard[Model]:
    """Whether an agent may be handed whole sequences: only Tempo's own are known to be causal."""
    ours = type(agent).__module__.startswith("tempo_models.")
    return ours and isinstance(agent, Model) and not agent.acts


def stepper(agent: Agent, task: Task) -> Callable[[np.ndarray], np.ndarray]:
    """A function from each step's observations to checked actions, for one batch of episodes."""
    state, first = None, True
    normaliser = getattr(agent, "get_vec_normalize_env", lambda: None)()  # of an SB3 policy
    seen = np.copy if normaliser is None else normaliser.normalize_obs

    def act(observations: np.ndarray) -> np.ndarray:
        nonlocal state, first
        starts = np.full(len(observations), first)
        answer = agent.predict(
            seen(observations), state=state, episode_start=starts, deterministic=True
        )
        if not isinstance(answer, tuple) or len(answer) != 2:
            raise ValueError(f"predict must return (action, state), got {answer!r:.80}")
        actions, state, first = np.array(answer[0], np.float32), answer[1], False
        expected = (len(observations), *task.action_space.shape)
        if actions.shape != expected:
            raise ValueError(
                f"predict must return actions of shape {expected}: a row for each observation, "
                f"with a prediction, {task.n_categories} category scores and any controls; "
                f"got {actions.shape}"
            )
        return actions

    return act
