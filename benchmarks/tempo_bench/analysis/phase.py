"""Trajectories of the hidden state."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tempo_bench.analysis.access import hidden_states
from tempo_bench.analysis.episodes import bind_agent, typical_laps
from tempo_env.registry import TaskLike, split_for
from tempo_env.util.checks import check_choice
from tempo_models.base.model import Model

MOST_LABELS = 6  # every ordered pair of these is followed


class PhaseSpace(NamedTuple):
    """States in two or three dimensions.

    Attributes:
        points: (…, dimensions) coordinates.
        axes: The name of each axis, which is empty if there are too few units to fill it.
        explained: Each axis's share of the variance.
    """

    points: np.ndarray
    axes: list[str]
    explained: np.ndarray


class Transients(NamedTuple):
    """What `switch_transients` finds.

    Attributes:
        paths: By the labels (before, after), the (time, dimensions) path from the switch on.
        space: The space that all paths lie in.
    """

    paths: dict[tuple[str, str], np.ndarray]
    space: PhaseSpace


def phase_space(states: ArrayLike, dimensions: int = 3) -> PhaseSpace:
    """Project states for a picture: onto the units if they fit, or else principal components.

    Args:
        states: (…, units).
        dimensions: 2 or 3.

    Returns:
        The projected states, with their axes.

    Raises:
        ValueError: If `dimensions` is neither 2 nor 3.
    """
    points = np.array(states, np.float64)
    dimensions, units = check_choice("dimensions", dimensions, (2, 3)), points.shape[-1]
    rows = points.reshape(-1, units)
    if units <= dimensions:
        names = [f"h{i + 1}" if i < units else "" for i in range(dimensions)]
        basis, variances = np.eye(units, dimensions), rows.var(axis=0)
    else:
        names = [f"PC{i + 1}" for i in range(dimensions)]
        rising_variances, components = np.linalg.eigh(np.cov(rows.T, bias=True))
        basis, variances = components[:, ::-1][:, :dimensions], rising_variances[::-1].clip(0)
        points = points - rows.mean(axis=0)
    shares = np.pad(variances, (0, dimensions))[:dimensions] / (variances.sum() or 1)
    return PhaseSpace(points @ basis, names, shares)


def switch_transients(
    model: Model, env: TaskLike, dimensions: int = 3, **conditions: Any
) -> Transients:
    """Show two noise-free laps of one label and then two of another, for the first six labels.

    Args:
        model: A fitted model with hidden states.
        env: An env id, an env or a `Task`, whose laps are those of `laps_of`.
        dimensions: 2 or 3.
        **conditions: As in `gym.make`.

    Returns:
        The hidden state's path after each switch.

    Raises:
        ValueError: If the model does not suit the task, or an argument is not allowed.
        Unavailable: If the model has no hidden states.
    """
    model, task = bind_agent(model, env, conditions)
    laps = typical_laps(task, split_for(env, None))
    named_laps = list(zip(model.label_names, laps, strict=True))[:MOST_LABELS]
    paths = {}
    for (before, first), (after, second) in product(named_laps, repeat=2):
        readings = np.concatenate([first, first, second, second])
        last_step_before = 2 * len(first) - 1
        paths[before, after] = hidden_states(model, readings[None])[0, last_step_before:]
    space = phase_space(np.concatenate(list(paths.values())), dimensions)
    ends = np.cumsum([len(path) for path in paths.values()])
    return Transients(dict(zip(paths, np.split(space.points, ends[:-1]), strict=True)), space)
