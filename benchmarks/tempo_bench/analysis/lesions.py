"""Lesions: weights set to zero, on a copy of the model."""

import copy
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tempo_bench.analysis.access import Unavailable, as_fitted_model
from tempo_bench.analysis.episodes import bind_agent, episode_count, scored_split
from tempo_bench.evaluation.evaluate import evaluate
from tempo_env.registry import TaskLike
from tempo_env.scoring.metrics import NotFiniteError
from tempo_models.base.abilities import Matrix
from tempo_models.base.model import Model

MOST_SINGLE_WEIGHTS = 24
SCORES = ["mse", "step_accuracy", "final_accuracy"]
UNIT = re.compile(r"h\d+")
ONE_OF_SEVERAL_SENSORS = re.compile(r"reading \d+")


class Lesion(NamedTuple):
    """The weights with these names in `model.weights()`. None matches any name.

    `Lesion("recurrent", "h1", "h2")` is the weight from h2 to h1, `Lesion("input")` a whole matrix,
    and `Lesion(source="h3")` all that leave h3, which is the same as holding that unit at 0.
    `Lesion(source="reading 2")` cuts the second of several sensors off from the hidden units.

    Attributes:
        matrix: The name of a matrix.
        target: The name of a row.
        source: The name of a column.
    """

    matrix: str | None = None
    target: str | None = None
    source: str | None = None

    def __str__(self) -> str:
        if self.matrix is None and self.target is None:
            is_sensor = ONE_OF_SEVERAL_SENSORS.fullmatch(str(self.source))
            return str(self.source) if is_sensor else f"unit {self.source}"
        ends = f" {self.source or 'all'} → {self.target or 'all'}"
        return f"{self.matrix or 'all'}{ends if self.source or self.target else ''}"


def lesion(model: Model, *lesions: Lesion) -> Model:
    """Set weights to 0 in a copy of a model.

    Args:
        model: A fitted model with weights. It is left as it is.
        *lesions: The weights.

    Returns:
        The damaged copy.

    Raises:
        ValueError: If the model is not fitted, or a lesion matches no weight.
        Unavailable: If `weights()` gives copies, as it does on a GPU.
    """
    damaged = copy.deepcopy(as_fitted_model(model))
    matrices = damaged.weights()
    removed: list[tuple[str, np.ndarray]] = []
    for cut in lesions:
        masks = {
            name: _matching(cut, matrix)
            for name, matrix in matrices.items()
            if cut.matrix in (None, name)
        }
        if not any(mask.any() for mask in masks.values()):
            raise ValueError(f"no weight matches {cut!r}; see the names in model.weights()")
        removed += masks.items()
    for name, mask in removed:
        matrices[name].values[mask] = 0

    afterwards = damaged.weights()
    for name, mask in removed:
        if afterwards[name].values[mask].any():
            raise Unavailable(
                f"{name} cannot be changed in place; lesions need dense weights of a type that "
                "NumPy has, on the CPU, where a model is after it is saved and loaded again"
            )
    return damaged


def _matching(cut: Lesion, matrix: Matrix) -> np.ndarray:
    """Which of a matrix's weights have the lesion's target and source."""
    rows = [cut.target in (None, name) for name in matrix.rows]
    columns = [cut.source in (None, name) for name in matrix.columns]
    return np.outer(rows, columns)


def _usual_lesions(model: Model) -> list[Lesion]:
    """Each matrix, each unit and sensor that the matrices name, and the largest single weights."""
    matrices = model.weights()
    if not matrices:
        raise Unavailable(f"{model.name} has no weights")
    sources = dict.fromkeys(name for matrix in matrices.values() for name in matrix.columns)
    sizes_and_weights = []
    for name, (values, rows, columns) in matrices.items():
        for place in np.argsort(-abs(values), axis=None)[:MOST_SINGLE_WEIGHTS]:
            row, column = divmod(place, values.shape[1])
            weight = Lesion(name, rows[row], columns[column])
            sizes_and_weights.append((abs(values[row, column]), weight))
    largest = sorted(sizes_and_weights, key=lambda pair: -pair[0])[:MOST_SINGLE_WEIGHTS]
    return [
        *map(Lesion, matrices),
        *(Lesion(source=name) for name in sources if ONE_OF_SEVERAL_SENSORS.fullmatch(name)),
        *(Lesion(source=name) for name in sources if UNIT.fullmatch(name)),
        *(weight for _, weight in largest),
    ]


def lesion_sweep(
    model: Model,
    env: TaskLike,
    lesions: Iterable[Lesion] | None = None,
    episodes: int = 200,
    seed: int = 0,
    **conditions: Any,
) -> pd.DataFrame:
    """Score each lesion on the same test episodes.

    Args:
        model: A fitted model with weights.
        env: An env id, an env or a `Task`. If it was made for a split, that split is used.
        lesions: By default each matrix, each hidden unit and each of several sensors that the
            matrices name, and the 24 largest single weights.
        episodes: How many. No recording is taken twice.
        seed: Which episodes.
        **conditions: As in `gym.make`.

    Returns:
        A row for each `lesion`, the most harmful to the category first, with its `mse`,
        `step_accuracy` and `final_accuracy`. `mse_rise` and `accuracy_drop` (in step accuracy) are
        against the intact model, and `prediction_rank` and `category_rank` order them. A lesion
        that makes the model diverge has NaN scores.

    Raises:
        ValueError: If the model does not suit the task, or a lesion matches no weight.
        Unavailable: If the model has no weights, or they cannot be changed.
    """
    model, task = bind_agent(model, env, conditions)
    split = scored_split(env)
    episodes = episode_count(task, split, episodes)
    intact = evaluate(model, task, episodes, seed, split=split)
    rows = []
    for cut in _usual_lesions(model) if lesions is None else lesions:
        try:
            scores = evaluate(lesion(model, cut), task, episodes, seed, split=split)
        except NotFiniteError:
            rows.append([str(cut), *[np.nan] * len(SCORES)])
        else:
            rows.append([str(cut), *(getattr(scores, name) for name in SCORES)])
    table = pd.DataFrame(rows, columns=["lesion", *SCORES])
    table["mse_rise"] = table["mse"] - intact.mse
    table["accuracy_drop"] = intact.step_accuracy - table["step_accuracy"]
    for rank, harm in (("prediction_rank", "mse_rise"), ("category_rank", "accuracy_drop")):
        table[rank] = table[harm].rank(ascending=False, method="min", na_option="top").astype(int)
    return table.sort_values(["category_rank", "prediction_rank"], ignore_index=True)
