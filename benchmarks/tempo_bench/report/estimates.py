"""From a table of runs to estimates of a model's scores."""

import math
from collections.abc import Sequence

import numpy as np

from tempo_bench.results.skills import SKILLS, ScoredRun
from tempo_bench.results.statistics import (
    Estimate,
    Interval,
    SeedScores,
    Variance,
    accuracy_interval,
    interquartile_mean,
    interval,
    mean_over_cells,
    seed_variance,
)

Cell = Sequence[ScoredRun]  # one model's finished runs in one cell


def estimate(cells: Sequence[Cell], score: str) -> Estimate:
    """A model's interquartile mean over seeds, averaged over the cells where it is defined."""
    scored = [[run for run in cell if math.isfinite(run.score(score))] for cell in cells]
    scored = [cell for cell in scored if cell]
    if score == "balanced_accuracy" and scored:
        return _balanced_accuracy(scored)
    return mean_over_cells([_seed_scores(cell, score) for cell in scored])


def with_interval(cells: Sequence[Cell], score: str) -> Interval:
    """`estimate` with its 95% interval, which stays within the values that the score can take."""
    found = estimate(cells, score)
    if score in SKILLS or np.isnan(found.value):
        return interval(found)
    if "accuracy" in score:
        return accuracy_interval(found, min(cell[0].episodes for cell in cells if cell))
    value, low, high = interval(found)
    return Interval(value, float(np.maximum(low, 0)), high)


def _seed_scores(cell: Cell, score: str) -> SeedScores:
    has_blocks = score != "balanced_accuracy"
    return SeedScores(
        np.array([run.seed for run in cell]),
        np.array([run.score(score) for run in cell]),
        np.array([run.replicates(score) if has_blocks else [] for run in cell]),
    )


def _balanced_accuracy(cells: Sequence[Cell]) -> Estimate:
    """A rare label is missing from most blocks, so this score's episode noise is binomial.

    The runs share their episodes, so averaging over them is taken to remove none of that noise.
    """
    scores = [_seed_scores(cell, "balanced_accuracy") for cell in cells]
    value = np.mean([interquartile_mean(cell.values) for cell in scores])
    confusions = [np.array(run.measures.confusion) for cell in cells for run in cell]
    error = np.mean([_recall_error(confusion) for confusion in confusions])
    return Estimate(float(value), [*seed_variance(scores), Variance(error**2, np.inf)], {})


def _recall_error(confusion: np.ndarray) -> float:
    """The standard error of the mean recall.

    Each label is given one more right and one more wrong answer, or a label that was shown twice
    and named twice would count as certain.
    """
    shown = confusion.sum(axis=1)
    trials = shown[shown > 0] + 2
    recall = (confusion.diagonal()[shown > 0] + 1) / trials
    return float(np.sqrt(np.sum(recall * (1 - recall) / trials)) / len(trials))
