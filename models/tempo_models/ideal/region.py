"""The exact posterior over distance, size and scale, given a path along a shape.

Before noise a reading is a − b·h, where h is the height under the ray, a is scale × distance
and b is scale × size, both over the sensor's range. The noise is bounded, so each reading confines
(a, b) to a strip, and what is still possible is a convex polygon. A region is its vertices.
"""

from typing import Any

from tempo_env.compiled import inline

MAX_VERTICES = 12  # strips rarely leave more than six; beyond this, a corner is lost


@inline
def extent(region: Any, count: int, height: float) -> tuple[float, float]:
    """The least and the greatest a − b·height in a region."""
    low = high = region[0, 0] - region[0, 1] * height
    for i in range(1, count):
        value = region[i, 0] - region[i, 1] * height
        low, high = min(low, value), max(high, value)
    return low, high


@inline
def cut(region: Any, count: int, height: float, bound: float, side: float, spare: Any) -> int:
    """Keep the part where side × (a − b·height − bound) ≥ 0, and return its vertex count."""
    if count == 0:
        return 0
    kept = 0
    a0, b0 = region[count - 1, 0], region[count - 1, 1]
    margin0 = side * (a0 - b0 * height - bound)
    for i in range(count):
        a, b = region[i, 0], region[i, 1]
        margin = side * (a - b * height - bound)
        if (margin >= 0) != (margin0 >= 0):
            share = margin0 / (margin0 - margin)
            spare[kept, 0], spare[kept, 1] = a0 + share * (a - a0), b0 + share * (b - b0)
            kept += 1
        if margin >= 0:
            spare[kept, 0], spare[kept, 1] = a, b
            kept += 1
        a0, b0, margin0 = a, b, margin
    kept = min(kept, MAX_VERTICES)
    for i in range(kept):
        region[i, 0], region[i, 1] = spare[i, 0], spare[i, 1]
    return kept


@inline
def measure(region: Any, count: int) -> tuple[float, float, float]:
    """A region's area and its centroid (a, b)."""
    a0, b0 = region[0, 0], region[0, 1]
    area = a = b = 0.0
    for i in range(1, count - 1):
        a1, b1 = region[i, 0] - a0, region[i, 1] - b0
        a2, b2 = region[i + 1, 0] - a0, region[i + 1, 1] - b0
        part = abs(a1 * b2 - a2 * b1)
        area, a, b = area + part, a + part * (a1 + a2), b + part * (b1 + b2)
    return area / 2, a0 + a / (3 * area), b0 + b / (3 * area)
