"""Estimates over seeds and test episodes, with 95% intervals.

A score varies with the seed that trained the model, and with the test episodes that were drawn.
A bootstrap over seeds measures the first variance, and a jackknife over blocks of episodes the
second. Student's t, with Satterthwaite's degrees of freedom, makes an interval of their sum.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

RESAMPLES = 2000
TAIL = 0.025  # the probability on each side of an interval


class Interval(NamedTuple):
    """An estimate with a 95% interval, whose ends are NaN if there is too little to tell."""

    value: float
    low: float = math.nan
    high: float = math.nan


class Variance(NamedTuple):
    """One independent part of an estimate's variance, with its degrees of freedom."""

    size: float
    freedom: float


class SeedScores(NamedTuple):
    """One score of one model in one cell.

    Attributes:
        seeds: (runs,) the seed of each run.
        values: (runs,) each run's score over all test episodes.
        replicates: (runs, blocks) the same score with each block of episodes left out in turn.
    """

    seeds: np.ndarray
    values: np.ndarray
    replicates: np.ndarray


class Estimate(NamedTuple):
    """A value, with what is known of its error.

    Attributes:
        value: The estimate.
        variances: The parts of its variance that no other estimate shares, such as its seeds'.
        shifts: How far the value moves when each block is left out. The key is the number of
            blocks, since only cells that have as many blocks can leave one out together.
    """

    value: float
    variances: list[Variance]
    shifts: dict[int, np.ndarray]


def interquartile_mean(values: ArrayLike) -> np.ndarray:
    """The mean along the last axis without its lowest and highest quarter. NaNs are left out."""
    ordered = np.sort(values, axis=-1)  # NaNs go last
    count = np.sum(~np.isnan(ordered), axis=-1, keepdims=True)
    rank, dropped = np.arange(ordered.shape[-1]), count // 4
    kept = (dropped <= rank) & (rank < count - dropped)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(kept, ordered, 0).sum(axis=-1) / kept.sum(axis=-1))


def leave_each_block_out(pooled: ArrayLike, means: ArrayLike, sizes: ArrayLike) -> np.ndarray:
    """A pooled mean as it would be without each of its blocks.

    Args:
        pooled: (...) the mean over all blocks.
        means: (..., blocks) each block's own mean.
        sizes: (..., blocks) how many values each of those means is over.

    Returns:
        (..., blocks), NaN where a block is the only one that holds any values.
    """
    sizes = np.asarray(sizes, np.float64)
    sums = np.where(sizes > 0, np.multiply(means, sizes), 0)
    total, size = sums.sum(axis=-1, keepdims=True), sizes.sum(axis=-1, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        shifts = (total - sums) / (size - sizes) - total / size
    return np.asarray(np.expand_dims(pooled, -1) + shifts)


def jackknife_variance(replicates: np.ndarray) -> Variance:
    """The variance of a statistic, from its values with each block left out. NaN for one block."""
    blocks = len(replicates)
    return Variance(float((blocks - 1) * replicates.var()) if blocks > 1 else math.nan, blocks - 1)


def mean_over_cells(cells: Sequence[SeedScores]) -> Estimate:
    """The interquartile mean over seeds in each cell, averaged over the cells that have a score.

    Cells are not independent. With one seed they share a trained model, or at least its first
    weights, and their test episodes come from one random stream. So a seed is resampled, and a
    block is left out, in all cells at once.
    """
    cells = [cell for cell in cells if not np.isnan(cell.values).all()]
    if not cells:
        return Estimate(math.nan, [], {})
    centres = [float(interquartile_mean(cell.values)) for cell in cells]
    shifts: dict[int, np.ndarray] = {}
    for cell, centre in zip(cells, centres, strict=True):
        shift = (interquartile_mean(cell.replicates.T) - centre) / len(cells)
        shifts[len(shift)] = shifts.get(len(shift), 0) + shift
    return Estimate(float(np.mean(centres)), seed_variance(cells), shifts)


def seed_variance(cells: Sequence[SeedScores]) -> list[Variance]:
    """The variance over seeds of `mean_over_cells`; an empty list if no cell has two seeds."""
    repeated = [cell for cell in cells if len(cell.seeds) > 1]
    if not repeated:
        return []
    seeds = np.unique(np.concatenate([cell.seeds for cell in repeated]))
    moves = np.zeros(RESAMPLES)
    for cell in repeated:
        by_seed = np.full(len(seeds), np.nan)  # a seed may have failed in this cell
        by_seed[np.searchsorted(seeds, cell.seeds)] = cell.values
        resampled = interquartile_mean(by_seed[_resamples(len(seeds))])
        moves += np.nan_to_num(resampled - interquartile_mean(cell.values)) / len(cells)
    fewest = min(len(cell.seeds) for cell in repeated)
    unbiased = moves.var() * fewest / (fewest - 1)
    return [Variance(float(unbiased), fewest - 1)]


@cache
def _resamples(seeds: int) -> np.ndarray:
    return np.random.default_rng(0).integers(seeds, size=(RESAMPLES, seeds))


def difference(first: Estimate, second: Estimate) -> Estimate:
    """`first` − `second`, for two models on the same episodes. What the episodes share cancels."""
    shifts = {
        blocks: first.shifts.get(blocks, np.zeros(blocks)) - second.shifts.get(blocks, 0)
        for blocks in first.shifts | second.shifts
    }
    return Estimate(first.value - second.value, first.variances + second.variances, shifts)


def interval(estimate: Estimate) -> Interval:
    """Student's t interval. A bootstrap's own percentiles are too narrow with few seeds."""
    value = estimate.value
    parts = [*estimate.variances, *map(jackknife_variance, estimate.shifts.values())]
    variance = sum(part.size for part in parts)
    if not math.isfinite(variance):
        return Interval(value)
    if variance == 0:
        return Interval(value, value, value)
    inverse_freedom = sum((part.size / variance) ** 2 / part.freedom for part in parts)
    freedom = 1 / inverse_freedom if inverse_freedom else math.inf
    margin = float(special.stdtrit(freedom, 1 - TAIL)) * math.sqrt(variance)
    return Interval(value, value - margin, value + margin)


def accuracy_interval(estimate: Estimate, episodes: int) -> Interval:
    """`interval` for a share, widened where the share is close to 0 or 1.

    Twenty right answers out of twenty have no variance, and yet do not prove an accuracy of 1. So
    the interval also covers Clopper and Pearson's, for the number of independent trials that would
    give this margin (Korn and Graubard's method), or for `episodes` trials if the share is 0 or 1.
    """
    share, low, high = interval(estimate)
    if math.isnan(low):
        return Interval(share)
    if share in (0, 1):
        trials = float(episodes)
    elif high - share > 1e-9:
        trials = share * (1 - share) * (special.ndtri(TAIL) / (high - share)) ** 2
    else:
        return Interval(share, low, high)
    right, wrong = share * trials, (1 - share) * trials
    exact_low = special.betaincinv(right, wrong + 1, TAIL) if right else 0.0
    exact_high = special.betaincinv(right + 1, wrong, 1 - TAIL) if wrong else 1.0
    return Interval(share, max(0.0, min(low, exact_low)), min(1.0, max(high, exact_high)))
