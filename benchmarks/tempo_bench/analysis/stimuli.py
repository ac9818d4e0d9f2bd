"""Special input series, in reading units. `respond` plays one, or any array, to a model."""

from collections.abc import Sequence

import numpy as np

from tempo_env.util.checks import check_float, check_int


def level(value: float, steps: int = 64) -> np.ndarray:
    return np.full(check_int("steps", steps), check_float("value", value))


def staircase(values: Sequence[float], steps: int = 32) -> np.ndarray:
    """Each value in turn, for `steps` steps."""
    return np.concatenate([level(value, steps) for value in values])


def ramp(start: float, end: float, steps: int = 64) -> np.ndarray:
    return np.linspace(
        check_float("start", start), check_float("end", end), check_int("steps", steps)
    )


def spikes(base: float, peak: float, every: int = 16, steps: int = 64) -> np.ndarray:
    """One step at `peak` after each `every` − 1 at `base`."""
    series = level(base, steps)
    series[check_int("every", every) - 1 :: every] = check_float("peak", peak)
    return series


def sine(mean: float, amplitude: float, period: float = 16, steps: int = 64) -> np.ndarray:
    turns = np.arange(check_int("steps", steps)) / check_float("period", period, 0, above=True)
    return mean + amplitude * np.sin(2 * np.pi * turns)
