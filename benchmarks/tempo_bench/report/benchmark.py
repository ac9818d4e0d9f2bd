"""A benchmark's report, as a page and as text."""

import shlex
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib import rc_context

from tempo_bench.report import charts, summary
from tempo_bench.report.page import Page
from tempo_bench.report.summary import RANKED, shown, succeeded, title_of
from tempo_bench.results.rows import NEAREST, Row
from tempo_bench.results.table import CELL, SCORES
from tempo_bench.runner.pools import Pool
from tempo_bench.util.drawing import STYLE
from tempo_bench.util.tables import as_text

MOST_PRINTED = 6  # cells; past that, the terminal gets the leaderboard
PUBLISHED_NOTE = "* marks Tempo's published runs, on the same test episodes, budget and tuning."
UNDEFINED_NOTE = (
    "A skill is undefined for an agent that steers, and where the yardstick does not clearly "
    "beat repeating the reading, or the best constant answer, on these test episodes."
)
DETAILS = ["validation_accuracy", "rmse_in_units", "closed_loop_mse_8", "recovery_steps"]
COSTS = ["presentations", "parameters", "train_seconds"]
BOARD = [*RANKED, "balanced_accuracy"]
LEAD = (
    "A skill is 0 for repeating the reading and for the best constant answer, and 1 for the "
    "yardstick: the ideal observer or, for recordings, the nearest neighbour. It is undefined "
    "where those two cannot be told apart, and for an agent that steers. Scores are interquartile "
    "means over seeds. Their 95% intervals count the spread over seeds and over test episodes; "
    "with one seed, they describe that one trained model."
)
LOST_FLOOR_NOTE = (
    "Some runs are in results format 1, which did not keep what their best constant answer "
    "scores. Their category skill is undefined; run tempo bench again to get it."
)


def summary_text(rows: list[Row], folder: Path | None = None) -> str:
    """The scores for a terminal: a table for each cell or, if there are many, the leaderboard.

    With the `folder` of these runs, it says how to use a model that was chosen on recordings.
    """
    runs = summary.runs_of(rows)
    scores, parts = summary.by_cell(runs, intervals=False), []
    cells = scores.groupby(CELL, sort=False)
    for cell, group in cells if cells.ngroups <= MOST_PRINTED else ():
        names = ["model", "failed", *SCORES, "validation_accuracy", "train_seconds"]
        names += ["steps_used"] * bool(group["answers"].any())
        table = shown(group, names, intervals=False).rename(columns=lambda n: n.replace(" ", "\n"))
        parts.append(f"{title_of(cell)}\n{as_text(table)}")
    if not parts:
        parts.append(as_text(shown(summary.leaderboard(runs), ["model", "failed", *BOARD])))
    notes = [UNDEFINED_NOTE] * any("undefined" in part for part in parts)
    notes += [PUBLISHED_NOTE] * bool(runs["published"].any())
    notes += [LOST_FLOOR_NOTE] * _lacks_a_floor(runs)
    notes += _choices(runs, scores, folder)
    return "\n\n".join([*parts, *notes]) + "\n"


def _lacks_a_floor(runs: pd.DataFrame) -> bool:
    return bool(succeeded(runs[runs["yardstick"]])["copy_accuracy"].isna().any())


def _choices(runs: pd.DataFrame, scores: pd.DataFrame, folder: Path | None = None) -> list[str]:
    """For recordings, the model that a user should pick without looking at the test scores."""
    rated, lines = scores[~scores["yardstick"]].dropna(subset="validation_accuracy"), []
    for best in rated.groupby(["env", "trained_on"], sort=False)["validation_accuracy"].idxmax():
        chosen = rated.loc[[best], [*CELL, "model"]]
        lines.append("Best on validation for {env}: {model}.".format(**chosen.iloc[0]))
        files = chosen.merge(succeeded(runs))["model_file"].dropna()
        if folder and len(files) and files.iloc[0].endswith(".safetensors"):
            model = shlex.quote(str(folder / files.iloc[0]))
            lines[-1] += f"\nTo label new series with its first seed: tempo predict {model} NEW.csv"
    return lines


def write_report(rows: list[Row], folder: Path, pool: Pool | None = None) -> None:
    """Write `report.html`, with its tables and figures as files beside it."""
    if not rows:
        raise ValueError("there are no finished runs to report on")
    runs, page = summary.runs_of(rows), Page("Tempo benchmark", LEAD, folder)
    scores = summary.by_cell(runs)
    with rc_context(STYLE):  # type: ignore[arg-type]
        _leaderboard(page, runs)
        _data(page, runs, scores)
        _maps(page, runs, scores)
        _scores(page, runs, scores)
        _curves(page, runs)
        _examples(page, succeeded(runs))
    page.write(folder / "report.html", pool)


def _leaderboard(page: Page, runs: pd.DataFrame) -> None:
    board = summary.leaderboard(runs)
    table = shown(board, ["model", *BOARD, "cells", "failed"])
    page.section(
        "Leaderboard",
        "The mean over cells, in order of the mean of the two skills, or of final accuracy "
        "if a model has neither. A cell is an env under one condition. "
        "A model that lacks a cell is not ranked.",
    )
    page.table(table)
    page.export("leaderboard", board, table)
    if runs["published"].any():
        page.text(PUBLISHED_NOTE)
    if _lacks_a_floor(runs):
        page.text(LOST_FLOOR_NOTE)
    if len(failed := runs[runs["status"] != "ok"]):
        page.section("Failed runs", "They are left out of every score.")
        page.table(failed[["env", "condition", "model", "seed", "error"]])


def _data(page: Page, runs: pd.DataFrame, scores: pd.DataFrame) -> None:
    recorded = runs[runs["measured_against"] == NEAREST].drop_duplicates("env")
    if len(recorded):
        facts = pd.DataFrame([{"file": run.env} | run.facts for run in recorded.itertuples()])
        page.section(
            "Your data",
            "Each seed validates on another fifth of the training file, and validation accuracy "
            "is the mean over seeds. “rmse in units” is the prediction error in the file's units. "
            + " ".join(_choices(runs, scores)),
        )
        page.table(facts)
        page.export("data", facts, facts)


def _maps(page: Page, runs: pd.DataFrame, scores: pd.DataFrame) -> None:
    if scores.groupby(CELL).ngroups > 1 and not scores["yardstick"].all():
        page.section("Which model solves what")
        for skill in RANKED[:2]:
            caption = f"{skill.replace('_', ' ').capitalize()} of each model in each cell."
            page.figure(f"{skill}_map", charts.skill_map(scores, skill), caption)
    styles = charts.styles_of(runs)
    for score, name in (("step_accuracy", "Category"), ("mse", "Prediction")):
        if figure := charts.along_axes(scores, styles, score):
            if score != "mse":
                page.section("Difficulty and robustness", "The yardstick is dashed.")
            page.figure(f"{score}_by_level", figure, f"{name}, with 95% intervals.")
    if figure := charts.accuracy_for_steps(runs, styles):
        page.section("Accuracy against steps used")
        page.figure(
            "accuracy_for_steps", figure, "A dot for each seed and condition. Top left is best."
        )


def _scores(page: Page, runs: pd.DataFrame, scores: pd.DataFrame) -> None:
    page.section(
        "Scores",
        "“balanced accuracy” is the mean over labels of the final accuracy on that label. "
        "“closed loop mse 8” is the error eight steps into closed loop, and “recovery steps” the "
        "steps until the category is right again after an unsignalled switch; these and the other "
        "columns without intervals are means over seeds.",
    )
    cells = scores.groupby(CELL, sort=False)
    for cell, group in cells:
        used = ["steps_used"] * bool(group["answers"].any())
        table = shown(group, ["model", "seeds", "failed", *SCORES, *DETAILS, *used, *COSTS])
        title = f"{title_of(cell)}: {group['episodes'].max():,} test episodes"
        page.table(table, title, folded=cells.ngroups > MOST_PRINTED)
    page.export(
        "scores",
        scores.drop(columns="answers"),
        shown(scores, [*CELL, "model", "seeds", "failed", *SCORES]),
    )
    pairs = summary.comparisons(runs)
    page.section("Paired comparisons")
    if not (pairs["verdict"] != "needs two seeds").any():
        page.text("Comparing needs two or more models with two or more seeds each.")
        return
    page.text(
        "The best model, and after ≈ each one that cannot be told apart from it: the 95% interval "
        "of their difference, over seeds and paired episodes, holds 0, or one has a single seed. "
        "There is no correction for making many comparisons. tables/comparisons.csv has all pairs."
    )
    page.table(pd.DataFrame(summary.leaders(pairs)))
    page.export("comparisons", pairs, pairs.map(lambda v: v if isinstance(v, str) else f"{v:.3g}"))


def _curves(page: Page, runs: pd.DataFrame) -> None:
    def learning(score: str) -> charts.Curve:
        def curve(run: Any) -> tuple[Any, Any]:
            points = [] if run.yardstick else run.history
            return [p["presentations"] for p in points], [p[score] for p in points]

        return curve

    def by_step(run: Any) -> tuple[Any, Any]:
        return run.steps_seen, run.accuracy_by_step

    def by_horizon(run: Any) -> tuple[Any, Any]:
        return range(1, 1 + len(run.closed_loop_mse)), run.closed_loop_mse

    own = runs[(runs["axis"] == "") | (runs["trained_on"] == runs["condition"]) | _first(runs)]
    page.section("Learning and integrating", "Medians over seeds.")
    seen, error = charts.Axis("presentations"), charts.Axis("mse", logarithmic=True)
    readings = charts.Axis("readings seen", logarithmic=True)
    for name, curve, across, up, caption in (
        ("learning_category", learning("step_accuracy"), seen, charts.Axis("step accuracy"),
         "Learning the category, on validation episodes."),
        ("learning_prediction", learning("mse"), seen, error,
         "Learning to predict, on validation episodes."),
        ("accuracy_by_step", by_step, readings, charts.Axis("accuracy"),
         "How evidence builds up. Each point covers only the presentations that last so long."),
        ("closed_loop", by_horizon, charts.Axis("steps ahead"), error,
         "Closed loop from the middle of a presentation: each prediction is the next input."),
    ):  # fmt: skip
        table = own.assign(condition=own["trained_on"]) if "learning" in name else own
        if figure := charts.curves(table, charts.styles_of(runs), curve, across, up):
            page.figure(name, figure, caption)


def _first(runs: pd.DataFrame) -> pd.Series:
    """The runs in the first cell of each env and training condition."""
    return runs["place"] == runs.groupby(["env", "trained_on"])["place"].transform("min")


def _examples(page: Page, runs: pd.DataFrame) -> None:
    """For each env, its default condition or else its middle one."""
    page.section("Confusions and sample traces")
    for number, (_, group) in enumerate(runs.groupby("env", sort=False), 1):
        cells = dict(iter(group.groupby(CELL, sort=False)))
        usual = [cell for cell in cells if cell[2] == "default"]
        cell = usual[0] if usual else list(cells)[len(cells) // 2]
        caption = f"{title_of(cell)}: final answers (columns) for each true label (rows)."
        page.figure(f"confusions_{number}", charts.confusions(cells[cell]), caption)
        if len(traced := cells[cell].dropna(subset="trace")):
            caption = (
                f"{title_of(cell)}: the first test episode, with seed 0 of each model. "
                "Of several sensors, this is the one nearest to straight."
            )
            page.figure(f"traces_{number}", charts.traces(traced), caption)
