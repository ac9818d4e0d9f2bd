"""Lesions: weights set to zero, on a copy of the model."""

import copy
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tempo_bench.analysis.activity import Unavailable, bind, episode_count, exposed
from tempo_bench.evaluation.evaluate import evaluate
from tempo_env.registry import TaskLike
from tempo_env.scoring.metrics import NotFiniteError
from tempo_models.base.model import Model

MOST_SINGLES = 24
SCORES = ["mse", "step_accuracy", "final_accuracy"]


class Lesion(NamedTuple):
    """The weights with these names in `model.weights()`. None matches any name.

    `Lesion("recurrent", "h1", "h2")` is the weight from h2 to h1, `Lesion("input")` a whole matrix,
    and `Lesion(source="h3")` all that leave h3, which is the same as holding that unit at 0.
    """

    matrix: str | None = None
    target: str | None = None
    source: str | None = None

    def __str__(self) -> str:
        if self.matrix is None and self.target is None:
            return f"unit {self.source}"
        ends = f" {self.source or 'all'} → {self.target or 'all'}"
        return f"{self.matrix or 'all'}{ends if self.source or self.target else ''}"


def lesion(model: Model, *lesions: Lesion) -> Model:
    """A copy of the model in which these weights are 0."""
    damaged = copy.deepcopy(exposed(model))
    if getattr(model, "device", "cpu") != "cpu":
        raise Unavailable("lesions need a model on the CPU; save it and load it again")
    for cut in lesions:
        hits = 0
        for name, (values, rows, columns) in damaged.weights().items():
            if cut.matrix in (None, name):
                into = [cut.target in (None, row) for row in rows]
                chosen = np.outer(into, [cut.source in (None, column) for column in columns])
                values[chosen], hits = 0, hits + chosen.sum()
        if not hits:
            raise ValueError(f"no weight matches {cut!r}; see the names in model.weights()")
    return damaged


def usual_lesions(model: Model) -> list[Lesion]:
    """Each matrix, each hidden unit that the matrices name, and the 24 largest single weights."""
    matrices = exposed(model).weights()
    if not matrices:
        raise Unavailable(f"{model.name} has no weights")
    columns = dict.fromkeys(name for matrix in matrices.values() for name in matrix.columns)
    singles = [
        (abs(values[row, column]), Lesion(name, rows[row], sources[column]))
        for name, (values, rows, sources) in matrices.items()
        for place in np.argsort(-abs(values), axis=None)[:MOST_SINGLES]
        for row, column in [divmod(place, values.shape[1])]
    ]
    return [
        *map(Lesion, matrices),
        *(Lesion(source=name) for name in columns if re.fullmatch(r"h\d+", name)),
        *(cut for _, cut in sorted(singles, key=lambda pair: -pair[0])[:MOST_SINGLES]),
    ]


def lesion_sweep(
    model: Model,
    env: TaskLike,
    lesions: Iterable[Lesion] | None = None,
    episodes: int = 200,
    seed: int = 0,
    **conditions: Any,
) -> pd.DataFrame:
    """Score each lesion on the same test episodes, the most harmful to the category first.

    `mse_rise` and `accuracy_drop` (in step accuracy) are against the intact model, and
    `prediction_rank` and `category_rank` order them. A lesion that makes it diverge has NaN.
    """
    model, task = bind(model, env, conditions)
    episodes, rows = episode_count(task, "test", episodes), []
    intact = evaluate(model, task, episodes, seed)
    for cut in usual_lesions(model) if lesions is None else lesions:
        try:
            scores = evaluate(lesion(model, cut), task, episodes, seed)
        except NotFiniteError:
            scores = None
        rows.append([str(cut), *(getattr(scores, name, np.nan) for name in SCORES)])
    table = pd.DataFrame(rows, columns=["lesion", *SCORES])
    table["mse_rise"] = table["mse"] - intact.mse
    table["accuracy_drop"] = intact.step_accuracy - table["step_accuracy"]
    for rank, harm in (("prediction_rank", "mse_rise"), ("category_rank", "accuracy_drop")):
        table[rank] = table[harm].rank(ascending=False, method="min", na_option="top").astype(int)
    return table.sort_values(["category_rank", "prediction_rank"], ignore_index=True)
