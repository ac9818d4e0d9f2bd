"""Cross-correlograms."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.signal import fftconvolve

from tempo_env.util.checks import check_int


class Correlogram(NamedTuple):
    """The correlation of x(t) with y(t + k), for each lag k.

    Attributes:
        lags: k, in steps.
        values: The correlations. A peak at a positive lag means that y follows x.
        band: Unrelated signals stay within ±`band` at 95% of lags.
    """

    lags: np.ndarray
    values: np.ndarray
    band: np.ndarray


def cross_correlogram(x: ArrayLike, y: ArrayLike, max_lag: int = 20) -> Correlogram:
    """Correlate two signals at each lag. A constant signal correlates with nothing.

    The band is Bartlett's: its variance is Σₖ ρx(k)·ρy(k) / n, so it widens for signals that change
    slowly. It assumes that they are stationary.

    Args:
        x, y: Two (time,) series, or two (episodes, time) arrays in which NaN marks what is absent.
            No pair of steps spans two episodes.
        max_lag: The largest lag either way, if the signals are that long.

    Returns:
        The correlogram.

    Raises:
        ValueError: If the signals differ in shape, or share fewer than two steps.
    """
    first, second = (np.array(signal, np.float64, ndmin=2) for signal in (x, y))
    if first.shape != second.shape or first.ndim != 2:
        raise ValueError(f"x and y must have one shape, got {first.shape} and {second.shape}")
    present = np.isfinite(first + second)
    longest_lag, count = present.shape[1] - 1, int(present.sum())
    if count < 2:
        raise ValueError("x and y must share at least two steps")
    first, second = (_standardised(signal, present) for signal in (first, second))

    lags = np.arange(-longest_lag, longest_lag + 1)
    pairs = np.maximum(_lagged_sums(present, present).round(), 1)
    values = (_lagged_sums(first, second) / pairs).clip(-1, 1)

    # Autocorrelations at long lags rest on few pairs, so Bartlett's sum stops at a fifth of n.
    products = _lagged_sums(first, first) * _lagged_sums(second, second) / pairs
    inflation = max(products[abs(lags) <= count // 5].sum() / count, 1)
    band = np.minimum(1.96 * np.sqrt(inflation / pairs), 1)

    shown = abs(lags) <= check_int("max_lag", max_lag, 0)
    return Correlogram(lags[shown], values[shown], band[shown])


def _standardised(signal: np.ndarray, present: np.ndarray) -> np.ndarray:
    mean, spread = signal[present].mean(), signal[present].std()
    if spread <= 1e-7 * abs(mean):  # constant, to float32's precision
        return np.zeros_like(signal)
    return np.where(present, (signal - mean) / spread, 0)


def _lagged_sums(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Σ x(t)·y(t + k) within episodes, for each k."""
    return np.asarray(fftconvolve(y * 1.0, x[:, ::-1] * 1.0, axes=1).sum(axis=0))
