"""The figures of trained networks. Where the paper shows one network, this is seed 0."""

import numpy as np
from matplotlib.figure import Figure

from tempo_bench import analysis
from tempo_bench.analysis import plots, stimuli
from tempo_bench.papers.networks import OBJECTS, SPEEDS, WALL
from tempo_bench.papers.objects import Speeds
from tempo_bench.papers.rnnpb import learnt_map
from tempo_bench.papers.setups import Drawn
from tempo_bench.papers.sinusoids import RANGES
from tempo_bench.papers.wall import HIGH_HUMP, HOLLOW, LOW_HUMP, unit_roles, with_paper_names
from tempo_bench.util.drawing import colour, panels, shared_legend
from tempo_models.base.model import Matrix, Model

OUTPUTS, HIDDEN = ("I", "OP", "OC1", "OC2"), ("H1", "H2")


def wall_figures(model: Model) -> Drawn:
    """Figures 10 to 15, of one network that was trained on the wall."""
    units, signals = unit_roles(model)
    figure, grid = panels(4, 2, 2)
    for i, lap in enumerate(analysis.laps_of(WALL, steps=64)):
        found = with_paper_names(analysis.respond(model, lap), units)
        plots.signals(grid[i], found, OUTPUTS)
        plots.signals(grid[2 + i], found, HIDDEN)
        grid[i].plot(lap, "k*", ms=4)
        grid[i].set_title(f"P{i + 1}")
    shared_legend(figure)
    yield 10, figure, "Output units (above) and hidden units (below) on each wall, without noise."

    for number, others in ((11, ("OP", "OC1", "OC2")), (12, ("I", "OD2"))):
        pairs = [(unit, other) for unit in HIDDEN for other in others]
        figure, grid = panels(len(pairs), len(others), 1.9)
        for axes, (x, y) in zip(grid, pairs, strict=True):
            plots.correlogram(axes, analysis.cross_correlogram(signals[x], signals[y], 50), x, y)
        yield (
            number,
            figure,
            "Cross-correlograms over 1,000 alternating walls, each from its start.",
        )

    weights = {name: matrix.values for name, matrix in model.weights().items()}
    order = [int(unit[1:]) - 1 for unit in units]
    hidden = np.hstack([weights["input"], weights["recurrent"][:, order], weights["bias"]])[order]
    output = np.hstack([weights["readout"][:, order], weights["readout_bias"]])
    figure, (left, right) = panels(2, 2, 2.4)
    plots.hinton(left, Matrix(hidden, list(HIDDEN), ["I", "H1 before", "H2 before", "bias"]))
    plots.hinton(right, Matrix(output, list(OUTPUTS[1:]), [*HIDDEN, "bias"]))
    yield 13, figure, "Hinton plot of the weights. Black is negative, and grey positive."

    for number, first in ((14, HOLLOW), (15, HIGH_HUMP)):
        found = with_paper_names(
            analysis.respond(model, stimuli.staircase([first, LOW_HUMP], 40)), units
        )
        figure, grid = panels(2, 2, 2.2)
        for axes, names in zip(grid, (OUTPUTS, HIDDEN), strict=True):
            plots.signals(axes, found, names)
        shared_legend(figure)
        yield number, figure, f"Output and hidden units under a signal of {first:g}, and then 0.68."


def object_figures(model: Model, speeds: Speeds) -> Drawn:
    """Figures 18 and 19, over all seeds, and figure 20, of one network."""

    def bars(series: dict[str, tuple[np.ndarray, str]], label: str) -> Figure:
        figure = Figure((11, 3), layout="constrained")
        axes, width = figure.add_subplot(), 6 / len(series)
        for i, (name, (values, fill)) in enumerate(series.items()):
            places = np.array(SPEEDS) + width * (i - (len(series) - 1) / 2)
            error = values.std(axis=1, ddof=1) / np.sqrt(values.shape[1])
            axes.bar(
                places,
                values.mean(axis=1),
                width,
                yerr=error,
                fc=fill,
                ec="black",
                lw=0.6,
                ecolor=colour(3),
                label=name,
            )
        axes.set(xticks=SPEEDS, xlabel="steps per lap", ylabel=label)
        figure.legend(loc="outside lower center", ncols=3)
        return figure

    note = "Means over seeds, with standard errors."
    error = bars({"trained on varied speeds": (speeds.mse, "0.6")}, "mse")
    yield 18, error, f"The prediction's error by steps per lap. {note}"
    ways = {
        "varied speeds": (speeds.varied, "black"),
        "varied speeds, category only": (speeds.category_only, "0.6"),
        "trained at the test speed": (speeds.fixed, "white"),
    }
    yield 19, bars(ways, "final accuracy"), f"Categorisation by steps per lap. {note}"

    found = analysis.switch_transients(model, OBJECTS)
    figure, grid = panels(3, 3, 3.4, solid=True)
    for axes, label in zip(grid, model.label_names, strict=True):
        plots.transients(axes, found, label)
    shared_legend(figure)
    yield (
        20,
        figure,
        "The three hidden units on each object, after each other object (from the dot).",
    )


def sinusoid_figure(model: Model) -> Figure:
    """One network's learnt PBs, coloured by each parameter of the sinusoids."""
    parameters, pbs = learnt_map(model)
    figure, grid = panels(3, 3, 3.8, solid=True)
    for axes, name, values in zip(grid, RANGES, parameters.T, strict=True):
        figure.colorbar(
            axes.scatter(*pbs.T, c=values, depthshade=False),
            ax=axes,
            shrink=0.6,
            location="bottom",
            label=name,
        )
        axes.set_box_aspect(None, zoom=0.75)
        axes.set(xlabel="pb1", ylabel="pb2", zlabel="pb3")
    return figure
