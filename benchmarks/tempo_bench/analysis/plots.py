"""Draw what the tools return. Each function takes a matplotlib axis first."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from tempo_bench.analysis.activity import Signals
from tempo_bench.analysis.correlograms import Correlogram
from tempo_bench.analysis.dynamics import Attractor, FixedPoint
from tempo_bench.analysis.pb import PBSpace
from tempo_bench.analysis.phase import PhaseSpace, Transients
from tempo_bench.analysis.phase import phase_space as project
from tempo_bench.util.drawing import colour, plain
from tempo_models.base.model import Matrix

MOST_TICKS = 16


def correlogram(axes: Axes, found: Correlogram, x: str = "x", y: str = "y") -> None:
    axes.fill_between(found.lags, -found.band, found.band, color="0.85", linewidth=0)
    axes.axhline(0, color="0.5", linewidth=0.6)
    axes.plot(found.lags, found.values, color=colour(0))
    axes.set(
        ylim=(-1.05, 1.05), xlabel="lag k", title=f"{plain(x, 22)} (t), {plain(y, 22)} (t + k)"
    )


def signals(axes: Axes, found: Signals, names: Iterable[str] | None = None) -> None:
    """Signals from `respond` over time. Each keeps its colour whichever are chosen."""
    for name in found if names is None else names:
        place = list(found).index(name)  # the input is first
        axes.plot(found[name], label=plain(name), color=colour(place - 1) if place else "black")
    axes.set_xlabel("step")


def phase_space(
    axes: Any, space: PhaseSpace, points: np.ndarray | None = None, **style: Any
) -> None:
    """Draw one (time, dimensions) path, by default the space's own. Three need a 3-D axis."""
    axes.plot(*(space.points if points is None else points).reshape(-1, len(space.axes)).T, **style)
    for letter, name, share in zip("xyz", space.axes, space.explained, strict=False):
        axes.set(**{f"{letter}label": f"{name} ({share:.0%})" if name.startswith("PC") else name})
        axes.locator_params(letter, nbins=4)
    if len(space.axes) == 3:
        axes.set_box_aspect(None, zoom=0.78)


def transients(axes: Any, found: Transients, after: str) -> None:
    """The paths into one label's attractor. A dot marks each switch."""
    befores = [before for before, label in found.paths if label == after]
    for i, before in enumerate(befores):
        style = {"color": colour(i), "marker": "o", "markevery": [0], "linewidth": 0.9}
        path, order = found.paths[before, after], 3 if before == after else 2
        phase_space(axes, found.space, path, label=f"after {plain(before)}", zorder=order, **style)
    axes.set_title(plain(after))


def hinton(axes: Axes, matrix: Matrix) -> None:
    """A square's area is its weight's size. Black is negative, and grey positive."""
    values = np.real(matrix.values).astype(np.float64)
    largest = abs(values).max()
    rows, columns = np.indices(values.shape).reshape(2, -1)
    sides = 0.46 * np.sqrt(abs(values.ravel()) / (largest or 1))
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * sides[:, None, None]
    squares = np.column_stack([columns, rows])[:, None] + corners
    inks = np.where(values.ravel()[:, None] < 0, [0, 0, 0], [0.66, 0.66, 0.66])
    axes.add_collection(PolyCollection(list(squares), facecolors=inks, linewidths=0))
    for ticks, names, turn in (
        (axes.set_xticks, matrix.columns, 90),
        (axes.set_yticks, matrix.rows, 0),
    ):
        places = range(0, len(names), -(-len(names) // MOST_TICKS))
        ticks(
            places, [plain(names[i], 22) for i in places], rotation=turn * (len(names) > 4), size=7
        )
    height, width = values.shape
    axes.set(
        xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5), xlabel=f"largest |w| {largest:.3g}"
    )
    axes.set_aspect("equal")


def lesions(axes: Axes, table: pd.DataFrame, harm: str = "accuracy_drop", most: int = 15) -> None:
    """The lesions that do most `harm`: "accuracy_drop" or "mse_rise"."""
    worst = table.dropna(subset=harm).nlargest(most, harm)[::-1]
    axes.barh(range(len(worst)), worst[harm], color=colour(0))
    axes.set_yticks(range(len(worst)), [plain(name, 40) for name in worst["lesion"]])
    axes.set_xlabel(harm.replace("_", " "))


def eigenvalues(axes: Axes, points: Iterable[FixedPoint]) -> None:
    """Each fixed point's eigenvalues. Those outside the unit circle make it unstable."""
    turn = np.exp(2j * np.pi * np.linspace(0, 1, 200))
    axes.plot(turn.real, turn.imag, color="0.7", linewidth=0.8)
    for i, point in enumerate(points):
        axes.plot(point.eigenvalues.real, point.eigenvalues.imag, ".", color=colour(i), ms=4)
    axes.set(xlabel="real", ylabel="imaginary", aspect="equal")


def attractors(axes: Axes, found: list[Attractor]) -> None:
    """The orbits in two dimensions, with their names."""
    bounded = [one for one in found if (abs(one.orbit) < 1e12).all()]
    if bounded:
        space = project(np.stack([one.orbit for one in bounded]), 2)
        for i, (one, points) in enumerate(zip(bounded, space.points, strict=True)):
            name = one.kind + ("" if np.isnan(one.period) else f", period {one.period:.4g}")
            size = 7 if one.kind == "fixed point" else 3
            phase_space(
                axes, space, points, ls="", marker="o", ms=size, color=colour(i), label=name
            )
        axes.legend(handles=axes.get_lines()[:4], loc="upper center", bbox_to_anchor=(0.5, -0.22))


def probes(axes: Axes, table: pd.DataFrame) -> None:
    table = table.dropna()
    for shift, column in ((-0.2, "from_state"), (0.2, "from_reading")):
        places, name = np.arange(len(table)) + shift, column.replace("_", " the ")
        axes.barh(places, table[column].clip(lower=0), 0.4, label=name)
    axes.set_yticks(range(len(table)), list(table["variable"] + ": " + table["measure"]))
    axes.set(xlim=(0, 1), ylim=(len(table) - 0.5, -0.5))
    axes.figure.legend(loc="outside lower center", ncols=2)


def pb_space(axes: Axes, found: PBSpace) -> None:
    """Learnt PBs as stars, inference paths, and the points between as crosses."""
    parts = [found.learnt, found.between, *(path for _, path in found.paths)]
    space = project(np.concatenate(parts), 2)
    space = space._replace(axes=[name.replace("h", "pb") for name in space.axes])
    learnt, between, *paths = np.split(space.points, np.cumsum([len(p) for p in parts])[:-1])
    for (label, _), path in zip(found.paths, paths, strict=True):
        phase_space(
            axes, space, path, color=colour(label), alpha=0.5, lw=0.8, marker=".", markevery=[-1]
        )
    phase_space(axes, space, between, color="black", ls="", marker="x")
    for label, (name, point) in enumerate(zip(found.names, learnt, strict=True)):
        axes.plot(*point, "*", ms=14, color=colour(label), mec="black", label=plain(name))


def pb_generated(axes: Axes, found: PBSpace) -> None:
    for share, readings in zip(
        np.linspace(0, 1, len(found.generated)), found.generated, strict=True
    ):
        axes.plot(readings, color=(share, 0.35, 1 - share), label=f"{share:.0%} of the way")
    axes.set(xlabel="step", ylabel="generated reading")
