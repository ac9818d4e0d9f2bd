"""A claim's verdict, from one measurement for each seed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

TESTBED, RNNPB = "Zappacosta, Nolfi and Baldassarre 2007", "Ikeda and Narita"


class Claim(NamedTuple):
    """`value` has the 95% interval from `low` to `high`; `criterion` is what would bear it out."""

    paper: str
    claim: str
    measured: str
    verdict: str
    criterion: str
    value: float
    low: float
    high: float
    seeds: int


def verdict(low: float, high: float, above: float, below: float) -> str:
    """The whole interval must lie on one side of the criterion."""
    if above < low and high < below:
        return "holds"
    return "fails" if high <= above or below <= low else "unclear"


def of_mean(
    paper: str,
    claim: str,
    measure: str,
    values: Sequence[float] | np.ndarray,
    above: float = -math.inf,
    below: float = math.inf,
) -> Claim:
    """A claim that a mean over seeds lies between two bounds (Student's t interval)."""
    low = high = value = float(np.mean(values))
    if np.ptp(values) > 0:
        low, high = map(float, stats.ttest_1samp(values, 0).confidence_interval())
    bounds = (("above", above), ("below", below))
    criterion = " and ".join(f"{side} {bound:g}" for side, bound in bounds if math.isfinite(bound))
    measured = f"{measure}: {value:.3g} [{low:.3g}, {high:.3g}]"
    found = verdict(low, high, above, below)
    return Claim(paper, claim, measured, found, criterion, value, low, high, len(values))


def of_most(paper: str, claim: str, measure: str, shown: Sequence[bool] | np.ndarray) -> Claim:
    """A claim about how one network works holds if most seeds work so (Wilson's interval)."""
    count, seeds = int(np.sum(shown)), len(shown)
    low, high = map(float, stats.binomtest(count, seeds).proportion_ci(method="wilson"))
    measured = f"{measure}: {count} of {seeds} seeds [{low:.2f}, {high:.2f}]"
    found = verdict(low, high, 0.5, math.inf)
    return Claim(paper, claim, measured, found, "most seeds", count / seeds, low, high, seeds)
