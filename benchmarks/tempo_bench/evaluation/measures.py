"""All that a benchmark run records about an agent on one task and condition."""

from typing import Any

import numpy as np

from tempo_bench.evaluation.adapter import Adapter
from tempo_bench.evaluation.evaluate import evaluate
from tempo_bench.evaluation.playing import BoundAgent
from tempo_env.episodes.stream import sample
from tempo_env.scoring.metrics import NotFiniteError, pooled
from tempo_env.tasks.base import BaseTask

TEST_SEED = 0
PROBE_EPISODES = 200  # for the closed loop and for recovery
PROBE_STEPS = 2**17
HORIZON = 32
BLOCKS = 10  # of episodes, whose scores give the test episodes' share of an interval
CURVE_POINTS = 24
TRACE_STEPS = 256
# For each score that is kept by block, the count that it is a mean over.
COUNTED_IN = {
    "mse": "targets",
    "copy_mse": "targets",
    "step_accuracy": "steps",
    "copy_accuracy": "steps",
    "final_accuracy": "finals",
}
STORED_SCORES = (*COUNTED_IN, "balanced_accuracy", "steps_used", "recovery_steps")


def closed_loop_error(bound: BoundAgent, episodes: int, seed: int = 0) -> np.ndarray:
    """The mean squared error 1, 2, … steps past the middle of a presentation.

    The agent sees the first half, and from there on its own predictions.
    """
    batch = sample(bound.task, episodes, seed=seed, split="test")
    steps = batch.draws["length"][:, 0].astype(np.int64)
    seen = (steps + 1) // 2
    horizon = max(1, min(HORIZON, int((steps - seen).min())))
    generated = bound.generate(batch, seen, horizon)
    if not np.isfinite(generated).all():
        raise NotFiniteError("the agent's prediction must be finite, but in closed loop it was not")
    rows, moments = np.arange(len(batch))[:, None], seen[:, None] - 1 + np.arange(horizon)
    errors = ((generated.astype(np.float64) - batch.channel_targets[rows, moments]) ** 2).mean(2)
    return np.ma.masked_invalid(errors, copy=False).mean(axis=0).filled(np.nan)


def measure(agent: Adapter, task: BaseTask, episodes: int, *, traced: bool) -> dict[str, Any]:
    """Scores as JSON values. `traced` adds what the agent did in the first episode."""
    scores, bound = evaluate(agent, task, episodes, TEST_SEED), agent.bind(task)
    found: dict[str, Any] = {name: getattr(scores, name) for name in STORED_SCORES}
    probes = min(episodes, PROBE_EPISODES, max(4, PROBE_STEPS // task.longest))
    passive = not task.conditions.controls
    if passive and task.conditions.presentations == 1 and task.is_simulated:
        switching = evaluate(agent, task, probes, TEST_SEED, presentations=2)
        found["recovery_steps"] = switching.recovery_steps
    seen = np.unique(np.geomspace(1, len(scores.accuracy_by_step), CURVE_POINTS).round()).astype(
        int
    )
    found |= {
        "blocks": _block_scores(scores.episodes, shuffle=not task.is_simulated),
        "steps_seen": seen.tolist(),
        "accuracy_by_step": _brief(scores.accuracy_by_step[seen - 1]),
        "closed_loop_mse": _brief(closed_loop_error(bound, probes, TEST_SEED) if passive else []),
        "steers": bound.steers,
        "confusion": scores.confusion.tolist(),
    }
    return found | ({"trace": _trace(bound)} if traced else {})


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


def _trace(bound: BoundAgent) -> dict[str, list[float]]:
    """The first test episode, as the sensor that is nearest to straight saw it."""
    batch, actions = next(bound.play(1, TEST_SEED, "test"))
    actions, layout = actions[0, :TRACE_STEPS], bound.task.layout
    channel = np.abs(bound.task.conditions.angles).argmin()
    is_right = actions[:, layout.scores].argmax(axis=1) == batch.labels[0, :TRACE_STEPS]
    return {
        "readings": _brief(batch.signal[0, : TRACE_STEPS + 1, channel]),
        "predictions": _brief(actions[:, layout.predictions][:, channel]),
        "right": is_right.astype(int).tolist(),
    }


def _brief(values: Any) -> list[float]:
    return [float(f"{value:.5g}") for value in values]
