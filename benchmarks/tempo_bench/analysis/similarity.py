"""How alike two networks are, in the geometry of their states and in their dynamics."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from tempo_env.util.checks import check_int

DELAYS = 2  # successive states in the delay embedding
MODES = 8  # how many of the slowest are compared
MOST_WINDOWS = 20_000  # to fit the modes on
WINDOWS_PER_MODE = 10  # at least
LEAST_VARIANCE = 1e-8  # as a share of the total; a direction with less may be float32's rounding


def linear_cka(first: ArrayLike, second: ArrayLike) -> float:
    """Linear centred kernel alignment, with the unbiased estimator of HSIC.

    Args:
        first, second: (samples, units), two networks' states at the same moments. Their numbers
            of units may differ.

    Returns:
        1 if one is the other rotated, shifted and scaled as a whole. About 0, and perhaps a little
        below, if they are independent. NaN if either is constant.

    Raises:
        ValueError: If they are not finite, or do not have the same four or more samples.
    """
    x, y = _table("first", first), _table("second", second)
    if len(x) != len(y) or len(x) < 4:
        raise ValueError(f"CKA needs the same four or more samples, got {len(x)} and {len(y)}")
    if not (np.ptp(x, axis=0).any() and np.ptp(y, axis=0).any()):
        return np.nan
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    return float(_hsic(x, y) / np.sqrt(_hsic(x, x) * _hsic(y, y)))


def _hsic(x: np.ndarray, y: np.ndarray) -> float:
    """n·(n − 3) times the unbiased HSIC of centred samples, without their n × n Gram matrices."""
    n, x_squares, y_squares = len(x), (x**2).sum(axis=1), (y**2).sum(axis=1)
    diagonal = n / (n - 2) * (x_squares @ y_squares)
    means = x_squares.sum() * y_squares.sum() / ((n - 1) * (n - 2))
    return float(((x.T @ y) ** 2).sum() - diagonal + means)


def dynamic_modes(
    states: Sequence[ArrayLike], inputs: Sequence[ArrayLike] | None = None, delays: int = DELAYS
) -> np.ndarray:
    """The eigenvalues of a delay-embedded dynamic mode decomposition (DMD) with control.

    It fits z(t + 1) = A·z(t) + B·u + c by least squares, where z is `delays` successive states and
    u is the inputs of those steps and of the next. A's eigenvalues do not depend on the basis of
    the states. For a linear system they are its own, whatever rhythms its input has.

    Args:
        states: A (time, units) array for each episode.
        inputs: A (time, channels) array for each episode. `states[i][t]` has seen `inputs[i][t]`.
        delays: More than 1 lets the fit see memory that the units do not show at any one step.

    Returns:
        A's eigenvalues, the slowest (largest) first. There are none if the states are a linear
        function of the current inputs.

    Raises:
        ValueError: If the arrays are not finite or differ in length, or there are too few steps.
    """
    delays = check_int("delays", delays)
    episodes = [_table("each of states", episode) for episode in states]
    drives = [episode[:, :0] for episode in episodes]
    if inputs is not None:
        drives = [_table("each of inputs", episode) for episode in inputs]
    lengths = [len(episode) for episode in episodes]
    if lengths != [len(episode) for episode in drives]:
        raise ValueError("states and inputs must have the same episodes, of the same lengths")
    windows = _windows(lengths, delays + 1)
    if len(windows) < 2 * WINDOWS_PER_MODE:
        raise ValueError(f"there are too few runs of {delays + 1} steps to fit dynamics on")

    embedded, drive = (
        np.concatenate(parts)[windows].reshape(len(windows), -1) for parts in (episodes, drives)
    )
    embedded, drive = embedded - embedded.mean(axis=0), drive - drive.mean(axis=0)
    unexplained = embedded - drive @ np.linalg.lstsq(drive, embedded, rcond=1e-6)[0]
    units = episodes[0].shape[1]
    before, after = unexplained[:, :-units], unexplained[:, units:]

    variances, directions = np.linalg.eigh(before.T @ before)  # in rising order
    kept = np.flatnonzero(variances > LEAST_VARIANCE * (embedded**2).sum())
    kept = kept[-(len(windows) // WINDOWS_PER_MODE) :]
    whitening = directions[:, kept] / np.sqrt(variances[kept])
    eigenvalues = np.linalg.eigvals((before @ whitening).T @ (after @ whitening))
    return eigenvalues[np.argsort(-abs(eigenvalues))].astype(complex)


def _windows(lengths: list[int], width: int) -> np.ndarray:
    """(windows, width) indices of successive steps of one episode, with the episodes end to end."""
    steps_left = np.array([left for length in lengths for left in range(length, 0, -1)])
    starts = np.flatnonzero(steps_left >= width)
    if len(starts) > MOST_WINDOWS:
        starts = np.random.default_rng(0).choice(starts, MOST_WINDOWS, replace=False)
    return starts[:, None] + np.arange(width)


def dynamical_distance(first: ArrayLike, second: ArrayLike, *, modes: int = MODES) -> float:
    """The mean gap from each system's slowest eigenvalues to their partners among the other's.

    No partner is used twice, and the pairing is the best one. The smaller set is filled up with
    zeros, which are modes that forget at once. For sets of at most `modes` eigenvalues this is the
    Wasserstein distance. In larger ones any eigenvalue can be a partner, so that it matters little
    which of two equally slow modes makes the cut.

    Args:
        first, second: Eigenvalues, as from `dynamic_modes`.
        modes: How many of the largest of each count.

    Returns:
        0 for the same dynamics. It is 0.5 to 1 between long memory and none.

    Raises:
        ValueError: If `modes` is not positive, or an eigenvalue is not finite.
    """
    spectra = [np.asarray_chkfinite(values, complex).ravel() for values in (first, second)]
    modes = check_int("modes", modes)
    slowest_first = np.zeros((2, max(1, *map(len, spectra))), complex)
    for row, values in zip(slowest_first, spectra, strict=True):
        row[: len(values)] = values[np.argsort(-abs(values))]
    gaps = abs(np.subtract.outer(*slowest_first))
    each_way = [some[linear_sum_assignment(some)].mean() for some in (gaps[:modes], gaps.T[:modes])]
    return float(np.mean(each_way))


def _table(name: str, values: ArrayLike) -> np.ndarray:
    array = np.asarray(values, np.float64)
    if array.ndim != 2 or not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, of shape (steps, units), got shape {array.shape}")
    return array
