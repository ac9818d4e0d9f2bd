"""Skills, intervals over seeds, and paired comparisons."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 2000


class Interval(NamedTuple):
    """An estimate with a 95% interval, whose ends are NaN if there is too little to tell."""

    value: float
    low: float = math.nan
    high: float = math.nan


def skill(run: Mapping[str, Any], ideal: Mapping[str, Any], score: str, trivial: str) -> float:
    """0 at the trivial baseline's score and 1 at the ideal observer's.

    It is NaN unless the observer is ahead of the baseline by over three standard errors.
    """
    sign = -1 if score == "mse" else 1
    gaps = np.subtract(ideal["blocks"][score], ideal["blocks"][trivial])
    error = gaps.std(ddof=1) / math.sqrt(len(gaps)) if len(gaps) > 1 else math.inf
    gap = ideal[score] - ideal[trivial]
    if not sign * gap > 3 * error + 1e-12:
        return math.nan
    return float((run[score] - ideal[trivial]) / gap) + 0.0


def interquartile_mean(groups: Sequence[Sequence[float]], *, interval: bool = True) -> Interval:
    """The mean of each group's middle half, averaged over groups. A group has a value per seed.

    The interval is Student's t times the bootstrap's standard error. The bootstrap's own
    percentiles would hold the truth only 88 times in 100 with five seeds, and 76 with three.
    """
    samples = [np.asarray(group, np.float64) for group in groups if len(group)]
    if not samples:
        return Interval(math.nan)

    def statistic(*parts: np.ndarray, axis: int = -1) -> Any:
        return np.mean([stats.trim_mean(part, 0.25, axis=-1) for part in parts], axis=0)

    value, seeds = float(statistic(*samples)), min(map(len, samples))
    if not interval or seeds < 2 or not math.isfinite(value):
        return Interval(value)
    found = stats.bootstrap(samples, statistic, n_resamples=RESAMPLES, method="percentile", rng=0)
    margin = float(stats.t.isf(0.025, seeds - 1) * found.standard_error / math.sqrt(1 - 1 / seeds))
    return Interval(value, value - margin, value + margin)


def paired_difference(first: np.ndarray, second: np.ndarray) -> Interval:
    """The mean of `first` − `second`, each (seeds, blocks) of scores on the same episodes.

    Its variance has three parts: each model's over seeds, and that of the paired difference over
    blocks of episodes. Welch and Satterthwaite's t combines them.
    """
    gaps = first.mean(axis=0) - second.mean(axis=0)
    value, parts = float(gaps.mean()), [gaps, first.mean(axis=1), second.mean(axis=1)]
    if min(map(len, parts)) < 2:
        return Interval(value)
    variances = np.array([part.var(ddof=1) / len(part) for part in parts])
    if not (variances**2).any():
        return Interval(value, value, value)
    freedom = variances.sum() ** 2 / (variances**2 / [len(part) - 1 for part in parts]).sum()
    margin = float(stats.t.isf(0.025, freedom) * math.sqrt(variances.sum()))
    return Interval(value, value - margin, value + margin)
