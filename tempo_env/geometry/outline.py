"""Index a shape's segments by position along the lap.

The lap is cut at every vertex. Between two cuts the sensor's line crosses the same segments in the
same order, so each such slab holds a short list of pieces, highest first. A reading then costs a
table look-up, however many segments the shape has.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# A position this close to a cut, in laps, counts as on it, and so reads the part that begins there.
TOLERANCE = 1e-12
NOTHING = -1e30  # the height where the sensor's line meets no segment
OBJECT_CUTS = 64  # an object's slabs are at most 1/64 lap wide, for the series in `height_at`
MAX_PIECES = 20_000_000

# At `offset` laps past `start`, a wall's piece is at height + slope·offset, and an object's at
# height / (cos δ + slope·sin δ) with δ = 2π·offset. `below` counts on to the next piece down.
PIECE = np.dtype([("start", "f8"), ("height", "f8"), ("slope", "f8"), ("below", "u8")])


class Outline(NamedTuple):
    """Each slab's top piece in lap order, an end marker, and then the lower pieces."""

    pieces: NDArray[np.void]
    slabs: int
    buckets: NDArray[np.uint32]  # the slab at each of evenly spaced positions, both ends included


def height_at(height: Any, slope: Any, offset: Any, circular: bool) -> Any:
    """The height of a piece at `offset` laps past its start, for arrays and in kernels alike."""
    if not circular:
        return height + slope * offset
    # Within 1/64 lap these series are good to 1e-14, at a fraction of the cost of sin and cos.
    angle = 2 * np.pi * offset
    square = angle * angle
    sine = angle * (1 + square * (-1 / 6 + square * (1 / 120 - square * (1 / 5040))))
    cosine = 1 + square * (-1 / 2 + square * (1 / 24 + square * (-1 / 720 + square * (1 / 40320))))
    return height / (cosine + slope * sine)


def index_wall(points: Floats) -> Outline:
    """Index a wall's polyline."""
    x, y = points.T
    position = (x - x[0]) / (x[-1] - x[0])
    cuts = _cuts(position)
    low, high = np.minimum(position[:-1], position[1:]), np.maximum(position[:-1], position[1:])
    segment, slab = _spans(cuts, low, high)
    slope = np.diff(y)[segment] / np.diff(position)[segment]
    height = y[segment] + slope * (cuts[slab] - position[segment])
    return _stack(cuts, slab, height, slope, circular=False)


def index_object(points: Floats) -> Outline:
    """Index an object's polygon. What lies beyond the centre has negative height."""
    first = points[:, 0] + 1j * points[:, 1]
    second = np.roll(first, -1)
    turn = (first.conj() * second).imag
    radial = np.abs(turn) <= 1e-14 * np.abs(first) * np.abs(second)
    touches_centre = bool(np.any(radial & ((first.conj() * second).real <= 0)))
    first, second = np.where(turn > 0, [first, second], [second, first])[:, ~radial]

    # Seen through the centre, a segment comes round again half a lap later.
    low, high = (np.angle(np.concatenate([end, -end])) / (2 * np.pi) % 1 for end in (first, second))
    cuts = _cuts(np.concatenate([low, high, np.arange(OBJECT_CUTS) / OBJECT_CUTS]))
    wraps = np.flatnonzero(low > high + 0.25)
    owner = np.concatenate([np.arange(len(low)), wraps]) % len(first)
    low, high = np.concatenate([low, np.zeros(len(wraps))]), np.concatenate([high, high[wraps]])
    high[wraps] = 1
    span, slab = _spans(cuts, low, high)

    origin, along = first[owner[span]], (second - first)[owner[span]]
    seen = along * np.exp(-2j * np.pi * cuts[slab])  # in the frame of the slab's first ray
    height, slope = (origin.conj() * along).imag / seen.imag, -seen.real / seen.imag
    if touches_centre:
        slab = np.concatenate([slab, np.arange(len(cuts) - 1)])
        height, slope = (np.pad(values, (0, len(cuts) - 1)) for values in (height, slope))
    return _stack(cuts, slab, height, slope, circular=True)


def _cuts(positions: Floats) -> Floats:
    """Sorted positions from 0 to 1, with those that differ only by rounding merged."""
    cuts = np.sort(np.concatenate([positions, [0.0, 1.0]]))
    cuts = cuts[np.diff(cuts, prepend=-1) > TOLERANCE]
    cuts[-1] = 1
    return cuts


def _spans(cuts: Floats, low: Floats, high: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Every (interval, slab) pair in which the interval covers the slab."""
    middles = (cuts[:-1] + cuts[1:]) / 2
    first = np.searchsorted(middles, low)
    counts = np.maximum(np.searchsorted(middles, high) - first, 0)
    if counts.sum() > MAX_PIECES:
        raise ValueError(
            f"points fold over themselves too often: indexing them takes {counts.sum():,} pieces "
            f"and the limit is {MAX_PIECES:,}; simplify the outline"
        )
    interval = np.repeat(np.arange(len(low)), counts)
    return interval, np.arange(len(interval)) + (first - np.cumsum(counts) + counts)[interval]


def _stack(
    cuts: Floats, slab: NDArray[np.intp], height: Floats, slope: Floats, *, circular: bool
) -> Outline:
    """Lay out the pieces, linking those of one slab by falling height at its middle."""
    slabs = len(cuts) - 1
    middle = height_at(height, slope, np.diff(cuts)[slab] / 2, circular)
    order = np.lexsort((-middle, slab))
    slab = slab[order]
    top = np.diff(slab, prepend=-1) > 0
    place = np.where(top, slab, slabs + np.cumsum(~top))

    pieces = np.zeros(slabs + 1 + np.count_nonzero(~top), PIECE)
    pieces["start"][: slabs + 1] = cuts
    pieces["height"] = NOTHING
    pieces["start"][place] = cuts[slab]
    pieces["height"][place] = height[order]
    pieces["slope"][place] = slope[order]
    pieces["below"][place[:-1]] = np.where(top[1:], 0, np.diff(place))

    # A power of two makes position × count exact. Several buckets a slab keep the search short.
    count = 1 << (max(slabs, min(16 * slabs, 4096)) - 1).bit_length()
    buckets = np.searchsorted(cuts, np.arange(count + 1) / count, side="right") - 1
    return Outline(pieces, slabs, buckets.astype(np.uint32))
