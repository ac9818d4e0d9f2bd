"""The RNNPB's space of parametric biases (PBs)."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist, squareform

from tempo_bench.analysis.access import Unavailable, has_parametric_biases
from tempo_bench.analysis.episodes import batches, bind_agent, scored_split, typical_laps
from tempo_bench.evaluation.adapter import adapt
from tempo_env.registry import TaskLike, split_for
from tempo_env.util.checks import check_int
from tempo_models.base.model import Model

BLENDS = 5  # PBs from one learnt PB to another, those two included


class PBSpace(NamedTuple):
    """What `pb_space` finds.

    Attributes:
        names: The labels.
        learnt: (labels, pb_size), each label's PB.
        paths: For each episode, its label and the (time, pb_size) PBs that were inferred in it.
        between: (5, pb_size) PBs on the line between two learnt ones.
        generated: The (5, time) readings that those give in closed loop; with `sensors`,
            (5, time, channels).
    """

    names: list[str]
    learnt: np.ndarray
    paths: list[tuple[int, np.ndarray]]
    between: np.ndarray
    generated: np.ndarray


def pb_space(
    model: Model,
    env: TaskLike,
    episodes: int = 24,
    seed: int = 0,
    ends: tuple[int, int] = (0, -1),
    **conditions: Any,
) -> PBSpace:
    """Follow the inferred PB through test episodes, and generate from PBs between two labels'.

    Each of five blends of two learnt PBs sees the same blend of the first half of those labels'
    laps, and then generates a lap.

    Args:
        model: A fitted `rnnpb`.
        env: An env id, an env or a `Task`. If it was made for a split, that split is used.
        episodes: How many paths, each over one presentation.
        seed: Which episodes.
        ends: The indices of the two labels.
        **conditions: As in `gym.make`.

    Returns:
        The learnt PBs, the paths, the blends and what they generate.

    Raises:
        ValueError: If the model does not suit the task, or an argument is not allowed.
        Unavailable: If the model has no parametric biases.
    """
    model, task = bind_agent(model, env, conditions)
    if not has_parametric_biases(model):
        raise Unavailable(f"{model.name} has no parametric biases")
    learnt = model.weights()["pb"].values.copy()
    first, last = (check_int("each of ends", end, -len(learnt), len(learnt) - 1) for end in ends)

    paths = []
    for batch in batches(task.with_conditions(presentations=1), scored_split(env), episodes, seed):
        inferred = model.states(batch.inputs, batch.lengths)["pb"]
        paths += [(int(batch.labels[i, 0]), inferred[i, :n]) for i, n in enumerate(batch.lengths)]

    laps = typical_laps(task, split_for(env, None))
    steps = min(len(laps[first]), len(laps[last]))
    half_laps = [laps[label][: (steps + 1) // 2] for label in (first, last)]
    shares = np.linspace([1, 0], [0, 1], BLENDS)
    between, cues = shares @ learnt[[first, last]], np.tensordot(shares, half_laps, 1)
    generated = adapt(model).generate_from(between, steps, cues)
    if task.has_channel_axis:
        generated = np.atleast_3d(generated)
    return PBSpace(model.label_names, learnt, paths, between, generated)


def neighbourhood_preservation(before: ArrayLike, after: ArrayLike, neighbours: int = 5) -> float:
    """The share of each point's nearest neighbours that are its nearest after a mapping too.

    Distances are Mahalanobis's, so a linear change of either space does not matter.

    Args:
        before, after: (n, dimensions), the same points in two spaces.
        neighbours: How many of each point's neighbours count.

    Returns:
        A share from 0 to 1. By chance it is `neighbours` / (n − 1).

    Raises:
        ValueError: If the spaces have different numbers of points, or too few.
    """
    near_before, near_after = (_is_neighbour(space, neighbours) for space in (before, after))
    if near_before.shape != near_after.shape:
        raise ValueError(f"before has {len(near_before)} points, but after has {len(near_after)}")
    return float((near_before & near_after).sum() / near_before.sum())


def _is_neighbour(space: ArrayLike, neighbours: int) -> np.ndarray:
    """(n, n), true where the column's point is among the nearest to the row's."""
    points = np.asarray(space, np.float64)
    check_int("neighbours", neighbours, 1, len(points) - 1)
    metric = np.linalg.pinv(np.atleast_2d(np.cov(points.T)))
    distances = squareform(pdist(points, "mahalanobis", VI=metric))
    np.fill_diagonal(distances, np.inf)
    ranks = distances.argsort(axis=1).argsort(axis=1)
    return ranks < neighbours
