"""Exact ray casting for a sensor that looks straight at the shape."""

from typing import Any

import numpy as np

from tempo_env.compiled import inline
from tempo_env.compiled.simd.branches import patched
from tempo_env.compiled.simd.lanes import cast, where
from tempo_env.geometry.outline import NOTHING, TOLERANCE, height_at
from tempo_env.geometry.scene import Scene

_height = inline(height_at)

_ONE = np.uint64(1)  # unsigned indices spare numba its test for negative ones


@inline
def height_of(scene: Scene, piece: Any, offset: Any) -> Any:
    """A piece's height, or an object's radius, at `offset` laps past the piece's start."""
    return _height(piece.height, piece.slope, offset, scene.rules[0].circular)


@inline
def _search(scene: Scene, shape: Any, bucket: Any, low: Any, ahead: float) -> Any:
    """Bisect a bucket's slabs, from `low` on, for the last that starts at or before `ahead`."""
    high = np.uint64(scene.shapes[shape].first_piece) + np.uint64(scene.buckets[bucket + _ONE])
    while low < high:
        middle = (low + high + _ONE) >> _ONE
        if scene.pieces[middle].start <= ahead:
            low = middle
        else:
            high = middle - _ONE
    return low


@inline
def locate(scene: Scene, shape: Any, lap: Any) -> tuple[Any, Any]:
    """The top piece at `lap`, a fraction from 0 to 1, and how far past its start that is."""
    ahead = lap + TOLERANCE
    ahead = where(ahead >= 1, ahead - 1, ahead)
    entry = scene.shapes[shape]
    bucket = entry.first_bucket + cast(cast(ahead * entry.buckets, np.int32), np.uint32)
    low = entry.first_piece + scene.buckets[bucket]
    beyond = scene.pieces[low + _ONE].start <= ahead
    low = patched(low, beyond, _search, (scene, shape, bucket, low, ahead))
    return low, max(ahead - TOLERANCE - scene.pieces[low].start, 0.0)


@inline
def clearance(scene: Scene, index: Any, offset: Any, distance: Any, size_ratio: Any) -> Any:
    """How far `distance` is above a piece that is enlarged by `size_ratio`."""
    return distance - size_ratio * height_of(scene, scene.pieces[index], offset)


@inline
def _descend_within(
    scene: Scene, index: Any, offset: float, distance: float, size_ratio: float
) -> float:
    """`descend` from below the top piece. Each piece passed enters or leaves the shape."""
    inside = True
    while scene.pieces[index].below:
        index += scene.pieces[index].below
        gap = clearance(scene, index, offset, distance, size_ratio)
        if gap >= 0:
            return 0.0 if inside else float(gap)
        inside = not inside
    return 0.0 if inside else -NOTHING


@inline
def descend(scene: Scene, index: Any, offset: Any, distance: Any, size_ratio: Any) -> Any:
    """How far a ray goes from `distance` straight down a slab that is enlarged by `size_ratio`.

    It is 0 on or inside the shape, and vast if the ray meets nothing.
    """
    gap = clearance(scene, index, offset, distance, size_ratio)
    return patched(gap, gap < 0, _descend_within, (scene, index, offset, distance, size_ratio))
