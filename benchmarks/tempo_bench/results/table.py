"""Rows as a pandas table, with the scores that follow from a row and its yardstick."""

import json
import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from tempo_bench.results.rows import Measures, Row, Training
from tempo_bench.results.skills import SKILLS, ScoredRun, Yardstick

CELL = ["env", "trained_on", "condition"]
SCORES = ["mse", "step_accuracy", "final_accuracy", "balanced_accuracy", *SKILLS]
CSV_COLUMNS = [
    "env", "condition", "model", "seed", *SCORES, "closed_loop_mse_8", "recovery_steps",
    "steps_used", "copy_mse", "copy_accuracy", "yardstick_mse", "yardstick_step_accuracy",
    "validation_accuracy", "rmse_in_units", "parameters", "train_seconds", "train_cpu_seconds",
    "trained_on", "presentations", "episodes", "status", "error", "settings", "model_file",
]  # fmt: skip
_FIELDS = [*Row.model_fields, *Training.model_fields, *Measures.model_fields]
_COLUMNS = list(dict.fromkeys([*CSV_COLUMNS, *_FIELDS, "relative_mse", "scored"]))
_TYPES = {
    "asked_for": bool,
    "parameters": "Int64",
    "recovery_steps": float,
    "validation_accuracy": float,
}


def frame(rows: Sequence[Row]) -> pd.DataFrame:
    """A line for each row, in the same order.

    There is a column for each field of a row, of its training and of its measures, and for each of
    `CSV_COLUMNS`. The column `scored` holds the `ScoredRun` of each row that did not fail.
    """
    yardsticks = {
        row.yardstick_key: Yardstick.of(row.measures)
        for row in rows
        if row.yardstick and row.measures
    }
    lines = [_line(row, yardsticks.get(row.yardstick_key)) for row in rows]
    return pd.DataFrame(lines).reindex(columns=_COLUMNS).astype(_TYPES)


def _line(row: Row, yardstick: Yardstick | None) -> dict[str, Any]:
    line = vars(row) | {"status": row.status, "settings": json.dumps(row.settings)}
    measures = row.measures
    if measures is None:
        return line
    if measures.steers:  # it did not see the readings that the yardstick saw
        yardstick = None
    run = ScoredRun(row.seed, row.episodes, measures, yardstick)
    line |= vars(row.training) | vars(measures) | {"scored": run}
    line |= {name: run.score(name) for name in (*SKILLS, "relative_mse")}
    if len(measures.closed_loop_mse) >= 8:
        line["closed_loop_mse_8"] = measures.closed_loop_mse[7]
    if row.units_per_reading is not None:
        line["rmse_in_units"] = math.sqrt(measures.mse) * row.units_per_reading
    if yardstick:
        line["yardstick_mse"] = yardstick.measures.mse
        line["yardstick_step_accuracy"] = yardstick.measures.step_accuracy
    return line
