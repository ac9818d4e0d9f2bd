"""Runs summarised over seeds: scores by cell, the leaderboard and paired comparisons."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import pandas as pd

from tempo_bench.report.estimates import estimate, with_interval
from tempo_bench.results.rows import Row
from tempo_bench.results.skills import ScoredRun
from tempo_bench.results.statistics import Interval, difference, interquartile_mean, interval
from tempo_bench.results.table import CELL, SCORES, frame

EXTRAS = [
    "validation_accuracy", "rmse_in_units", "closed_loop_mse_8", "recovery_steps", "steps_used",
    "parameters", "train_seconds", "copy_mse",
]  # fmt: skip
RANKED = ["category_skill", "prediction_skill", "final_accuracy"]
COMPARED = {"mse": -1, "step_accuracy": 1, "final_accuracy": 1}  # the sign of being better


def runs_of(rows: list[Row]) -> pd.DataFrame:
    """The rows as a table, with each cell's yardstick last and published runs marked."""
    table = frame(rows)
    table["model"] = table["model"].mask(table["published"], table["model"] + " *")
    place = table.groupby(CELL, sort=False).ngroup()
    return table.assign(place=place).sort_values(["place", "yardstick"], kind="stable")


def title_of(cell: Any) -> str:
    """A cell's env and conditions as one name, without what is the default."""
    env, trained_on, condition = cell
    trained = "" if trained_on in (condition, "default") else f" (trained on {trained_on})"
    return env if trained_on == condition == "default" else f"{env}, {condition}{trained}"


def succeeded(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs that did not fail."""
    return runs[runs["status"] == "ok"]


def _columns(name: str, found: Interval) -> dict[str, float]:
    return {name: found.value, f"{name}_low": found.low, f"{name}_high": found.high}


def _scored(runs: pd.DataFrame) -> list[ScoredRun]:
    return list(runs["scored"].dropna())


def by_cell(runs: pd.DataFrame, *, intervals: bool = True) -> pd.DataFrame:
    """A row for each model in each cell: interquartile means over seeds, with intervals."""
    rows = []
    for key, group in runs.groupby([*CELL, "model"], sort=False):
        good = succeeded(group)
        row = dict(zip([*CELL, "model"], key, strict=True))
        row |= group.iloc[0][["axis", "level", "yardstick", "presentations", "episodes"]].to_dict()
        row |= {"seeds": len(good), "failed": len(group) - len(good)}
        row["answers"] = "answer" in group["controls"].iloc[0]  # so episodes may end early
        scored = _scored(good)
        for name in [*SCORES, "relative_mse"]:
            if intervals:
                row |= _columns(name, with_interval([scored], name))
            else:
                row[name] = float(interquartile_mean(good[name].to_numpy(float)))
        rows.append(row | good[EXTRAS].astype(float).mean().to_dict())
    return pd.DataFrame(rows)


def leaderboard(runs: pd.DataFrame) -> pd.DataFrame:
    """Each model over all cells and seeds. One that lacks a cell is listed without scores."""
    contested = ~runs.groupby(CELL)["yardstick"].transform("all")
    runs = runs[contested] if contested.any() else runs
    rows, total = [], runs.groupby(CELL).ngroups
    for model, group in runs.groupby("model", sort=False):
        cells = [_scored(cell) for _, cell in succeeded(group).groupby(CELL)]
        row = {"model": model, "cells": f"{len(cells)} of {total}"}
        row["failed"] = int((group["status"] != "ok").sum())
        for name in [*RANKED, "balanced_accuracy"]:
            row |= _columns(name, with_interval(cells if len(cells) == total else [], name))
        rows.append(row)
    board = pd.DataFrame(rows)
    skills, final = board[RANKED[:2]].mean(axis=1), board["final_accuracy"]
    board["rank"] = skills if skills[final.notna()].notna().all() else final
    return board.sort_values("rank", ascending=False, kind="stable").drop(columns="rank")


def comparisons(runs: pd.DataFrame) -> pd.DataFrame:
    """Every pair of models in every cell, on the same episodes. Yardsticks are left out.

    A difference is that of the two models' scores in `by_cell`.
    """
    rows = []
    for cell, group in succeeded(runs[~runs["yardstick"]]).groupby(CELL, sort=False):
        models = {model: _scored(part) for model, part in group.groupby("model", sort=False)}
        for score, sign in COMPARED.items():
            found = {model: estimate([scored], score) for model, scored in models.items()}
            ranked = sorted(found, key=lambda model: -sign * found[model].value)
            for first, second in combinations(ranked, 2):
                gap = interval(difference(found[first], found[second]))
                seeds = min(len(models[first]), len(models[second]))
                rows.append([*cell, score, first, second, *gap, _verdict(gap, seeds)])
    names = [*CELL, "score", "first", "second", "difference", "low", "high", "verdict"]
    return pd.DataFrame(rows, columns=names)


def _verdict(gap: Interval, seeds: int) -> str:
    """One seed's interval is about that trained model, and says little of the next one."""
    if seeds < 2:
        return "needs two seeds"
    return "first is better" if gap.low > 0 or gap.high < 0 else "cannot be told apart"


def leaders(pairs: pd.DataFrame) -> Iterator[dict[str, str]]:
    """For each cell and score, the best model and those that cannot be told apart from it."""
    for cell, group in pairs.groupby(CELL, sort=False):
        row = {"cell": title_of(cell)}
        for score, part in group.groupby("score", sort=False):
            best = part[part["first"] == part["first"].iloc[0]]
            tied = best.loc[best["verdict"] != "first is better", "second"]
            row[str(score).replace("_", " ")] = " ≈ ".join([best["first"].iloc[0], *tied])
        yield row


def _number(value: float, name: str) -> str:
    if pd.isna(value):
        return "undefined" if "skill" in name else "–"
    if name == "parameters":
        return f"{value:,.0f}"
    if "steps" in name or "seconds" in name:
        return f"{value:.1f}"
    return f"{value:#.3g}" if "mse" in name else f"{round(value, 3) + 0:.3f}"


def shown(table: pd.DataFrame, names: list[str], *, intervals: bool = True) -> pd.DataFrame:
    """The named columns as text, less those that are empty."""
    columns = {}
    for name in names:
        if table[name].dtype.kind != "f":
            columns[name] = table[name].astype(str)
        elif table[name].notna().any() or "skill" in name:
            columns[name] = table[name].map(lambda value, name=name: _number(value, name))
            if "failed" in table:  # a model with no scores at all has no skill to be undefined
                columns[name] = columns[name].mask(table["final_accuracy"].isna(), "–")
            if intervals and f"{name}_low" in table:
                columns[name] += [
                    "" if pd.isna(low) else f" [{_number(low, name)}, {_number(high, name)}]"
                    for low, high in zip(table[f"{name}_low"], table[f"{name}_high"], strict=True)
                ]
    if "failed" in columns and not table["failed"].any():
        del columns["failed"]
    return pd.DataFrame(columns).rename(columns=lambda name: name.replace("_", " "))
