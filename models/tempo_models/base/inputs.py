"""Check the arrays that users give a model, once, and give them a channel axis."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tempo_env.compiled import kernel, specialise
from tempo_env.scoring.rewards import all_finite
from tempo_env.tasks.layout import Layout


@kernel
def _is_finite(values: Any) -> bool:
    return all_finite(values)


@cache
def _table_check() -> Any:
    """`_is_finite` for a contiguous 2-D array, without the cost of dispatch."""
    return specialise(_is_finite, np.empty((1, 1), np.float32))


def check_finite(name: str, values: np.ndarray) -> np.ndarray:
    """Return a float32 array, unless it holds NaN or infinity."""
    if not _is_finite(values.ravel()):
        raise ValueError(f"{name} must be finite, got {values[~np.isfinite(values)][0]}")
    return values


def check_observations(observation: np.ndarray, layout: Layout, size: int) -> np.ndarray:
    """One contiguous float32 observation or a batch of them, as (n, the layout's size)."""
    if observation.shape[-1:] != (size,) or observation.ndim > 2:
        raise ValueError(
            f"observation must have shape ({size},) or (n, {size}), for this model's "
            f"{layout.channels} sensor(s) and {layout.controls} control(s), got "
            f"{observation.shape}; for other controls, use tempo_models.bind(model, env)"
        )
    observations = observation if observation.ndim == 2 else observation[None]
    return (
        observations if _table_check()(observations) else check_finite("observation", observation)
    )


def check_sequences(
    readings: ArrayLike, lengths: ArrayLike | None, channels: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """A copy of the readings as (n, time, channels), 0 past each length, and the lengths."""
    array = np.array(readings, np.float32, order="C")
    given = array.shape
    if array.ndim == 2 and channels == 1:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] != channels or array.size == 0:
        wanted = "(episodes, time)" if channels == 1 else f"(episodes, time, {channels})"
        raise ValueError(
            f"readings must have shape {wanted}, for this model's {channels} sensor(s), got {given}"
        )
    if lengths is None:
        return check_finite("readings", array), None
    steps = np.array(lengths, np.int64)
    if steps.shape != array.shape[:1] or steps.min() < 1 or steps.max() > array.shape[1]:
        raise ValueError(
            f"lengths must be {len(array)} numbers from 1 to {array.shape[1]}, got {steps}"
        )
    rows = array.reshape(len(array), -1)  # NumPy masks a last axis far quicker than a middle one
    rows[np.arange(rows.shape[1]) >= channels * steps[:, None]] = 0
    return check_finite("readings", array), steps
