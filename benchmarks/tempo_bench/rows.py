"""A row of results: one run under one test condition, and the scores that follow from it."""

import json
import math
from typing import Any

import pandas as pd

from tempo_bench.statistics import skill

Row = dict[str, Any]

FORMAT = 1
CELL = ["env", "trained_on", "condition"]
SCORES = ["mse", "step_accuracy", "final_accuracy", "prediction_skill", "category_skill"]
COLUMNS = [
    "env", "condition", "model", "seed", *SCORES, "closed_loop_mse_8", "recovery_steps",
    "steps_used", "copy_mse", "copy_accuracy", "yardstick_mse", "yardstick_step_accuracy",
    "validation_accuracy", "rmse_in_units", "parameters", "train_seconds", "train_cpu_seconds",
    "trained_on", "presentations", "episodes", "status", "error", "settings", "model_file",
]  # fmt: skip


def upgraded(row: Row, version: int) -> Row:
    """A row that was stored in results format `version`, as today's format has it."""
    return row


def frame(rows: list[Row]) -> pd.DataFrame:
    """The rows with their skills, in the order of the suite."""
    ideals = {_against(row): row for row in rows if row["yardstick"] and row["status"] == "ok"}
    table = pd.DataFrame([row | _derived(row, ideals.get(_against(row))) for row in rows])
    details = ("blocks", "confusion", "history", "trace", "published", "facts", "asked_for")
    extra = [name for name in (*COLUMNS, *details) if name not in table]
    return table.reindex(columns=[*table.columns, *extra]).astype(
        {"asked_for": bool, "parameters": "Int64"}
    )


def _against(row: Row) -> tuple[str, str]:
    """The ideal observer depends on the exam alone; a nearest neighbour on its training too."""
    return row["exam"], row["trained_on"] if "facts" in row else ""


def _derived(row: Row, ideal: Row | None) -> Row:
    derived: Row = {"settings": json.dumps(row["settings"])}
    if row["status"] != "ok":
        return derived
    derived["closed_loop_mse_8"] = [*row["closed_loop_mse"], *[math.nan] * 8][7]
    derived["rmse_in_units"] = math.sqrt(row["mse"]) * row.get("units_per_reading", math.nan)
    if ideal is not None and not row.get("steers"):  # or it did not see the yardstick's readings
        derived |= {f"yardstick_{name}": ideal[name] for name in ("mse", "step_accuracy")}
        derived["prediction_skill"] = skill(row, ideal, "mse", "copy_mse")
        derived["category_skill"] = skill(row, ideal, "step_accuracy", "copy_accuracy")
    return derived
