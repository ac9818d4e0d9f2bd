"""Arrays for lanes to be loaded from. Packing a task needs these, and should not wait for numba."""

import math
from typing import Any

import numpy as np

_LINE = 64  # bytes


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that starts on a cache line; lanes that straddle two cost double."""
    room = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + _LINE, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % _LINE)
