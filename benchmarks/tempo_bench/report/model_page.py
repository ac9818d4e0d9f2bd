"""The page that `tempo analyze` writes: every analysis tool, on one model."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import rc_context

from tempo_bench import analysis
from tempo_bench.analysis import plots, stimuli
from tempo_bench.analysis.access import as_system, has_parametric_biases
from tempo_bench.analysis.dynamics import Map
from tempo_bench.analysis.episodes import batches, bind_agent, typical_laps
from tempo_bench.analysis.lesions import ONE_OF_SEVERAL_SENSORS, UNIT
from tempo_bench.evaluation.evaluate import evaluate
from tempo_bench.report.page import Page
from tempo_bench.util.drawing import STYLE, panels, plain, shared_legend
from tempo_env.episodes.stream import Stream
from tempo_env.tasks.base import BaseTask
from tempo_models.base.abilities import Matrix, channel_names
from tempo_models.base.model import Model

STEPS = 8000  # of episodes, for each tool
MOST_UNITS, MOST_LABELS, MOST_MATRICES = 3, 4, 12
MOST_SIDE = 128  # rows or columns in a Hinton plot
LARGE_STATE = 128  # numbers; the search for attractors then has fewer starts
# A step of the search for fixed points costs the cube of the state's size.
HUGE_STATE = 512  # that search then has one start
LARGEST_SEARCHED_STATE = 2048
SAMPLE = 16  # episodes that stand for the task

Systems = dict[str, tuple[Map, np.ndarray]]  # by title, a map and its starts


class _Sections:
    """Each public method adds a section. Its docstring is the section's title and opening text."""

    def __init__(self, model: Model, task: BaseTask, page: Page) -> None:
        self.model, self.task, self.page = model, task, page
        mean_length = Stream(task.for_seed(0), 0).lengths(SAMPLE).mean()
        self.episodes = int(np.clip(STEPS / mean_length, 10, 200))
        self.labels = model.label_names[:MOST_LABELS]
        self.channels = task.layout.channels
        self.signals = analysis.activity(model, task, self.episodes)
        inputs = [self.signals[name] for name in channel_names("input", self.channels)]
        self.low, self.high = np.nanpercentile(inputs, [2, 98], axis=(1, 2))
        units = [name for name in self.signals if UNIT.fullmatch(name)]
        widest = sorted(units, key=lambda name: -np.nanstd(self.signals[name]))[:MOST_UNITS]
        self.units = [name for name in units if name in widest]

    def _for_each_sensor(self, name: str) -> list[str]:
        """The signal that a name stands for at each sensor."""
        if name in ("input", "prediction", "target"):
            return channel_names(name, self.channels)
        return [name] * self.channels

    def correlograms(self) -> None:
        """Cross-correlograms

        A peak at a positive lag means that the second signal follows the first. Unrelated signals
        with these autocorrelations stay in the grey band at 95% of lags.
        """
        score, truth = f"score {self.labels[-1]}", f"is {self.labels[-1]}"
        pairs = [(x, y) for x in self.units for y in ("input", "prediction", score, truth)]
        pairs += [(x, y) for x in ("input", "target") for y in ("prediction", score)]
        figure, grid = panels(len(pairs), 4, 1.7)
        for axes, (x, y) in zip(grid, pairs, strict=True):
            at_each_sensor = zip(self._for_each_sensor(x), self._for_each_sensor(y), strict=True)
            curves = [
                analysis.cross_correlogram(self.signals[first], self.signals[second])
                for first, second in dict.fromkeys(at_each_sensor)
            ]
            plots.correlogram(axes, curves, x, y)
        caption = "Of the hidden units, those that vary most."
        if self.channels > 1:
            plots.sensor_key(grid, self.task.conditions.angles)
            caption += " Inputs, targets and predictions have a line for each sensor."
        self.page.figure("correlograms", figure, caption)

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
        responses = {title: analysis.respond(self.model, one) for title, one in series.items()}
        inputs, predictions = map(self._for_each_sensor, ("input", "prediction"))
        scores = [f"score {name}" for name in self.labels]
        caption = "Each series starts from the resting state."
        if self.channels == 1:
            rows = [inputs + predictions + scores, self.units]
        else:
            self._sensor_responses(responses, inputs, predictions)
            rows = [scores, self.units]

        rows = [names for names in rows if names]
        shown = inputs + predictions + scores + self.units
        figure, grid = panels(len(rows) * len(series), len(series), 1.9)
        for column, (title, response) in enumerate(responses.items()):
            for axes, names in zip(grid[column :: len(series)], rows, strict=True):
                plots.signals(axes, {name: response[name] for name in shown}, names)
            grid[column].set_title(title)
        shared_legend(figure)
        self.page.figure("special_inputs", figure, caption)

    def _sensor_responses(
        self, responses: dict[str, dict[str, np.ndarray]], inputs: list[str], predictions: list[str]
    ) -> None:
        """Several sensors' inputs and predictions, which would crowd the other outputs."""
        figure, grid = panels(2 * len(responses), len(responses), 1.9)
        for column, (title, response) in enumerate(responses.items()):
            above, below = grid[column :: len(responses)]
            plots.signals(above, response, inputs)
            plots.signals(below, response, predictions)
            above.set_title(title)
            below.sharey(above)
            below.autoscale()
        grid[0].set_ylabel("input")
        grid[len(responses)].set_ylabel("prediction")
        plots.sensor_key(grid, self.task.conditions.angles)
        self.page.figure("special_readings", figure, "Each sensor's series spans its own range.")

    def weights(self) -> None:
        """Weights

        Hinton plots, from columns to rows. Area is size; black is negative, and grey positive.
        """
        matrices = self.model.weights()
        if not matrices:
            raise analysis.Unavailable(f"{self.model.name} has no weights")
        figure, grid = panels(min(len(matrices), MOST_MATRICES), 3, 3.4)
        for axes, (name, (values, rows, columns)) in zip(grid, matrices.items(), strict=False):
            corner = slice(MOST_SIDE)
            plots.hinton(axes, Matrix(values[corner, corner], rows[corner], columns[corner]))
            is_cut = max(values.shape) > MOST_SIDE
            axes.set_title(plain(name) + (" (top left part)" if is_cut else ""))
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
        self.page.table(as_text(table), "All lesions", folded=True)
        if not table["lesion"].str.startswith("unit ").any():
            self.page.text("Missing: lesions of units, since no weights are named for them.")
        of_sensors = table[table["lesion"].str.fullmatch(ONE_OF_SEVERAL_SENSORS)]
        if len(of_sensors):
            self.page.table(as_text(of_sensors), "Each sensor cut off from the hidden units")
        elif self.channels > 1:
            self.page.text("Missing: lesions of sensors, since no weights are named for them.")

    def attractors(self) -> None:
        """Attractors

        Searches start from states that the task brings about, so others may exist. A time constant
        is in steps, and negative if the point repels. A positive exponent means chaos.
        """
        model, task = self.model, self.task
        size = as_system(model).state_size
        starts = analysis.visited_states(model, task, 12 if size <= LARGE_STATE else 4)
        states, closed_loop = starts[:, :size], (analysis.closed_loop(model), starts)

        levels = np.linspace(self.low, self.high, 3)
        titles = [f"readings held {height}" for height in ("low", "midway", "high")]
        if self.channels == 1:
            titles = [f"reading held at {level:.2f}" for level in levels[:, 0]]
        held = {
            title: (analysis.driven(model, level), states)
            for title, level in zip(titles, levels, strict=True)
        }
        if size <= LARGEST_SEARCHED_STATE:
            self._fixed_points(held | {"closed loop": closed_loop}, size > HUGE_STATE)
        else:
            self.page.text(
                f"Missing: eigenvalues, since a state of {size:,} numbers makes the search for "
                "fixed points slow; analysis.fixed_points does it."
            )

        laps = typical_laps(task)
        circling = {
            f"laps of {label}": (analysis.driven(model, lap), states)
            for label, lap in zip(self.labels, laps, strict=False)
        }
        steps = int(np.clip(4 * max(map(len, laps)), 600, 4000))
        self._orbits(circling | {"closed loop": closed_loop}, steps, states)
        if has_parametric_biases(model):
            self.page.text(f"The PB is held at that of {self.labels[0]}.")

    def _fixed_points(self, systems: Systems, has_one_start: bool) -> None:
        figure, grid = panels(len(systems), 4, 2.6)
        rows = []
        for axes, (title, (step, starts)) in zip(grid, systems.items(), strict=True):
            points = analysis.fixed_points(step, starts[:1] if has_one_start else starts)
            plots.eigenvalues(axes, points)
            axes.set_title(title)
            rows += [[title, p.kind, abs(p.eigenvalues[0]), p.time_constants[0]] for p in points]
            if not points:
                rows.append([title, "none found", np.nan, np.nan])
        columns = ["input", "fixed point", "largest |λ|", "time constant"]
        self.page.table(as_text(pd.DataFrame(rows, columns=columns)))
        self.page.figure("eigenvalues", figure, "Eigenvalues, in one colour for each fixed point.")

    def _orbits(self, systems: Systems, steps: int, states: np.ndarray) -> None:
        figure, grid = panels(len(systems), 4, 2.8)
        rows = []
        for axes, (title, (step, starts)) in zip(grid, systems.items(), strict=True):
            found = analysis.attractors(step, starts, steps)
            plots.attractors(axes, found)
            axes.set_title(plain(title))
            rows += [[title, a.kind, a.period, a.exponent, len(a.starts)] for a in found]

        episodes = batches(self.task, "train", SAMPLE, seed=0)
        readings = np.concatenate([batch.inputs[batch.inside] for batch in episodes])
        exponents = analysis.lyapunov(analysis.driven(self.model, readings), states, 500)
        rows.append(["the task's own episodes", "–", np.nan, np.median(exponents), len(states)])
        columns = ["input", "attractor", "period", "largest Lyapunov exponent", "starts"]
        self.page.table(as_text(pd.DataFrame(rows, columns=columns)))
        self.page.figure("attractors", figure, "Where the state ends up.")

    def probes(self) -> None:
        """Linear probes

        Ridge regressions on the hidden state, fitted on training episodes and scored on test
        episodes. A dash means that the variable is constant here.
        """
        table = analysis.probe(self.model, self.task, self.episodes)
        missing = table.attrs["missing"]
        near, far = self.task.conditions.distance
        if near == far:
            varied = [round(0.9 * near, 3), round(1.1 * near, 3)]
            extra = analysis.probe(
                self.model, self.task, self.episodes, variables=("distance",), distance=varied
            )
            table = pd.concat([table, extra.assign(variable=f"distance in {varied}")])
        figure, (axes,) = panels(1, 1, 2.6)
        plots.probes(axes, table)
        self.page.table(as_text(table))
        self.page.figure("probes", figure, "A negative R² is drawn as 0.")
        for variable, reason in missing.items():
            self.page.text(f"Missing: the {variable}, since {reason}.")

    def pb_space(self) -> None:
        """PB space

        Learnt vectors (stars), inference paths that end in a dot, and what the points between the
        first and the last label's vectors (crosses) generate in closed loop.
        """
        found = analysis.pb_space(self.model, self.task)
        figure, grid = panels(2 if self.channels == 1 else 1, 2, 3.4)
        plots.pb_space(grid[0], found)
        if self.channels == 1:
            plots.pb_generated(grid[1], found)
        else:
            shared_legend(figure)
            self.page.figure("pb_paths", figure, "The PBs.")
            figure, grid = panels(self.channels, 6, 1.8)
            for channel, angle in enumerate(self.task.conditions.angles):
                plots.pb_generated(grid[channel], found, channel)
                grid[channel].set_title(f"sensor {channel + 1}: {angle:.3g}°")
        shared_legend(figure)
        self.page.figure("pb_space", figure, "Each generation is cued with half a lap.")


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """A table as a page shows it: three digits, a dash for NaN, and spaces in its headings."""

    def cell(value: object) -> object:
        return ("–" if np.isnan(value) else f"{value:.3g}") if isinstance(value, float) else value

    return table.map(cell).rename(columns=lambda name: name.replace("_", " "))


def described(model: Model) -> str:
    """A model's name and settings."""
    settings = ", ".join(f"{key}={value}" for key, value in model.settings.items())
    return f"{model.name}({settings})"


def write_analysis(model: Model, task: BaseTask, path: Path, name: str) -> None:
    """Write the page. A tool that the model cannot support leaves a note of what is missing.

    Args:
        model: A fitted zoo model, or one from `from_torch`.
        task: What it is shown.
        path: The HTML file.
        name: The page's title.

    Raises:
        ValueError: If the model does not suit the task.
    """
    model, task = bind_agent(model, task, {})
    scores = evaluate(model, task, task.for_split("test").n_episodes or 200)
    page = Page(
        name,
        f"{described(model)}. On test episodes its mse is {scores.mse:.3g} (copying: "
        f"{scores.copy_mse:.3g}), its step accuracy {scores.step_accuracy:.3f} and its final "
        f"accuracy {scores.final_accuracy:.3f}.",
    )
    if task.has_channel_axis:
        angles = ", ".join(f"{angle:.3g}°" for angle in task.conditions.angles)
        page.text(f"Its sensors, counted from 1, point at {angles}.")
    if model.acts and task.conditions.controls:
        page.text("It steers only where it is scored; elsewhere its controls are held at 0.")

    sections = _Sections(model, task, page)
    wanted = [
        sections.correlograms,
        sections.phase_space,
        sections.special_inputs,
        sections.weights,
        sections.lesions,
        sections.attractors,
        sections.probes,
    ]
    if has_parametric_biases(model):
        wanted.append(sections.pb_space)
    with rc_context(STYLE):  # type: ignore[arg-type]
        for section in wanted:
            page.section(*str(section.__doc__).split("\n\n", 1))
            try:
                section()
            except analysis.Unavailable as reason:
                page.text(f"Missing: {reason}.")
    page.write(path)
