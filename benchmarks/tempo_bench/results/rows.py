"""A row of results: one run under one test condition, and the scores that follow from it."""

import json
import math
from typing import Any, NamedTuple

import pandas as pd

from tempo_bench.results.format1 import to_format_2
from tempo_bench.results.skills import SKILLS, is_defined, skill_of

Row = dict[str, Any]

FORMAT = 2
CELL = ["env", "trained_on", "condition"]
SCORES = ["mse", "step_accuracy", "final_accuracy", "balanced_accuracy", *SKILLS]
COLUMNS = [
    "env", "condition", "model", "seed", *SCORES, "closed_loop_mse_8", "recovery_steps",
    "steps_used", "copy_mse", "copy_accuracy", "yardstick_mse", "yardstick_step_accuracy",
    "validation_accuracy", "rmse_in_units", "parameters", "train_seconds", "train_cpu_seconds",
    "trained_on", "presentations", "episodes", "status", "error", "settings", "model_file",
]  # fmt: skip


class _Yardstick(NamedTuple):
    row: Row
    skills: list[str]  # those that it defines


def upgraded(row: Row, version: int) -> Row:
    """A row that was stored in results format `version`, as today's format has it."""
    return to_format_2(row) if version < 2 else row


def frame(rows: list[Row]) -> pd.DataFrame:
    """The rows with their skills, in the order of the suite."""
    yardsticks = {
        _against(row): _Yardstick(row, [name for name in SKILLS if is_defined(SKILLS[name], row)])
        for row in rows
        if row["yardstick"] and row["status"] == "ok"
    }
    table = pd.DataFrame([row | _derived(row, yardsticks.get(_against(row))) for row in rows])
    details = (
        "blocks", "confusion", "history", "trace", "published", "facts", "asked_for",
        "relative_mse", "yardstick_row",
    )  # fmt: skip
    extra = [name for name in (*COLUMNS, *details) if name not in table]
    return table.reindex(columns=[*table.columns, *extra]).astype(
        {"asked_for": bool, "parameters": "Int64"}
    )


def _against(row: Row) -> tuple[str, str]:
    """The ideal observer depends on the exam alone; a nearest neighbour on its training too."""
    return row["exam"], row["trained_on"] if "facts" in row else ""


def _derived(row: Row, yardstick: _Yardstick | None) -> Row:
    derived: Row = {"settings": json.dumps(row["settings"])}
    if row["status"] != "ok":
        return derived
    derived["closed_loop_mse_8"] = [*row["closed_loop_mse"], *[math.nan] * 8][7]
    derived["rmse_in_units"] = math.sqrt(row["mse"]) * row.get("units_per_reading", math.nan)
    derived["relative_mse"] = row["mse"] / (row["copy_mse"] or math.nan)
    if yardstick is None or row.get("steers"):  # then it did not see the yardstick's readings
        return derived
    derived["yardstick_row"] = yardstick.row
    derived |= {f"yardstick_{name}": yardstick.row[name] for name in ("mse", "step_accuracy")}
    derived |= {name: skill_of(SKILLS[name], row, yardstick.row) for name in yardstick.skills}
    return derived
