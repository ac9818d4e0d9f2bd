"""Walls and objects made of segments, and the conversion of one into the other."""

from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from tempo_env.geometry.outline import Floats, Outline, height_at, index_object, index_wall
from tempo_env.util.checks import check_float, check_int

MAX_POINTS = 5_000_000
MAX_LENGTH = 1e6  # of any size or distance


class Shape:
    """What walls and objects share: an unchanging list of (x, y) points."""

    circular: ClassVar[bool]

    def __init__(self, points: ArrayLike) -> None:
        kind, fewest = ("an object", 3) if self.circular else ("a wall", 2)
        expected = f"points of {kind} must be {fewest} to {MAX_POINTS:,} distinct (x, y) pairs"
        try:
            array = np.array(points, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{expected} of numbers: {error}") from None
        if array.ndim != 2 or array.shape[1] != 2 or not fewest <= len(array) <= MAX_POINTS:
            raise ValueError(f"{expected}, got an array of shape {array.shape}")
        if not np.isfinite(array).all():
            row = np.flatnonzero(~np.isfinite(array).all(axis=1))[0]
            raise ValueError(f"points must be finite, but point {row} is {array[row].tolist()}")
        array = array[(array != np.roll(array, -1, axis=0)).any(axis=1)]
        if len(array) < fewest:
            raise ValueError(f"{expected}, but only {max(len(array), 1)} differ")
        array.flags.writeable = False
        self._points = array

    @property
    def points(self) -> Floats:
        """The vertices, as a read-only (n, 2) array."""
        return self._points

    @cached_property
    def outline(self) -> Outline:
        """The segments, indexed for ray casting."""
        return index_object(self.points) if self.circular else index_wall(self.points)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.points)} points>"

    def _refuse_crossings(self) -> None:
        import shapely

        line = (shapely.LinearRing if self.circular else shapely.LineString)(self.points)
        if not line.is_simple:
            parts = shapely.get_parts(shapely.node(line))
            ends = shapely.get_coordinates(shapely.get_point(parts[:, None], [0, -1]))
            places, counts = np.unique(ends, axis=0, return_counts=True)
            where = ", at ({:g}, {:g})".format(*places[counts.argmax()]) if len(ends) else ""
            raise ValueError(f"points must not cross or touch their own outline, but do{where}")


class Wall(Shape):
    """A profile that the automaton travels along, looking straight down.

    Args:
        points: The polyline from left to right. One lap runs from the first x to the last, and then
            the wall repeats. y is the height above the base. Equal x makes a step, and x that goes
            back makes an overhang.

    Raises:
        ValueError: If the points are too few or not finite, or the line crosses itself.

    Example:
        >>> Wall([(0, 0), (3, 1), (3, 0), (4, 0)]).length
        4.0
    """

    circular = False

    def __init__(self, points: ArrayLike) -> None:
        super().__init__(points)
        x = self.points[:, 0]
        if not (x[0] < x[-1] and x[0] <= x.min() and x.max() <= x[-1]):
            raise ValueError(
                "points of a wall must begin at its smallest x and end at its largest, but run "
                f"from {x[0]:g} to {x[-1]:g} while x spans {x.min():g} to {x.max():g}"
            )
        forward = np.diff(x)
        if forward.min() < 0 or np.any((forward[1:] == 0) & (forward[:-1] == 0)):
            self._refuse_crossings()

    @classmethod
    def from_levels(cls, heights: ArrayLike, widths: ArrayLike = 1.0) -> Self:
        """A wall of flat parts.

        Args:
            heights: The height of each part, from left to right.
            widths: One width for all parts, or one for each.

        Returns:
            The wall.

        Raises:
            ValueError: If there is no height, or the widths do not match or are not above 0.
        """
        levels, spans = np.asarray(heights, np.float64), np.asarray(widths, np.float64)
        if levels.ndim != 1 or len(levels) == 0:
            raise ValueError(f"heights must be a list of one or more numbers, got {heights!r}")
        if spans.shape not in ((), levels.shape) or not np.all(spans > 0):
            raise ValueError(f"widths must be one or {len(levels)} numbers above 0, got {widths!r}")
        edges = np.concatenate([[0], np.cumsum(np.broadcast_to(spans, levels.shape))])
        return cls(np.column_stack([np.repeat(edges, 2)[1:-1], np.repeat(levels, 2)]))

    @property
    def length(self) -> float:
        """The length of one lap."""
        return float(self.points[-1, 0] - self.points[0, 0])

    def to_object(self, core: float = 0.0, samples: int = 2048) -> "Object":
        """Roll the wall up into the object that reads the same, as in the paper's figure 1.

        Args:
            core: Added to every height to give the radius. Add it to `distance` too.
            samples: Segments per lap. Straight parts become arcs, which these approximate.

        Returns:
            The object.

        Raises:
            ValueError: If `core` leaves a radius below 0.
        """
        samples = check_int("samples", samples, 8, MAX_POINTS)
        radius = self.points[:, 1] + check_float("core", core, 0, MAX_LENGTH)
        if radius.min() < 0 or radius.max() == 0:
            lowest = self.points[:, 1].min()
            raise ValueError(f"core must be above {abs(lowest):g} for heights down to {lowest:g}")
        radius = np.maximum(radius, 1e-9 * radius.max())  # or hollows would meet at the centre
        position = (self.points[:, 0] - self.points[0, 0]) / self.length
        extent = np.maximum(np.abs(np.diff(position)), np.abs(np.diff(radius)) / radius.max() / 4)
        parts = np.where(np.diff(position) == 0, 1, np.ceil(extent * samples))
        knots = np.concatenate([[0], np.cumsum(parts)])
        position, radius = (
            np.interp(np.arange(knots[-1] + 1), knots, v) for v in (position, radius)
        )
        # The last point joins the first along one ray, so steps at either end add nothing.
        inner = slice(
            np.argmax(position > 0) - 1, len(position) - np.argmax(position[::-1] < 1) + 1
        )
        vertices = (radius * np.exp(2j * np.pi * (position % 1)))[inner]
        return Object(np.column_stack([vertices.real, vertices.imag]))


class Object(Shape):
    """A polygon that the automaton circles, counter-clockwise from the +x axis, facing (0, 0).

    Args:
        points: The vertices, in either direction. The polygon may be concave, and need not contain
            the centre.

    Raises:
        ValueError: If the points are too few or not finite, or the outline crosses itself.

    Example:
        >>> Object([(1, 0), (0, 0.5), (-1, 0), (0, -0.5)]).size
        1.0
    """

    circular = True

    def __init__(self, points: ArrayLike) -> None:
        super().__init__(points)
        self._refuse_crossings()

    @classmethod
    def cross(cls, ratio: float, size: float) -> Self:
        """The paper's cross.

        Args:
            ratio: An arm's half-width over its half-length, above 0 and up to 1, which is a square.
            size: An arm's half-length.

        Returns:
            The object, centred on (0, 0).

        Raises:
            ValueError: If an argument is out of range.
        """
        size = check_float("size", size, 0, MAX_LENGTH, above=True)
        width = check_float("ratio", ratio, 0, 1, above=True) * size
        quarter = np.array([size + 1j * width, width + 1j * width, width + 1j * size])
        vertices = np.concatenate([quarter * turn for turn in (1, 1j, -1, -1j)])
        return cls(np.column_stack([vertices.real, vertices.imag]))

    @property
    def size(self) -> float:
        """The paper's S: the half-width of the centred square that just holds the object."""
        return float(np.abs(self.points).max())

    def to_wall(self, length: float = 16.0, samples: int = 2048) -> Wall:
        """Unroll the object into the wall that reads the same from outside, as in figure 2.

        Args:
            length: The wall's length.
            samples: Segments per lap. Straight sides become curves, which these approximate.

        Returns:
            The wall.

        Raises:
            ValueError: If from some direction a ray towards the centre misses the object.
        """
        length = check_float("length", length, 0, above=True)
        pieces, slabs, _ = self.outline
        if pieces["height"][:slabs].min() < -MAX_LENGTH:
            raise ValueError("this object has no wall: from some directions the ray misses it")
        cuts = pieces["start"][: slabs + 1]
        parts = np.ceil(np.diff(cuts) * check_int("samples", samples, 8, MAX_POINTS)).astype(int)
        slab = np.repeat(np.arange(slabs), parts + 1)
        share = (np.arange(len(slab)) - np.searchsorted(slab, slab)) / parts[slab]
        position = cuts[slab] * (1 - share) + cuts[slab + 1] * share
        height = height_at(
            pieces["height"][slab], pieces["slope"][slab], position - cuts[slab], True
        )
        return Wall(np.column_stack([position * length, height]))
