"""Linear probes: what can be read out of the hidden state?"""

import logging
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import tempo_models
from tempo_bench.analysis.access import hidden_states
from tempo_bench.analysis.episodes import batches, bind_agent, scored_split
from tempo_env.episodes.batch import Batch
from tempo_env.registry import TaskLike
from tempo_env.util.checks import check_choice
from tempo_models.base.model import Model

log = logging.getLogger(__name__)

PENALTY = 1e-5  # of the ridge, on standardised features
MOST_CYCLES = 16  # in a lap, when the phase is probed
STEPS_FOR_CYCLES = 4000  # at most, on which the number of cycles is chosen
VARIABLES = ("label", "phase", "speed", "distance", "posterior")


def linear_probe(
    features: ArrayLike, targets: ArrayLike, new_features: ArrayLike, new_targets: ArrayLike
) -> float:
    """Fit a ridge regression on some samples, and score it on others.

    Args:
        features, targets: (n, …) each, to fit on. Integer targets are classes, counted from 0.
        new_features, new_targets: (m, …) each, to score on.

    Returns:
        The accuracy for classes. Otherwise R², or NaN if the new targets do not vary.

    Raises:
        ValueError: If the shapes do not agree.
    """
    x, new_x, y, new_y = _rows(features), _rows(new_features), _rows(targets), _rows(new_targets)
    if len(x) != len(y) or len(new_x) != len(new_y):
        raise ValueError("features and targets must have a row for each sample")
    are_classes = np.asarray(targets).dtype.kind in "iub"
    if are_classes:
        y = np.eye(int(y.max()) + 1)[y[:, 0].astype(int)]

    mean, spread = x.mean(axis=0), np.maximum(x.std(axis=0), 1e-6)
    x, new_x, intercept = (x - mean) / spread, (new_x - mean) / spread, y.mean(axis=0)
    gram = x.T @ x + PENALTY * len(x) * np.eye(x.shape[1])
    guesses = new_x @ np.linalg.solve(gram, x.T @ (y - intercept)) + intercept

    if are_classes:
        return float(np.mean(guesses.argmax(axis=1) == new_y[:, 0]))
    error, variance = ((guesses - new_y) ** 2).mean(axis=0).sum(), new_y.var(axis=0).sum()
    return float(1 - error / variance) if variance > 1e-12 else np.nan


def _rows(values: ArrayLike) -> np.ndarray:
    array = np.asarray(values, np.float64)
    return array.reshape(len(array), -1)


def probe(
    model: Model,
    env: TaskLike,
    episodes: int = 200,
    seed: int = 0,
    variables: tuple[str, ...] = VARIABLES,
    **conditions: Any,
) -> pd.DataFrame:
    """Fit a probe for each variable on training episodes, and score it on test episodes.

    A shape that repeats within a lap hides the lap's phase, so the phase is probed in the cycle
    that the training episodes give best. The speed is on a log scale.

    Args:
        model: A fitted model with hidden states.
        env: An env id, an env or a `Task`. If it was made for a split, that split is scored.
        episodes: How many to fit on, and how many to score on.
        seed: Which episodes.
        variables: Any of "label", "phase", "speed", "distance" and "posterior", which is the ideal
            observer's.
        **conditions: As in `gym.make`.

    Returns:
        A row for each `variable`, with its `measure`, the score `from_state`, and the score of the
        same probe `from_reading`, which sees only the current readings. A task without an ideal
        observer has no row for the posterior, and `attrs["missing"]["posterior"]` says why.

    Raises:
        ValueError: If the model does not suit the task, or an argument is not allowed.
        Unavailable: If the model has no hidden states.
    """
    model, task = bind_agent(model, env, conditions)
    names = [check_choice("each of variables", name, VARIABLES) for name in variables]
    observer, missing = None, {}
    if "posterior" in names:
        try:
            observer = tempo_models.make("ideal").fit(task)
        except ValueError as refusal:
            missing["posterior"] = str(refusal)
            if task.is_simulated:  # nobody expects a posterior for recordings
                log.warning(f"The posterior is not probed: {refusal}")
    fitted = _observe(model, observer, batches(task, "train", episodes, seed))
    scored = _observe(model, observer, batches(task, scored_split(env), episodes, seed))

    rows = []
    for name in names:
        if name in missing:
            continue
        title, targets, new_targets = name, fitted[name], scored[name]
        if name == "phase":
            cycles = _clearest_cycles(fitted["state"], targets)
            title = f"phase ({cycles} per lap)"
            targets, new_targets = _on_circle(cycles * targets), _on_circle(cycles * new_targets)
        scores = [
            linear_probe(fitted[features], targets, scored[features], new_targets)
            for features in ("state", "reading")
        ]
        rows.append([title, "accuracy" if name == "label" else "R²", *scores])
    table = pd.DataFrame(rows, columns=["variable", "measure", "from_state", "from_reading"])
    table.attrs["missing"] = missing
    return table


def _observe(
    model: Model, observer: Model | None, episodes: Iterable[Batch]
) -> dict[str, np.ndarray]:
    """The "state", the "reading" and each variable, with a row for each step."""
    parts = defaultdict(list)
    for batch in episodes:
        found = _drawn_variables(batch)
        found["state"] = hidden_states(model, batch.inputs, batch.lengths)[batch.inside]
        found["reading"] = batch.inputs[batch.inside]
        if observer is not None:
            actions = observer.run(batch.inputs, batch.lengths)
            found["posterior"] = actions[batch.inside][:, observer.layout.scores]
        for name, values in found.items():
            parts[name].append(values)
    return {name: np.concatenate(values) for name, values in parts.items()}


def _drawn_variables(batch: Batch) -> dict[str, np.ndarray]:
    """What held at each step. The phase is the nominal one, without translation noise."""
    lengths = batch.draws["length"].ravel()
    draws = np.repeat(batch.draws.ravel(), lengths)
    steps_into_lap = np.arange(len(draws)) - np.repeat(lengths.cumsum() - lengths, lengths)
    return {
        "label": draws["label"],
        "phase": draws["phase"] + steps_into_lap / draws["steps"],
        "speed": -np.log(draws["steps"]),
        "distance": draws["distance"],
    }


def _on_circle(turns: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)])


def _clearest_cycles(states: np.ndarray, phases: np.ndarray) -> int:
    """The number of cycles in a lap whose phase these states give best."""
    stride = 1 + len(phases) // STEPS_FOR_CYCLES
    states, phases = states[::stride], phases[::stride]
    circles = (_on_circle(cycles * phases) for cycles in range(1, 1 + MOST_CYCLES))
    fits = [linear_probe(states, circle, states, circle) for circle in circles]
    return 1 + int(np.argmax(np.nan_to_num(fits)))
