"""The posterior over distance, size and scale, given a path along a shape.

Before noise a straight ray reads a − b·h, where h is the height under the ray, a is scale ×
distance and b is scale × size, both over the sensor's range. The noise is bounded, so each reading
confines (a, b) to a strip, and what is still possible is a convex polygon. A region is that polygon
with a density that may slope across it:

    density(a, b) = (1 + slope_a × (a − centre_a) + slope_b × (b − centre_b)) / area

This file is the geometry. `likelihood.py` says what a reading does to a region.
"""

from typing import Any

import numpy as np

from tempo_env.compiled import inline, subroutine

Line = tuple[float, float]  # (times_a, times_b), for the function times_a·a + times_b·b

MAX_CORNERS = 12  # strips rarely leave more than six; beyond this, the smallest corner is lost

REGION = np.dtype(
    [
        ("corners", "i8"),  # how many there are
        ("area", "f8"),
        ("centre_a", "f8"),  # the polygon's centroid
        ("centre_b", "f8"),
        ("var_a", "f8"),  # its second moments about the centroid
        ("var_b", "f8"),
        ("cov_ab", "f8"),
        ("slope_a", "f8"),
        ("slope_b", "f8"),
        ("a", "f8", MAX_CORNERS),  # the corners, in order
        ("b", "f8", MAX_CORNERS),
    ]
)

# Radon's rule, exact on a triangle for polynomials of degree five. A row is one point: how far it
# lies along each of two sides, and its weight.
_NEAR, _FAR = (6 - 15**0.5) / 21, (6 + 15**0.5) / 21
_NEAR_WEIGHT, _FAR_WEIGHT = (155 - 15**0.5) / 1200, (155 + 15**0.5) / 1200
TRIANGLE_RULE = (
    (1 / 3, 1 / 3, 9 / 40),
    (_NEAR, _NEAR, _NEAR_WEIGHT),
    (_NEAR, 1 - 2 * _NEAR, _NEAR_WEIGHT),
    (1 - 2 * _NEAR, _NEAR, _NEAR_WEIGHT),
    (_FAR, _FAR, _FAR_WEIGHT),
    (_FAR, 1 - 2 * _FAR, _FAR_WEIGHT),
    (1 - 2 * _FAR, _FAR, _FAR_WEIGHT),
)


@inline
def value_at(line: Line, a: float, b: float) -> float:
    """A line's value at (a, b)."""
    return line[0] * a + line[1] * b


@inline
def extent(region: Any, line: Line) -> tuple[float, float]:
    """The least and the greatest value of a line in a region."""
    least = most = value_at(line, region.a[0], region.b[0])
    for i in range(1, region.corners):
        value = value_at(line, region.a[i], region.b[i])
        least, most = min(least, value), max(most, value)
    return least, most


@inline
def variance_along(region: Any, times_a: float, times_b: float) -> Any:
    """The variance of times_a·a + times_b·b over a region's polygon."""
    return (
        times_a * times_a * region.var_a
        + 2 * times_a * times_b * region.cov_ab
        + times_b * times_b * region.var_b
    )


@inline
def relative_density(region: Any, a: float, b: float) -> Any:
    """A region's density at (a, b), over its density at the centroid."""
    return 1 + region.slope_a * (a - region.centre_a) + region.slope_b * (b - region.centre_b)


@inline
def mean_point(region: Any) -> tuple[float, float]:
    """The mean of (a, b) under a region's density."""
    a = region.centre_a + region.var_a * region.slope_a + region.cov_ab * region.slope_b
    b = region.centre_b + region.cov_ab * region.slope_a + region.var_b * region.slope_b
    return a, b


@inline
def triangle_area(region: Any, triangle: int) -> Any:
    """The area between the corners 0, `triangle` and `triangle + 1`. Such triangles tile it."""
    a1, b1 = region.a[triangle] - region.a[0], region.b[triangle] - region.b[0]
    a2, b2 = region.a[triangle + 1] - region.a[0], region.b[triangle + 1] - region.b[0]
    return abs(a1 * b2 - a2 * b1) / 2


@inline
def triangle_point(region: Any, triangle: int, first: float, second: float) -> tuple[float, float]:
    """The (a, b) that lies the shares `first` and `second` along a triangle's sides at corner 0."""
    rest = 1 - first - second
    a = rest * region.a[0] + first * region.a[triangle] + second * region.a[triangle + 1]
    b = rest * region.b[0] + first * region.b[triangle] + second * region.b[triangle + 1]
    return a, b


@inline
def measure(region: Any) -> None:
    """Set a region's area, centroid and second moments from its corners."""
    area = sum_a = sum_b = sum_aa = sum_bb = sum_ab = 0.0  # about corner 0, to keep precision
    for i in range(1, region.corners - 1):
        a1, b1 = region.a[i] - region.a[0], region.b[i] - region.b[0]
        a2, b2 = region.a[i + 1] - region.a[0], region.b[i + 1] - region.b[0]
        part = triangle_area(region, i)
        area += part
        sum_a += part * (a1 + a2)
        sum_b += part * (b1 + b2)
        sum_aa += part * (a1 * a1 + a1 * a2 + a2 * a2)
        sum_bb += part * (b1 * b1 + b1 * b2 + b2 * b2)
        sum_ab += part * (2 * a1 * b1 + a1 * b2 + a2 * b1 + 2 * a2 * b2)
    per_area = 1 / area if area > 0 else 0.0
    mean_a, mean_b = sum_a * per_area * (1 / 3), sum_b * per_area * (1 / 3)
    region.area = area
    region.centre_a, region.centre_b = region.a[0] + mean_a, region.b[0] + mean_b
    region.var_a = sum_aa * per_area * (1 / 6) - mean_a * mean_a
    region.var_b = sum_bb * per_area * (1 / 6) - mean_b * mean_b
    region.cov_ab = sum_ab * per_area * (1 / 12) - mean_a * mean_b


@subroutine
def _drop_smallest_corner(corners: Any, count: int) -> None:
    smallest, smallest_area = 0, np.inf
    for i in range(count):
        before, after = (i + count - 1) % count, (i + 1) % count
        a1, b1 = corners[before, 0] - corners[i, 0], corners[before, 1] - corners[i, 1]
        a2, b2 = corners[after, 0] - corners[i, 0], corners[after, 1] - corners[i, 1]
        area = abs(a1 * b2 - a2 * b1)
        if area < smallest_area:
            smallest, smallest_area = i, area
    for i in range(smallest, count - 1):
        corners[i, 0], corners[i, 1] = corners[i + 1, 0], corners[i + 1, 1]


@subroutine
def cut(region: Any, times_a: float, times_b: float, bound: float, scratch: Any) -> float:
    """Keep the part of a region where times_a·a + times_b·b ≥ bound.

    Args:
        region: A REGION record, which is changed in place.
        times_a: The coefficient of a.
        times_b: The coefficient of b.
        bound: The least value to keep.
        scratch: An array of shape (2 × MAX_CORNERS, 2) to work in.

    Returns:
        The probability of that part. If it is 0, the region is of no further use.
    """
    kept = 0
    last_a, last_b = region.a[region.corners - 1], region.b[region.corners - 1]
    last_margin = times_a * last_a + times_b * last_b - bound
    for i in range(region.corners):
        a, b = region.a[i], region.b[i]
        margin = times_a * a + times_b * b - bound
        if (margin >= 0) != (last_margin >= 0):
            share = last_margin / (last_margin - margin)
            scratch[kept, 0] = last_a + share * (a - last_a)
            scratch[kept, 1] = last_b + share * (b - last_b)
            kept += 1
        if margin >= 0:
            scratch[kept, 0], scratch[kept, 1] = a, b
            kept += 1
        last_a, last_b, last_margin = a, b, margin
    if kept < 3:
        return 0.0
    while kept > MAX_CORNERS:
        _drop_smallest_corner(scratch, kept)
        kept -= 1
    region.corners = kept
    for i in range(kept):
        region.a[i], region.b[i] = scratch[i, 0], scratch[i, 1]

    old_area, old_a, old_b = region.area, region.centre_a, region.centre_b
    measure(region)
    if region.area == 0:
        return 0.0
    density = 2 - relative_density(region, old_a, old_b)  # the old density at the new centroid
    region.slope_a /= density
    region.slope_b /= density
    return float(density * region.area / old_area)
