"""The RNNPB's space of parametric biases."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist, squareform

from tempo_bench.analysis.activity import Unavailable, bind, episode_count, laps_of
from tempo_env.episodes.stream import sample
from tempo_env.registry import TaskLike
from tempo_env.util.checks import check_int
from tempo_models.base.model import Model
from tempo_models.zoo.rnnpb import RNNPB


class PBSpace(NamedTuple):
    """The `learnt` PB of each of `names`; inference `paths`, each with its episode's label; and
    what the PBs `between` two learnt ones have `generated` in closed loop.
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
    """Five PBs run from label `ends[0]` to `ends[1]`. Each sees a like blend of the first half of
    those labels' laps, and then generates a lap.
    """
    model, task = bind(model, env, conditions)
    if not isinstance(model, RNNPB):
        raise Unavailable(f"{model.name} has no parametric biases")
    episodes = episode_count(task, "test", episodes)
    batch = sample(task, episodes, seed=seed, split="test", presentations=1)
    inferred = model.states(batch.readings[:, :-1], batch.lengths)["pb"]
    paths = [(int(batch.labels[i, 0]), inferred[i, :n]) for i, n in enumerate(batch.lengths)]
    laps, shares = laps_of(task), np.linspace([1, 0], [0, 1], 5)
    steps = min(len(laps[end]) for end in ends)
    between = shares @ model.pb[list(ends)]
    cues = shares @ [laps[end][: (steps + 1) // 2] for end in ends]
    generated = model.generate_from(between, steps, cues)
    return PBSpace(model.label_names, model.pb.copy(), paths, between, generated)


def neighbourhood_preservation(before: ArrayLike, after: ArrayLike, neighbours: int = 5) -> float:
    """The share of each point's nearest neighbours that are its nearest after the mapping too.

    Distances are Mahalanobis's, so a linear change of either space does not matter. By chance it is
    `neighbours` / (n − 1).
    """
    near = []
    for space in (before, after):
        points = np.asarray(space, np.float64)
        check_int("neighbours", neighbours, 1, len(points) - 1)
        metric = np.linalg.pinv(np.atleast_2d(np.cov(points.T)))
        distances = squareform(pdist(points, "mahalanobis", VI=metric))
        np.fill_diagonal(distances, np.inf)
        near.append(distances.argsort(axis=1).argsort(axis=1) < neighbours)
    return float((near[0] & near[1]).sum() / near[0].sum())
