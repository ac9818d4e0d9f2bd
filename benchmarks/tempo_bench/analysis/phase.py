"""Trajectories of the hidden state."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tempo_bench.analysis.activity import bind, hidden_states, laps_of
from tempo_env.registry import TaskLike
from tempo_env.util.checks import check_choice
from tempo_models.base.model import Model

MOST_LABELS = 6  # whose every ordered pair is followed


class PhaseSpace(NamedTuple):
    """(…, dimensions) `points`, the name of each axis, and its share of the variance."""

    points: np.ndarray
    axes: list[str]
    explained: np.ndarray


class Transients(NamedTuple):
    """`paths[before, after]` is the (time, dimensions) path from the switch on, in `space`."""

    paths: dict[tuple[str, str], np.ndarray]
    space: PhaseSpace


def phase_space(states: ArrayLike, dimensions: int = 3) -> PhaseSpace:
    """(…, units) states in 2 or 3 dimensions: the units if they fit, else principal components."""
    points, dimensions = (
        np.array(states, np.float64),
        check_choice("dimensions", dimensions, (2, 3)),
    )
    rows, units = points.reshape(-1, points.shape[-1]), points.shape[-1]
    names = [f"h{i + 1}" if i < units else "" for i in range(dimensions)]
    basis, variances = np.eye(units, dimensions), rows.var(axis=0)
    if units > dimensions:
        variances, vectors = np.linalg.eigh(np.cov(rows.T, bias=True))
        points, basis = points - rows.mean(axis=0), vectors[:, ::-1][:, :dimensions]
        variances, names = variances[::-1].clip(0), [f"PC{i + 1}" for i in range(dimensions)]
    shares = np.pad(variances, (0, dimensions))[:dimensions] / (variances.sum() or 1)
    return PhaseSpace(points @ basis, names, shares)


def switch_transients(
    model: Model, env: TaskLike, dimensions: int = 3, **conditions: Any
) -> Transients:
    """Show two noise-free laps of one label and then two of another, for the first six labels."""
    model, task = bind(model, env, conditions)
    laps = dict(zip(model.label_names[:MOST_LABELS], laps_of(task), strict=False))
    paths = {}
    for before, first in laps.items():
        for after, second in laps.items():
            readings = np.concatenate([first, first, second, second])
            paths[before, after] = hidden_states(model, readings[None])[0, 2 * len(first) - 1 :]
    space = phase_space(np.concatenate(list(paths.values())), dimensions)
    parts = np.split(space.points, np.cumsum([len(path) for path in paths.values()])[:-1])
    return Transients(dict(zip(paths, parts, strict=True)), space)
