"""Linear probes: what can be read out of the hidden state?"""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import tempo_models
from tempo_bench.analysis.access import as_model, hidden_states
from tempo_bench.analysis.episodes import batches, scored_split
from tempo_env.episodes.batch import Batch
from tempo_env.registry import TaskLike, get_task
from tempo_env.tasks.base import BaseTask
from tempo_env.util.checks import check_choice
from tempo_models.base.binding import bind
from tempo_models.base.model import Model

log = logging.getLogger(__name__)

PENALTY = 1e-5  # of the ridge, on standardised features
MOST_CYCLES = 16  # in a lap, when the phase is probed
EPISODES_FOR_CYCLES = 100  # on which the number of cycles is chosen
VARIABLES = ("label", "phase", "speed", "distance", "posterior")

Steps = dict[str, np.ndarray]  # by name, an array with a row for each step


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

    The episodes and the targets depend on the task alone, so models' scores can be compared. A
    shape that repeats within a lap hides the lap's phase, so the phase is probed in the strongest
    cycle of the task's readings. The speed is on a log scale.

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
    task = get_task(env, **conditions)
    model = bind(as_model(model), task).model
    return Probes(task, scored_split(env), episodes, seed, variables).scores(model, task)


class Probes:
    """The targets of a task's probes. They are made without a model, so every model gets the same.

    Args:
        task: Where the episodes come from.
        split: The split that is scored.
        episodes, seed, variables: As in `probe`.

    Attributes:
        missing: By variable, the reason why it cannot be probed.
    """

    def __init__(
        self,
        task: BaseTask,
        split: str,
        episodes: int,
        seed: int,
        variables: tuple[str, ...] = VARIABLES,
    ) -> None:
        self._task, self._split, self._episodes, self._seed = task, split, episodes, seed
        self._variables = [check_choice("each of variables", one, VARIABLES) for one in variables]
        self._cycles = _strongest_cycles(task.for_seed(0))
        self._observer, self.missing = None, {}
        self._targets: dict[int, list[Steps]] = {}  # by fold
        if "posterior" in variables:
            try:
                self._observer = tempo_models.make("ideal").fit(task)
            except ValueError as refusal:
                self.missing["posterior"] = str(refusal)
                if task.is_simulated:  # nobody expects a posterior for recordings
                    log.warning(f"The posterior is not probed: {refusal}")

    def scores(self, model: Model, task: BaseTask) -> pd.DataFrame:
        """The table of `probe`, for a model that sees these episodes through `task`'s sensors."""
        # A training seed chooses which recordings are held out. That must not choose the probe's
        # episodes, unless those very recordings are scored.
        fold = model.record.seed if self._split == "validation" else 0
        shown = task.as_trained(model.record.task.data, fold)
        features, new_features = self._observe(shown, partial(_features, model))
        if fold not in self._targets:
            self._targets[fold] = self._observe(self._task.for_seed(fold), self._targets_in)
        targets, new_targets = self._targets[fold]

        rows = []
        for name in self._variables:
            if name in self.missing:
                continue
            title = f"phase ({self._cycles} per lap)" if name == "phase" else name
            scores = [
                linear_probe(features[kind], targets[name], new_features[kind], new_targets[name])
                for kind in ("state", "reading")
            ]
            rows.append([title, "accuracy" if name == "label" else "R²", *scores])
        table = pd.DataFrame(rows, columns=["variable", "measure", "from_state", "from_reading"])
        table.attrs["missing"] = self.missing
        return table

    def _observe(self, task: BaseTask, look: Callable[[Batch], Steps]) -> list[Steps]:
        """What `look` finds in the episodes to fit on, and in those to score on."""
        return [
            _joined(map(look, batches(task, split, self._episodes, self._seed)))
            for split in ("train", self._split)
        ]

    def _targets_in(self, batch: Batch) -> Steps:
        targets = _drawn_variables(batch)
        angles = 2 * np.pi * self._cycles * targets["phase"]
        targets["phase"] = np.column_stack([np.cos(angles), np.sin(angles)])
        if self._observer is not None:
            actions = self._observer.run(batch.inputs, batch.lengths)
            targets["posterior"] = actions[batch.inside][:, self._observer.layout.scores]
        return targets


def _features(model: Model, batch: Batch) -> Steps:
    hidden = hidden_states(model, batch.inputs, batch.lengths)
    return {"state": hidden[batch.inside], "reading": batch.inputs[batch.inside]}


def _joined(batches_of_steps: Iterable[Steps]) -> Steps:
    parts = list(batches_of_steps)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _drawn_variables(batch: Batch) -> Steps:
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


def _strongest_cycles(task: BaseTask) -> int:
    """The harmonic of a lap, in cycles, that explains most of the readings within each label."""
    steps = _joined(
        _drawn_variables(batch) | {"reading": batch.inputs[batch.inside]}
        for batch in batches(task, "train", EPISODES_FOR_CYCLES, seed=0)
    )
    # Above half the steps of a lap, a harmonic may be only the alias of a lower one.
    cycles = np.arange(1, 1 + np.clip(max(task.laps) // 2, 1, MOST_CYCLES))
    power = np.zeros(len(cycles))
    for label in np.unique(steps["label"]):
        readings, phases = (steps[name][steps["label"] == label] for name in ("reading", "phase"))
        waves = np.exp(2j * np.pi * np.outer(cycles, phases))
        amplitudes = waves @ (readings - readings.mean(axis=0))
        power += (abs(amplitudes) ** 2).sum(axis=1) / len(readings)
    return int(cycles[power.argmax()])
