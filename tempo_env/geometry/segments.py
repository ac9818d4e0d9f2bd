"""Index a shape's segments for rays at any angle: runs of 16, under a binary tree of boxes."""

from typing import NamedTuple

import numpy as np

from tempo_env.geometry.outline import Floats

RUN = 16
SLACK = 1e-11  # so that no ray slips between two segments, or past a box


class Segments(NamedTuple):
    """Node 1 is the root, node i has children 2i and 2i + 1, and the last half are the runs."""

    runs: Floats  # (runs, 4, RUN): the middle, and from there to the end. Padding has no length
    boxes: Floats  # (2 × runs, 4): least x and y, greatest x and y


def index_segments(points: Floats, *, circular: bool) -> Segments:
    """A wall is moved to begin at x = 0, and gains the step from its end to its next lap."""
    if not circular:
        points = points - [points[0, 0], 0]
    ends = np.vstack([points, points[0] if circular else [points[-1, 0], points[0, 1]]])
    count = 1 << ((len(points) - 1) // RUN).bit_length()
    ends = np.pad(ends, ((0, count * RUN + 1 - len(ends)), (0, 0)), mode="edge")
    first, second = ends[:-1].reshape(count, RUN, 2), ends[1:].reshape(count, RUN, 2)
    low, high = np.minimum(first, second).min(axis=1), np.maximum(first, second).max(axis=1)
    levels = [np.hstack([low, high])]
    while len(levels[-1]) > 1:
        pairs = levels[-1].reshape(-1, 2, 4)
        levels.append(np.hstack([pairs[..., :2].min(axis=1), pairs[..., 2:].max(axis=1)]))
    middle, half = (first + second) / 2, (second - first) / 2
    length = np.hypot(half[..., :1], half[..., 1:])
    rounding = 4 * np.spacing(np.abs(middle).max(axis=2, keepdims=True))
    half *= 1 + 2 * SLACK + rounding / np.where(length > 0, length, 1)
    runs = np.concatenate([middle, half], axis=2).transpose(0, 2, 1)
    return Segments(np.ascontiguousarray(runs), np.vstack([levels[-1], *levels[::-1]]))
