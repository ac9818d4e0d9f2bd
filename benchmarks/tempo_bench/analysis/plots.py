"""Draw what the tools return. Each function draws on the matplotlib axes that it is given first.

Where there are several sensors, each keeps one colour, and `sensor_key` says which.
"""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap, Normalize

from tempo_bench.analysis.activity import Signals
from tempo_bench.analysis.correlograms import Correlogram
from tempo_bench.analysis.dynamics import DIVERGED, Attractor, FixedPoint
from tempo_bench.analysis.pb import PBSpace
from tempo_bench.analysis.phase import PhaseSpace, Transients
from tempo_bench.analysis.phase import phase_space as project
from tempo_bench.analysis.similarity import MODES
from tempo_bench.util.drawing import colour, plain
from tempo_models.base.abilities import Matrix

MOST_TICKS = 16
MOST_SENSOR_TICKS = 8
MOST_NAMED_ATTRACTORS = 4
SENSOR_SIGNAL = re.compile(r"(?P<kind>input|prediction) (?P<sensor>\d+)")


def _sensor_colours(channels: int) -> np.ndarray:
    return colormaps["viridis"](np.linspace(0, 0.9, channels))  # its pale end is hard to see


def sensor_key(axes: Axes | Sequence[Axes], angles: Sequence[float]) -> None:
    """Add a bar that gives each sensor's colour, number and angle.

    Args:
        axes: The panel or panels to put it beside.
        angles: As in the condition `sensors`.
    """
    beside, count = [axes] if isinstance(axes, Axes) else list(axes), len(angles)
    colours = ScalarMappable(Normalize(-0.5, count - 0.5), ListedColormap(_sensor_colours(count)))
    bar = beside[0].figure.colorbar(colours, ax=beside, label="sensor", fraction=0.03, pad=0.01)
    ticks = range(0, count, math.ceil(count / MOST_SENSOR_TICKS))
    bar.set_ticks(ticks, labels=[f"{i + 1}: {angles[i]:.3g}°" for i in ticks])


def correlogram(
    axes: Axes, found: Correlogram | Sequence[Correlogram], x: str = "x", y: str = "y"
) -> None:
    """Draw a correlogram over its band.

    Args:
        axes: Where to draw.
        found: From `cross_correlogram`; or one for each sensor, over the widest of their bands.
        x, y: The signals' names, for the title.
    """
    curves = [found] if isinstance(found, Correlogram) else list(found)
    inks: Any = [colour(0)] if len(curves) == 1 else _sensor_colours(len(curves))
    band = np.max([curve.band for curve in curves], axis=0)
    axes.fill_between(curves[0].lags, -band, band, color="0.85", linewidth=0)
    axes.axhline(0, color="0.5", linewidth=0.6)
    for curve, ink in zip(curves, inks, strict=True):
        axes.plot(curve.lags, curve.values, color=ink)
    title = f"{plain(x, 22)} (t), {plain(y, 22)} (t + k)"
    axes.set(ylim=(-1.05, 1.05), xlabel="lag k", title=title)


def signals(axes: Axes, found: Signals, names: Iterable[str] | None = None) -> None:
    """Draw signals over time. Each keeps its colour whichever are chosen.

    A single input is black. Each of several inputs is dotted, in the colour of its prediction.

    Args:
        axes: Where to draw.
        found: From `respond`. The input comes first.
        names: Which to draw. The default is all.

    Raises:
        KeyError: If there is no signal of some name.
    """
    of_sensors = {name: match for name in found if (match := SENSOR_SIGNAL.fullmatch(name))}
    others = [name for name in found if name not in of_sensors]
    styles: dict[str, dict[str, Any]] = {}
    if of_sensors:
        inks = _sensor_colours(max(int(match["sensor"]) for match in of_sensors.values()))
        for name, match in of_sensors.items():
            line = ":" if match["kind"] == "input" else "-"
            styles[name] = {"color": inks[int(match["sensor"]) - 1], "linestyle": line}
    else:
        styles[others.pop(0)] = {"color": "black"}
    styles |= {name: {"color": colour(i)} for i, name in enumerate(others)}
    for name in found if names is None else names:
        axes.plot(found[name], label=plain(name), **styles[name])
    axes.set_xlabel("step")


def phase_space(
    axes: Any, space: PhaseSpace, points: np.ndarray | None = None, **style: Any
) -> None:
    """Draw one path of states.

    Args:
        axes: Where to draw. Three dimensions need 3-D axes.
        space: From `analysis.phase_space`.
        points: A (time, dimensions) path in that space. The default is the space's own points.
        **style: As in matplotlib's `plot`.
    """
    path = space.points if points is None else points
    axes.plot(*path.reshape(-1, len(space.axes)).T, **style)
    for letter, name, share in zip("xyz", space.axes, space.explained, strict=False):
        axes.set(**{f"{letter}label": f"{name} ({share:.0%})" if name.startswith("PC") else name})
        axes.locator_params(letter, nbins=4)
    if len(space.axes) == 3:
        axes.set_box_aspect(None, zoom=0.78)


def transients(axes: Any, found: Transients, after: str) -> None:
    """Draw the paths into one label's attractor. A dot marks each switch.

    Args:
        axes: Where to draw. Three dimensions need 3-D axes.
        found: From `switch_transients`.
        after: The label that is switched to.

    Raises:
        ValueError: If no path leads to that label.
    """
    befores = [before for before, label in found.paths if label == after]
    if not befores:
        labels = list(dict.fromkeys(label for _, label in found.paths))
        raise ValueError(f"after must be one of {labels}, got {after!r}")
    for i, before in enumerate(befores):
        style = {"color": colour(i), "marker": "o", "markevery": [0], "linewidth": 0.9}
        path, order = found.paths[before, after], 3 if before == after else 2
        phase_space(axes, found.space, path, label=f"after {plain(before)}", zorder=order, **style)
    axes.set_title(plain(after))


def hinton(axes: Axes, matrix: Matrix) -> None:
    """Draw each weight as a square whose area is its size. Black is negative, and grey positive.

    Args:
        axes: Where to draw.
        matrix: One of `model.weights()`.
    """
    values = np.real(matrix.values).astype(np.float64)
    largest = abs(values).max()
    rows, columns = np.indices(values.shape).reshape(2, -1)
    half_sides = 0.46 * np.sqrt(abs(values.ravel()) / (largest or 1))
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * half_sides[:, None, None]
    squares = np.column_stack([columns, rows])[:, None] + corners
    inks = np.where(values.ravel()[:, None] < 0, [0, 0, 0], [0.66, 0.66, 0.66])
    axes.add_collection(PolyCollection(list(squares), facecolors=inks, linewidths=0))

    height, width = values.shape
    letters_in_a_column = 32 / max(height, width)  # roughly, since the cells are square
    has_long_names = width > 1 and max(map(len, matrix.columns)) > letters_in_a_column
    is_crowded = width > 4 or has_long_names
    axes.set_xticks(*_some_ticks(matrix.columns), rotation=90 if is_crowded else 0, size=7)
    axes.set_yticks(*_some_ticks(matrix.rows), size=7)
    axes.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5), aspect="equal")
    axes.set_xlabel(f"largest |w| {largest:.3g}")


def _some_ticks(names: list[str]) -> tuple[range, list[str]]:
    places = range(0, len(names), math.ceil(len(names) / MOST_TICKS))
    return places, [plain(names[i], 22) for i in places]


def lesions(axes: Axes, table: pd.DataFrame, harm: str = "accuracy_drop", most: int = 15) -> None:
    """Draw a bar for each of the most harmful lesions.

    Args:
        axes: Where to draw.
        table: From `lesion_sweep`.
        harm: "accuracy_drop" or "mse_rise".
        most: How many bars.

    Raises:
        KeyError: If the table has no column `harm`.
    """
    worst = table.dropna(subset=harm).nlargest(most, harm)[::-1]
    axes.barh(range(len(worst)), worst[harm], color=colour(0))
    axes.set_yticks(range(len(worst)), [plain(name, 40) for name in worst["lesion"]])
    axes.set_xlabel(harm.replace("_", " "))


def eigenvalues(axes: Axes, points: Iterable[FixedPoint]) -> None:
    """Draw each fixed point's eigenvalues in one colour. Any outside the circle make it unstable.

    Args:
        axes: Where to draw.
        points: From `fixed_points`.
    """
    circle = np.exp(2j * np.pi * np.linspace(0, 1, 200))
    axes.plot(circle.real, circle.imag, color="0.7", linewidth=0.8)
    for i, point in enumerate(points):
        axes.plot(point.eigenvalues.real, point.eigenvalues.imag, ".", color=colour(i), ms=4)
    axes.set(xlabel="real", ylabel="imaginary", aspect="equal")


def modes(axes: Axes, spectra: dict[str, np.ndarray]) -> None:
    """Draw each model's dynamic modes. The slowest, which `dynamical_distance` pairs, are large.

    Args:
        axes: Where to draw. Its figure gets the legend.
        spectra: By name, eigenvalues from `dynamic_modes`.
    """
    eigenvalues(axes, [])
    for i, (name, values) in enumerate(spectra.items()):
        slowest, others = values[:MODES], values[MODES:]
        style: dict[str, Any] = {"color": colour(i), "marker": "ox"[i % 2], "linestyle": ""}
        axes.plot(slowest.real, slowest.imag, ms=7, fillstyle="none", label=plain(name), **style)
        axes.plot(others.real, others.imag, ms=2, alpha=0.5, **style)
    axes.figure.legend(loc="outside lower center", ncols=len(spectra))


def attractors(axes: Axes, found: list[Attractor]) -> None:
    """Draw the orbits that have not diverged in two dimensions, and name the first four.

    Args:
        axes: Where to draw.
        found: From `analysis.attractors`.
    """
    bounded = [attractor for attractor in found if (abs(attractor.orbit) < DIVERGED).all()]
    if not bounded:
        return
    space = project(np.stack([attractor.orbit for attractor in bounded]), 2)
    for i, (attractor, points) in enumerate(zip(bounded, space.points, strict=True)):
        period = "" if np.isnan(attractor.period) else f", period {attractor.period:.4g}"
        size = 7 if attractor.kind == "fixed point" else 3
        style = {"linestyle": "", "marker": "o", "markersize": size, "color": colour(i)}
        phase_space(axes, space, points, label=attractor.kind + period, **style)
    named = axes.get_lines()[:MOST_NAMED_ATTRACTORS]
    axes.legend(handles=named, loc="upper center", bbox_to_anchor=(0.5, -0.22))


def probes(axes: Axes, table: pd.DataFrame) -> None:
    """Draw a bar for each score of each variable that varies. A negative R² is drawn as 0.

    Args:
        axes: Where to draw. Its figure gets the legend.
        table: From `probe`, or the `probes` of `compare`.
    """
    table = table.dropna()
    columns = table.columns.drop(["variable", "measure"])
    height = 0.8 / len(columns)
    for i, column in enumerate(columns):
        places = np.arange(len(table)) - 0.4 + (i + 0.5) * height
        axes.barh(places, table[column].clip(lower=0), height, label=column.replace("_", " the "))
    axes.set_yticks(range(len(table)), list(table["variable"] + ": " + table["measure"]))
    axes.set(xlim=(0, 1), ylim=(len(table) - 0.5, -0.5))
    axes.figure.legend(loc="outside lower center", ncols=len(columns))


def pb_space(axes: Axes, found: PBSpace) -> None:
    """Draw the learnt PBs as stars, the inference paths, and the PBs between as crosses.

    Args:
        axes: Where to draw.
        found: From `analysis.pb_space`.
    """
    parts = [found.learnt, found.between, *(path for _, path in found.paths)]
    space = project(np.concatenate(parts), 2)
    space = space._replace(axes=[name.replace("h", "pb") for name in space.axes])
    ends = np.cumsum([len(part) for part in parts])
    learnt, between, *paths = np.split(space.points, ends[:-1])
    style = {"alpha": 0.5, "linewidth": 0.8, "marker": ".", "markevery": [-1]}
    for (label, _), path in zip(found.paths, paths, strict=True):
        phase_space(axes, space, path, color=colour(label), **style)
    phase_space(axes, space, between, color="black", linestyle="", marker="x")
    for label, (name, point) in enumerate(zip(found.names, learnt, strict=True)):
        axes.plot(*point, "*", ms=14, color=colour(label), mec="black", label=plain(name))


def pb_generated(axes: Axes, found: PBSpace, channel: int | None = None) -> None:
    """Draw what the PBs between two labels generate, from blue for the first to red for the last.

    Args:
        axes: Where to draw.
        found: From `analysis.pb_space`.
        channel: The index of one sensor. The default draws a line for each.

    Raises:
        IndexError: If there is no such sensor.
    """
    generated = np.atleast_3d(found.generated)
    shown = generated if channel is None else generated[..., [channel]]
    for share, readings in zip(np.linspace(0, 1, len(shown)), shown, strict=True):
        lines = axes.plot(readings, color=(share, 0.35, 1 - share))
        lines[0].set_label(f"{share:.0%} of the way")
    axes.set(xlabel="step", ylabel="generated reading")
