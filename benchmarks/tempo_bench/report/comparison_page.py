"""The page that `tempo analyze` writes for two models."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib import rc_context

from tempo_bench.analysis import plots
from tempo_bench.analysis.comparison import NAMES, Comparison, compare
from tempo_bench.analysis.similarity import DELAYS, MODES
from tempo_bench.report.model_page import as_text, described
from tempo_bench.report.page import Page
from tempo_bench.util.drawing import STYLE, panels
from tempo_env.registry import TaskLike
from tempo_models.base.model import Model


def write_comparison(
    first: Model,
    second: Model,
    env: TaskLike | None,
    path: Path,
    names: tuple[str, str],
    **conditions: Any,
) -> None:
    """Write the page. What a model cannot support leaves a note of what is missing.

    Args:
        first, second, env, **conditions: As in `analysis.compare`.
        path: The HTML file.
        names: What to call the models, such as the names of their files.

    Raises:
        ValueError: If the models do not share a task.
    """
    found = compare(first, second, env, **conditions)
    page = Page(" and ".join(names), f"Two models on the same {found.episodes} test episodes.")
    for letter, name, model in zip(NAMES, names, (first, second), strict=True):
        page.text(f"{letter} is {name}: {described(model)}.")
    ours, theirs = (list(model.record.task.parsed_conditions.angles) for model in (first, second))
    if ours != theirs and "sensors" not in conditions:
        page.text(
            f"Each sees the episodes through its own sensors, A at {ours}° and B at {theirs}°, so "
            "they predict different readings. The probes' targets are those for "
            f"{'B' if len(theirs) > len(ours) else 'A'}'s sensors."
        )
    for what, reason in found.missing.items():
        page.text(f"Missing: {what}, since {reason}.")

    page.section("Scores", "The copy mse is that of repeating the last reading.")
    page.table(as_text(found.scores))
    with rc_context(STYLE):  # type: ignore[arg-type]
        if len(found.probes):
            _add_probes(page, found.probes)
        if len(found.similarity):
            _add_similarity(page, found)
    page.write(path)


def _add_probes(page: Page, table: pd.DataFrame) -> None:
    page.section(
        "Linear probes",
        "Ridge regressions on each hidden state and on the current readings alone, with the same "
        "targets and episodes for both models. A dash means that the variable is constant here.",
    )
    page.table(as_text(table))
    figure, (axes,) = panels(1, 1, 3.2)
    plots.probes(axes, table)
    page.figure("probes", figure, "A negative R² is drawn as 0.")


def _add_similarity(page: Page, found: Comparison) -> None:
    page.section(
        "Similarity",
        "Linear CKA compares the geometry of the hidden states: 1 is the same up to rotation and "
        "scale, and 0 is unrelated. The dynamical distance compares how they move: 0 is the same "
        f"dynamics in any basis. A linear map is fitted to each network's last {DELAYS} states and "
        "its readings (delay-embedded DMD with control), and the distance is the mean gap from "
        f"each map's {MODES} largest eigenvalues to their best partners among the other's.",
    )
    page.table(as_text(found.similarity))
    page.text(
        "The first row is the result, and the others give it a scale. In different episodes, CKA "
        "shows what chance and the time since the start explain. The readings alone are a model "
        "without memory. A distance no larger than a model's own between two halves of the "
        "episodes may be sampling error."
    )
    figure, (axes,) = panels(1, 1, 4)
    plots.modes(axes, found.modes)
    page.figure("modes", figure, "Large marks are the slowest modes, which lie nearest the circle.")
