"""Linear probes: what can be read out of the hidden state?"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import tempo_models
from tempo_bench.analysis.activity import bind, episode_count, hidden_states
from tempo_env.episodes.stream import Batch, sample
from tempo_env.registry import TaskLike
from tempo_models.base.model import Model

PENALTY = 1e-5  # on standardised features
HARMONICS = 16
VARIABLES = ("label", "phase", "speed", "distance", "posterior")


def linear_probe(
    features: ArrayLike, targets: ArrayLike, new_features: ArrayLike, new_targets: ArrayLike
) -> float:
    """Fit a ridge regression to the first pair, and score it on the second.

    The score is accuracy for integer targets. Otherwise it is R², or NaN if they do not vary.
    """
    x, new_x = (np.asarray(f, np.float64).reshape(len(f), -1) for f in (features, new_features))  # type: ignore[arg-type]
    y, new_y = np.asarray(targets), np.asarray(new_targets)
    classes = y.dtype.kind in "iub"
    wanted = np.eye(int(y.max()) + 1)[y.astype(int)] if classes else y.reshape(len(y), -1) * 1.0
    mean, spread = x.mean(axis=0), np.maximum(x.std(axis=0), 1e-6)
    x, new_x, centre = (x - mean) / spread, (new_x - mean) / spread, wanted.mean(axis=0)
    gram = x.T @ x + PENALTY * len(x) * np.eye(x.shape[1])
    guesses = new_x @ np.linalg.solve(gram, x.T @ (wanted - centre)) + centre
    if classes:
        return float(np.mean(guesses.argmax(axis=1) == new_y))
    new_y = new_y.reshape(guesses.shape).astype(np.float64)
    variance = new_y.var(axis=0).sum()
    return (
        float(1 - ((guesses - new_y) ** 2).mean(axis=0).sum() / variance)
        if variance > 1e-12
        else np.nan
    )


def _truths(batch: Batch) -> dict[str, np.ndarray]:
    """What held at each step. The phase is the nominal one, without translation noise."""
    lengths = batch.draws["length"].ravel()
    draws = np.repeat(batch.draws.ravel(), lengths)
    seen = np.arange(len(draws)) - np.repeat(lengths.cumsum() - lengths, lengths)
    return {
        "label": draws["label"],
        "phase": draws["phase"] + seen / draws["steps"],
        "speed": -np.log(draws["steps"]),
        "distance": draws["distance"],
    }


def probe(
    model: Model,
    env: TaskLike,
    episodes: int = 200,
    seed: int = 0,
    variables: tuple[str, ...] = VARIABLES,
    **conditions: Any,
) -> pd.DataFrame:
    """Fit a probe for each variable on training episodes, and score it on test episodes.

    `from_reading` is the same probe on the current reading alone. A shape that repeats within a lap
    hides the lap's phase, so the phase is probed in the cycle that the training episodes give best.
    The speed is on a log scale. Recordings have no ideal observer, and so no posterior.
    """
    model, task = bind(model, env, conditions)
    states, readings, truths = [], [], []
    for split in ("train", "test"):
        batch = sample(task, episode_count(task, split, episodes), seed=seed, split=split)
        inside, seen = batch.labels >= 0, batch.readings[:, :-1]
        states.append(hidden_states(model, seen, batch.lengths)[inside])
        readings.append(seen[inside])
        truths.append(_truths(batch))
        if "posterior" in variables and task.is_simulated:
            actions = tempo_models.make("ideal").fit(task).run(seen, batch.lengths)
            truths[-1]["posterior"] = actions[inside][:, 1:]

    def circle(turns: np.ndarray) -> np.ndarray:
        return np.column_stack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)])

    rows = []
    for name in (name for name in variables if name in truths[0] or name not in VARIABLES):
        fitted, scored = (truth[name] for truth in truths)
        if name == "phase":
            thin = slice(None, None, 1 + len(fitted) // 4000)
            pairs = [(states[0][thin], circle(k * fitted[thin])) for k in range(1, 1 + HARMONICS)]
            cycles = 1 + int(np.argmax(np.nan_to_num([linear_probe(*p, *p) for p in pairs])))
            name = f"phase ({cycles} per lap)"
            fitted, scored = circle(cycles * fitted), circle(cycles * scored)
        scores = [linear_probe(old, fitted, new, scored) for old, new in (states, readings)]
        rows.append([name, "accuracy" if name == "label" else "R²", *scores])
    return pd.DataFrame(rows, columns=["variable", "measure", "from_state", "from_reading"])
