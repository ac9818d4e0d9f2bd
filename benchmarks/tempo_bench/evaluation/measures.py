"""All that a benchmark run records about an agent on one task and condition."""

from typing import Any

import numpy as np

from tempo_bench.evaluation.evaluate import evaluate, played, runs_whole, stepper, suited
from tempo_bench.results.skills import COUNTED_IN
from tempo_env.episodes.stream import sample
from tempo_env.scoring.metrics import NotFiniteError, pooled
from tempo_env.tasks.task import Task
from tempo_models.agent import Agent

TEST_SEED = 0
PROBE_EPISODES = 200  # for the closed loop and for recovery
PROBE_STEPS = 2**17
HORIZON = 32
BLOCKS = 10  # of episodes, whose scores give the test episodes' share of an interval
CURVE_POINTS = 24
TRACE_STEPS = 256
STORED_SCORES = (*COUNTED_IN, "balanced_accuracy", "steps_used", "recovery_steps")


def closed_loop_error(agent: Agent, task: Task, episodes: int, seed: int = 0) -> np.ndarray:
    """The mean squared error 1, 2, … steps past the middle of a presentation.

    The agent sees the first half, and from there on its own predictions.
    """
    agent = suited(agent, task)
    batch = sample(
        agent.holding(task) if runs_whole(agent) else task, episodes, seed=seed, split="test"
    )
    steps = batch.draws["length"][:, 0].astype(np.int64)
    seen = (steps + 1) // 2
    horizon = max(1, min(HORIZON, int((steps - seen).min())))
    rows = np.arange(len(batch))[:, None]
    ahead = seen[:, None] + np.arange(horizon)
    if runs_whole(agent):
        generated = agent.generate(batch.readings[:, : seen.max()], horizon, seen)
    else:
        act, given = stepper(agent, task), batch.readings[:, :1]
        predictions = np.zeros((len(batch), ahead.max() + 1), np.float32)
        for t in range(1, predictions.shape[1]):
            predictions[:, t] = act(given)[:, 0]
            given = np.where(t < seen, batch.readings[:, t], predictions[:, t].clip(0, 1))[:, None]
        generated = predictions[rows, ahead]
    if not np.isfinite(generated).all():
        raise NotFiniteError("the agent's prediction must be finite, but in closed loop it was not")
    errors = (generated.astype(np.float64) - batch.targets[rows, ahead - 1]) ** 2
    return np.ma.masked_invalid(errors, copy=False).mean(axis=0).filled(np.nan)


def measure(agent: Agent, task: Task, episodes: int, *, traced: bool) -> dict[str, Any]:
    """Scores as JSON values. `traced` adds what the agent did in the first episode."""
    scores = evaluate(agent, task, episodes, TEST_SEED)
    found: dict[str, Any] = {name: getattr(scores, name) for name in STORED_SCORES}
    probes = min(episodes, PROBE_EPISODES, max(4, PROBE_STEPS // task.longest))
    passive = not task.conditions.controls
    if passive and task.conditions.presentations == 1 and not task.recorded:
        switching = evaluate(agent, task, probes, TEST_SEED, presentations=2)
        found["recovery_steps"] = switching.recovery_steps
    seen = np.unique(np.geomspace(1, len(scores.accuracy_by_step), CURVE_POINTS).round()).astype(
        int
    )
    found |= {
        "blocks": _block_scores(scores.episodes, shuffle=task.recorded),
        "steps_seen": seen.tolist(),
        "accuracy_by_step": _brief(scores.accuracy_by_step[seen - 1]),
        "closed_loop_mse": _brief(
            closed_loop_error(agent, task, probes, TEST_SEED) if passive else []
        ),
        "steers": not passive and not runs_whole(agent),
        "confusion": scores.confusion.tolist(),
    }
    return found | ({"trace": _trace(agent, task)} if traced else {})


def _block_scores(episodes: np.ndarray, *, shuffle: bool) -> dict[str, list[float]]:
    """Each score in blocks of EPISODE records, and the counts that it is a mean over.

    Blocks must be random samples for their spread to measure the test set's noise. Recordings are
    replayed in a regular order of labels, so they need a `shuffle`, which is the same for all runs.
    """
    if shuffle:
        episodes = episodes[np.random.default_rng(TEST_SEED).permutation(len(episodes))]
    blocks = np.array_split(episodes, min(BLOCKS, len(episodes)))
    means = [pooled(block) for block in blocks]
    found = {}
    for score, count in COUNTED_IN.items():
        found[score] = _brief([mean[score] for mean in means])
        found[count] = [int(block[count].sum()) for block in blocks]
    return found


def _trace(agent: Agent, task: Task) -> dict[str, list[float]]:
    batch, actions = next(played(suited(agent, task), task, 1, TEST_SEED, "test"))
    actions, categories = actions[0, :TRACE_STEPS], slice(1, 1 + task.n_categories)
    return {
        "readings": _brief(batch.readings[0, : TRACE_STEPS + 1]),
        "predictions": _brief(actions[:, 0]),
        "right": (actions[:, categories].argmax(axis=1) == batch.labels[0, :TRACE_STEPS])
        .astype(int)
        .tolist(),
    }


def _brief(values: Any) -> list[float]:
    return [float(f"{value:.5g}") for value in values]
