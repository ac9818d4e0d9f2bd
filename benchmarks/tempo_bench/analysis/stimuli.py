"""Special input series, in reading units. `respond` plays one, or any array, to a model.

Each reading that these functions take is a number, or a list with a number for each sensor. The
series is then (steps,) or (steps, channels).
"""

from collections.abc import Sequence

import numpy as np

from tempo_env.util.checks import check_float, check_int

Reading = float | Sequence[float] | np.ndarray


def _checked(*named: tuple[str, Reading]) -> list[np.ndarray]:
    """Named readings as arrays of one shape: () or (channels,)."""
    arrays = []
    for name, reading in named:
        if np.ndim(reading) == 0:
            arrays.append(np.array(check_float(name, reading)))
        else:
            arrays.append(np.array([check_float(name, value) for value in np.asarray(reading)]))
    sizes = {array.size for array in arrays if array.ndim}
    if len(sizes) > 1 or 0 in sizes:
        raise ValueError(f"each list must have one reading for each sensor, got {sorted(sizes)}")
    return list(np.broadcast_arrays(*arrays))


def level(value: Reading, steps: int = 64) -> np.ndarray:
    """A constant series.

    Args:
        value: The reading.
        steps: The length of the series.

    Returns:
        The series.

    Raises:
        ValueError: If the reading is not finite, or `steps` is not positive.
    """
    (reading,) = _checked(("value", value))
    return np.repeat(reading[None], check_int("steps", steps), axis=0)


def staircase(values: Sequence[Reading], steps: int = 32) -> np.ndarray:
    """Several levels in turn.

    Args:
        values: The reading at each level.
        steps: The length of each level.

    Returns:
        The series.

    Raises:
        ValueError: If there is no level, a reading is not finite, or `steps` is not positive.
    """
    levels = _checked(*(("each of values", value) for value in values))
    if not levels:
        raise ValueError("values must hold at least one reading")
    return np.repeat(levels, check_int("steps", steps), axis=0)


def ramp(start: Reading, end: Reading, steps: int = 64) -> np.ndarray:
    """A straight line.

    Args:
        start, end: The first and the last reading.
        steps: The length of the series.

    Returns:
        The series.

    Raises:
        ValueError: If a reading is not finite, or `steps` is not positive.
    """
    first, last = _checked(("start", start), ("end", end))
    return np.linspace(first, last, check_int("steps", steps))


def spikes(base: Reading, peak: Reading, every: int = 16, steps: int = 64) -> np.ndarray:
    """One step at `peak` after each `every` − 1 at `base`.

    Args:
        base, peak: The reading between the spikes, and at them.
        every: The steps from one spike to the next.
        steps: The length of the series.

    Returns:
        The series.

    Raises:
        ValueError: If a reading is not finite, or `every` or `steps` is not positive.
    """
    between, at_spike = _checked(("base", base), ("peak", peak))
    series = np.repeat(between[None], check_int("steps", steps), axis=0)
    series[check_int("every", every) - 1 :: every] = at_spike
    return series


def sine(mean: Reading, amplitude: Reading, period: float = 16, steps: int = 64) -> np.ndarray:
    """mean + amplitude × sin(2πt / period).

    Args:
        mean, amplitude: In reading units.
        period: In steps. It need not be whole.
        steps: The length of the series.

    Returns:
        The series.

    Raises:
        ValueError: If a reading is not finite, or `period` or `steps` is not positive.
    """
    centre, height = _checked(("mean", mean), ("amplitude", amplitude))
    turns = np.arange(check_int("steps", steps)) / check_float("period", period, 0, above=True)
    return centre + np.multiply.outer(np.sin(2 * np.pi * turns), height)
