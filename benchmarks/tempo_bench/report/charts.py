"""The figures of a benchmark report. Each returns None if the results have nothing for it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from tempo_bench.report.summary import succeeded, title_of
from tempo_bench.results.table import CELL
from tempo_bench.util.drawing import WIDTH, colour, panels, plain, shared_legend

Curve = Callable[[Any], tuple[Any, Any]]
Styles = dict[str, dict[str, Any]]


class Axis(NamedTuple):
    """The label and the scale of one axis of a chart."""

    label: str
    logarithmic: bool = False


def styles_of(runs: pd.DataFrame) -> Styles:
    """Each model's line style, the same in every figure. Yardsticks are black and dashed."""
    models = runs.loc[~runs["yardstick"], "model"].unique()
    styles: Styles = {name: {"color": colour(i)} for i, name in enumerate(models)}
    for name in runs.loc[runs["yardstick"], "model"].unique():
        styles[name] = {"color": "black", "linestyle": "--", "zorder": 5}
    return {name: style | {"label": plain(name)} for name, style in styles.items()}


def _logarithmic(axes: Axes) -> None:
    if axes.dataLim.y1 > 0:
        axes.set_yscale("log")
        narrow = axes.dataLim.y1 < 30 * axes.dataLim.minposy
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if narrow else (1,)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())


def skill_map(scores: pd.DataFrame, skill: str) -> Figure:
    """A grid of one skill, with a row for each cell and a column for each model."""
    scores = scores[~scores["yardstick"]]
    cells, names = scores.groupby(CELL, sort=False), list(scores["model"].unique())
    values = np.array([g.set_index("model")[skill].reindex(names) for _, g in cells], float)
    size = min(WIDTH, 4 + 0.7 * len(names)), 1.2 + 0.26 * len(values)
    axes = (figure := Figure(size, layout="constrained")).add_subplot()
    axes.imshow(values, cmap="YlGnBu", vmin=0, vmax=1.15, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        text = "–" if np.isnan(value) else "< −9" if value < -9 else f"{round(value, 2) + 0:.2f}"
        ink = "white" if value > 0.6 else "black"
        axes.text(column, row, text, ha="center", va="center", color=ink, size=8, in_layout=False)
    axes.set_xticks(range(len(names)), [plain(n, 24) for n in names], rotation=30, ha="left")
    axes.set_yticks(range(len(values)), [plain(title_of(cell), 60) for cell, _ in cells])
    axes.xaxis.tick_top()
    axes.spines[:].set_visible(False)
    return figure


def along_axes(scores: pd.DataFrame, styles: Styles, score: str) -> Figure | None:
    """A panel for each setting or condition that was varied. Errors are shares of copying's."""
    swept = scores[(scores["axis"] != "") & (scores["seeds"] > 0)]
    lines = swept["condition"].str.rpartition("=")[0] if len(swept) else swept["condition"]
    groups = swept.groupby(
        [swept["env"], lines, swept["trained_on"] == swept["condition"]], sort=False
    )
    if not groups.ngroups:
        return None
    figure, grid = panels(groups.ngroups, 3)
    drawn = "relative_mse" if score == "mse" else score
    for axes, ((env, axis, retrained), group) in zip(grid, groups, strict=True):
        levels = list(group.sort_values("level", kind="stable")["condition"].unique())
        for model, part in group.groupby("model", sort=False):
            part = part.set_index("condition").reindex(levels)
            value, low, high = (part[drawn + end] for end in ("", "_low", "_high"))
            axes.plot(value.to_numpy(), marker=".", **styles[model])
            axes.fill_between(range(len(levels)), low, high, fc=styles[model]["color"], alpha=0.15)
        ticks = [plain(name.rpartition("=")[2], 24) for name in levels]
        axes.set_xticks(range(len(ticks)), ticks, rotation=30 * (len("".join(ticks)) > 36))
        axes.set(title=plain(env), ylabel="mse / copying's" if score == "mse" else "step accuracy")
        axes.set_xlabel(plain(axis) + (" (trained at each)" if retrained else " (test only)"))
        if score == "mse":
            _logarithmic(axes)
    shared_legend(figure)
    return figure


def curves(
    runs: pd.DataFrame, styles: Styles, curve: Curve, across: Axis, up: Axis
) -> Figure | None:
    """A panel for each cell, with each model's median over seeds of `curve(run)`."""
    good = succeeded(runs)
    good = good.loc[[len(curve(run)[0]) > 0 for run in good.itertuples()]]
    cells = good.groupby(CELL, sort=False)
    if not cells.ngroups:
        return None
    figure, grid = panels(cells.ngroups, 4 if cells.ngroups % 3 else 3)
    for axes, (cell, group) in zip(grid, cells, strict=True):
        for model, part in group.groupby("model", sort=False):
            points = [curve(run) for run in part.itertuples()]
            x = min((x for x, _ in points), key=len)
            median = np.median([np.interp(x, *pair) for pair in points], axis=0)
            axes.plot(x, median, marker="o" if len(x) == 1 else "", **styles[model])
        axes.set(title=plain(title_of(cell), 44), xlabel=across.label, ylabel=up.label)
        if across.logarithmic:
            axes.set_xscale("log", base=2)
        else:
            axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5], integer=True))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if up.logarithmic:
            _logarithmic(axes)
    shared_legend(figure)
    return figure


def accuracy_for_steps(runs: pd.DataFrame, styles: Styles) -> Figure | None:
    """A panel for each env with controls: each run's final accuracy against its steps."""
    good = succeeded(runs)
    cells = good[good["controls"].map(len) > 0].groupby("env", sort=False)
    if not cells.ngroups:
        return None
    figure, grid = panels(cells.ngroups, 3, 3)
    for axes, (env, group) in zip(grid, cells, strict=True):
        for model, part in group.groupby("model", sort=False):
            style: Any = styles[model] | {"linestyle": "", "marker": "o", "alpha": 0.8}
            axes.plot(part["steps_used"], part["final_accuracy"], **style)
        axes.set(title=plain(env), xlabel="steps used", ylabel="final accuracy")
        axes.set_xlim(0, 1.08 * group["steps_used"].max())
    shared_legend(figure)
    return figure


def confusions(group: pd.DataFrame) -> Figure:
    """One cell's matrices, summed over seeds. A row is a true label, and sums to 1."""
    names, models = group["label_names"].iloc[0], group.groupby("model", sort=False)
    figure, grid = panels(
        models.ngroups, 6 if len(names) < 6 else 4, 1.7 if len(names) < 6 else 2.7
    )
    ticks = [plain(name, 12) for name in names] if len(names) <= 20 else []
    columns = grid[0].get_subplotspec().get_geometry()[1]
    for i, (axes, (model, part)) in enumerate(zip(grid, models, strict=True)):
        counts = np.sum(part["confusion"].tolist(), axis=0)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1.3, aspect="auto")
        for (row, column), share in np.ndenumerate(shares if len(names) < 6 else []):
            ink = "white" if share > 0.7 else "black"
            axes.text(column, row, f"{share:.2f}", ha="center", va="center", color=ink, size=7)
        left, low = ticks * (i % columns == 0), ticks * (i >= len(grid) - columns)
        axes.set_yticks(range(len(left)), left)
        axes.set_xticks(range(len(low)), low, rotation=45, ha="right")
        axes.set_title(plain(model, 24))
    return figure


def traces(group: pd.DataFrame) -> Figure:
    """A panel for each run: its first test episode, with its predictions and wrong answers."""
    figure, grid = panels(len(group), 4, 1.5)
    for axes, run in zip(grid, group.itertuples(), strict=True):
        readings, predictions = np.array(run.trace.readings), run.trace.predictions
        right = np.array(run.trace.right)
        steps, wrong = np.arange(1, 1 + len(predictions)), np.flatnonzero(right == 0)
        axes.plot(readings, color="0.6", label="reading")
        axes.plot(steps, predictions, color=colour(0), linewidth=0.9, label="its prediction")
        axes.plot(wrong, readings[wrong], ".", ms=3, color=colour(3), label="wrong category")
        axes.set_title(plain(run.model))
    shared_legend(figure)
    return figure
