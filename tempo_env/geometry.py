"""Exact ray casting over indexed outlines."""

from typing import Any

import numpy as np

from tempo_env.compiled import inline
from tempo_env.outline import NOTHING, TOLERANCE, height_at
from tempo_env.world import World

height_of = inline(height_at)

_ONE = np.uint64(1)  # unsigned indices spare numba its test for negative ones


@inline
def locate(world: World, shape: Any, lap: float) -> tuple[Any, float]:
    """The top piece at `lap`, a fraction from 0 to 1, and how far past its start that is."""
    ahead = lap + TOLERANCE
    if ahead >= 1:
        ahead -= 1
    entry = world.shapes[shape]
    bucket = np.uint64(entry.first_bucket) + np.uint64(np.int64(ahead * entry.buckets))
    low = np.uint64(world.buckets[bucket])
    if world.pieces[low + _ONE].start <= ahead:
        high = np.uint64(world.buckets[bucket + _ONE])
        while low < high:
            middle = (low + high + _ONE) >> _ONE
            if world.pieces[middle].start <= ahead:
                low = middle
            else:
                high = middle - _ONE
    return low, max(ahead - TOLERANCE - world.pieces[low].start, 0.0)


@inline
def descend(world: World, index: Any, offset: float, distance: float, stretch: float) -> Any:
    """How far a ray goes from `distance` straight down a slab that is enlarged by `stretch`.

    It is 0 on or inside the shape, and vast if the ray meets nothing.
    """
    inside = False
    while True:
        piece = world.pieces[index]
        gap = distance - stretch * height_of(piece, offset, world.rules[0].circular)
        if gap >= 0:
            return 0.0 if inside else gap
        inside = not inside
        if piece.below == 0:
            return 0.0 if inside else -NOTHING
        index += piece.below
