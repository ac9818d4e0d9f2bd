"""The page that `tempo analyze` writes: every analysis tool, on one model."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import rc_context

from tempo_bench import analysis
from tempo_bench.analysis import plots, stimuli
from tempo_bench.analysis.activity import bind
from tempo_bench.analysis.dynamics import Attractor
from tempo_bench.analysis.systems import has_state_vector
from tempo_bench.evaluation.evaluate import evaluate
from tempo_bench.report.page import Page
from tempo_bench.util.drawing import STYLE, panels, plain, shared_legend
from tempo_env.episodes.stream import sample
from tempo_env.tasks.base import BaseTask
from tempo_models.base.model import Matrix, Model

STEPS = 8000  # of episodes, for each tool
MOST_UNITS, MOST_LABELS, MOST_MATRICES, MOST_SIDE = 3, 4, 12, 128


class _Analysis:
    def __init__(self, model: Model, task: BaseTask, page: Page) -> None:
        self.model, self.task, self.page = model, task, page
        self.episodes = int(np.clip(STEPS / sample(task, 16, seed=0).lengths.mean(), 10, 200))
        self.labels, self.laps = model.label_names[:MOST_LABELS], analysis.laps_of(task)
        self.signals = analysis.activity(model, task, self.episodes)
        self.low, self.high = np.nanpercentile(self.signals["input"], [2, 98])
        units = [name for name in self.signals if name[0] == "h"]
        widest = sorted(units, key=lambda name: -np.nanstd(self.signals[name]))[:MOST_UNITS]
        self.units = [name for name in units if name in widest]

    def correlograms(self) -> None:
        """Cross-correlograms

        A peak at a positive lag means that the second signal follows the first. Unrelated signals
        with these autocorrelations stay in the grey band at 95% of lags.
        """
        others = ["input", "prediction", f"score {self.labels[-1]}", f"is {self.labels[-1]}"]
        pairs = [(unit, other) for unit in self.units for other in others]
        pairs += [(x, y) for x in ("input", "target") for y in ("prediction", others[2])]
        figure, grid = panels(len(pairs), 4, 1.7)
        for axes, (x, y) in zip(grid, pairs, strict=True):
            plots.correlogram(
                axes, analysis.cross_correlogram(self.signals[x], self.signals[y]), x, y
            )
        self.page.figure("correlograms", figure, "Of the hidden units, those that vary most.")

    def phase_space(self) -> None:
        """Phase space

        The hidden state over two noise-free laps of each label, from the moment of a switch (dot).
        """
        for dimensions in (2, 3):
            found = analysis.switch_transients(self.model, self.task, dimensions)
            if all(found.space.axes) or dimensions == 2:
                figure, grid = panels(len(self.labels), 4, 3.2, solid=dimensions == 3)
                for axes, label in zip(grid, self.labels, strict=True):
                    plots.transients(axes, found, label)
                shared_legend(figure)
                self.page.figure(f"phase_{dimensions}d", figure, f"In {dimensions} dimensions.")

    def special_inputs(self) -> None:
        """Special inputs

        The series span the task's range of readings. Outputs are above, and hidden units below.
        """
        low, high = self.low, self.high
        series = {
            "level": stimuli.level((low + high) / 2),
            "steps": stimuli.staircase([high, low, high], 21),
            "ramp": stimuli.ramp(low, high),
            "spikes": stimuli.spikes(high, low),
            "sine": stimuli.sine((low + high) / 2, (high - low) / 2),
        }
        outputs = ["input", "prediction", *(f"score {name}" for name in self.labels)]
        figure, grid = panels(len(series) * (1 + bool(self.units)), len(series), 1.9)
        for i, (title, readings) in enumerate(series.items()):
            found = analysis.respond(self.model, readings)
            found = {name: found[name] for name in outputs + self.units}
            for axes, names in zip(grid[i :: len(series)], (outputs, self.units), strict=False):
                plots.signals(axes, found, names)
            grid[i].set_title(title)
        shared_legend(figure)
        self.page.figure("special_inputs", figure, "Each series starts from the resting state.")

    def weights(self) -> None:
        """Weights

        Hinton plots, from columns to rows. Area is size; black is negative, and grey positive.
        """
        matrices = list(self.model.weights().items())
        if not matrices:
            raise analysis.Unavailable(f"{self.model.name} has no weights")
        figure, grid = panels(min(len(matrices), MOST_MATRICES), 3, 3.4)
        for axes, (name, (values, rows, columns)) in zip(grid, matrices, strict=False):
            corner = slice(MOST_SIDE)
            plots.hinton(axes, Matrix(values[corner, corner], rows[corner], columns[corner]))
            axes.set_title(plain(name) + " (top left part)" * (max(values.shape) > MOST_SIDE))
        self.page.figure("weights", figure, f"{len(grid)} of {len(matrices)} matrices.")

    def lesions(self) -> None:
        """Lesions

        Each matrix, each unit and the largest single weights are set to zero in turn, on a copy,
        and scored on the same test episodes.
        """
        table = analysis.lesion_sweep(self.model, self.task, episodes=self.episodes)
        figure, grid = panels(2, 2, 3.2)
        for axes, harm in zip(grid, ("accuracy_drop", "mse_rise"), strict=True):
            plots.lesions(axes, table, harm)
        self.page.figure("lesions", figure, "What harms the category, and what the prediction.")
        self.page.table(_text(table), "All lesions", folded=True)
        if not table["lesion"].str.startswith("unit ").any():
            self.page.text("Missing: lesions of units, since no weights are named for them.")

    def attractors(self) -> None:
        """Attractors

        Searches start from states that the task brings about, so others may exist. A time constant
        is in steps, and negative if the point repels. A positive exponent means chaos.
        """
        model, page = self.model, self.page
        starts = analysis.visited_states(
            model, self.task, 12 if has_state_vector(model) <= 128 else 4
        )
        maps = {
            f"reading held at {level:.2f}": (analysis.driven(model, level), starts[:, :-1])
            for level in np.linspace(self.low, self.high, 3)
        } | {"closed loop": (analysis.closed_loop(model), starts)}
        figure, grid = panels(len(maps), 4, 2.6)
        rows = []
        for axes, (name, system) in zip(grid, maps.items(), strict=True):
            points = analysis.fixed_points(*system)
            plots.eigenvalues(axes, points)
            axes.set_title(name)
            rows += [[name, p.kind, abs(p.eigenvalues[0]), p.time_constants[0]] for p in points]
            rows += [] if points else [[name, "none found", np.nan, np.nan]]
        page.table(
            _text(
                pd.DataFrame(rows, columns=["input", "fixed point", "largest |λ|", "time constant"])
            )
        )
        page.figure("eigenvalues", figure, "Eigenvalues, in one colour for each fixed point.")

        maps = {
            f"laps of {label}": (analysis.driven(model, lap), starts[:, :-1])
            for label, lap in zip(self.labels, self.laps, strict=False)
        } | {"closed loop": maps["closed loop"]}
        steps, rows = int(np.clip(4 * max(map(len, self.laps)), 600, 4000)), []
        figure, grid = panels(len(maps), 4, 2.8)
        for axes, (name, system) in zip(grid, maps.items(), strict=True):
            found: list[Attractor] = analysis.attractors(*system, steps)
            plots.attractors(axes, found)
            axes.set_title(plain(name))
            rows += [[name, one.kind, one.period, one.exponent, len(one.starts)] for one in found]
        batch = sample(self.task, 16, seed=0)
        noisy = analysis.driven(model, batch.readings[:, :-1][batch.labels >= 0])
        exponent = np.median(analysis.lyapunov(noisy, starts[:, :-1], 500))
        rows.append(["the task's own episodes", "–", np.nan, exponent, len(starts)])
        names = ["input", "attractor", "period", "largest Lyapunov exponent", "starts"]
        page.table(_text(pd.DataFrame(rows, columns=names)))
        page.figure("attractors", figure, "Where the state ends up.")
        if hasattr(model, "pb"):
            page.text(f"The PB is held at that of {self.labels[0]}.")

    def probes(self) -> None:
        """Linear probes

        Ridge regressions on the hidden state, fitted on training episodes and scored on test
        episodes. A dash means that the variable is constant here.
        """
        table = analysis.probe(self.model, self.task, self.episodes)
        near, far = self.task.conditions.distance
        if near == far:
            varied = [round(0.9 * near, 3), round(1.1 * near, 3)]
            extra = analysis.probe(
                self.model, self.task, self.episodes, 0, ("distance",), distance=varied
            )
            table = pd.concat([table, extra.assign(variable=f"distance in {varied}")])
        figure, (axes,) = panels(1, 1, 2.6)
        plots.probes(axes, table)
        self.page.table(_text(table))
        self.page.figure("probes", figure, "A negative R² is drawn as 0.")

    def pb_space(self) -> None:
        """PB space

        Learnt vectors (stars), inference paths that end in a dot, and what the points between the
        first and the last label's vectors (crosses) generate in closed loop.
        """
        found = analysis.pb_space(self.model, self.task)
        figure, (left, right) = panels(2, 2, 3.4)
        plots.pb_space(left, found)
        plots.pb_generated(right, found)
        shared_legend(figure)
        self.page.figure("pb_space", figure, "Each generation is cued with half a lap.")


def _text(table: pd.DataFrame) -> pd.DataFrame:
    def cell(value: object) -> object:
        return ("–" if np.isnan(value) else f"{value:.3g}") if isinstance(value, float) else value

    return table.map(cell).rename(columns=lambda name: name.replace("_", " "))


def write_analysis(model: Model, task: BaseTask, path: Path, name: str) -> None:
    """A tool that the model cannot support leaves a note of what is missing."""
    model, task = bind(model, task, {})
    scores = evaluate(model, task, task.for_split("test").n_episodes or 200)
    settings = ", ".join(f"{key}={value}" for key, value in model.settings.items())
    page = Page(
        name,
        f"{model.name}({settings}). On test episodes its mse is {scores.mse:.3g} (copying: "
        f"{scores.copy_mse:.3g}), its step accuracy {scores.step_accuracy:.3f} and its final "
        f"accuracy {scores.final_accuracy:.3f}.",
    )
    if model.acts and task.conditions.controls:
        page.text("It steers only where it is scored; elsewhere its controls are held at 0.")
    tools = _Analysis(model, task, page)
    with rc_context(STYLE):  # type: ignore[arg-type]
        for tool in (
            tools.correlograms, tools.phase_space, tools.special_inputs, tools.weights,
            tools.lesions, tools.attractors, tools.probes, *[tools.pb_space] * hasattr(model, "pb"),
        ):  # fmt: skip
            page.section(*str(tool.__doc__).split("\n\n", 1))
            try:
                tool()
            except analysis.Unavailable as reason:
                page.text(f"Missing: {reason}.")
    page.write(path)
