"""Exact ray casting for a sensor that is tilted or off its path."""

from typing import Any

import numpy as np

from tempo_env.compiled import inline, subroutine
from tempo_env.controls import ANGLE_GAIN, DISTANCE_GAIN
from tempo_env.geometry import descend, height_of, locate
from tempo_env.outline import NOTHING
from tempo_env.segments import RUN
from tempo_env.world import World

_SLACK = 1e-11  # so that no ray slips between two segments, or past a box


@inline
def direction(turns: float) -> tuple[float, float]:
    """The cosine and sine of up to ± half a turn: a series for a quarter of it, doubled."""
    x = turns * (np.pi / 2)
    q = x * x
    high = 1 / 362880 + q * (-1 / 39916800 + q * (1 / 6227020800))
    sine = x * ((1 - q * (1 / 6)) + q * q * ((1 / 120 - q * (1 / 5040)) + q * q * high))
    high = 1 / 40320 + q * (-1 / 3628800 + q * (1 / 479001600))
    cosine = (1 - q * (1 / 2)) + q * q * ((1 / 24 - q * (1 / 720)) + q * q * high)
    cosine, sine = 1 - 2 * sine * sine, 2 * sine * cosine
    return 1 - 2 * sine * sine, 2 * sine * cosine


@inline
def _meet_run(runs: Any, index: Any, x: float, y: float, dx: float, dy: float) -> Any:
    # Positive floats order as their bits do, and a minimum of integers vectorises.
    nearest = np.float64(-NOTHING).view(np.uint64)
    for i in range(RUN):
        to_x, to_y = runs[index, 0, i] - x, runs[index, 1, i] - y
        over = 1 / (dx * runs[index, 3, i] - dy * runs[index, 2, i])
        length = (to_x * runs[index, 3, i] - to_y * runs[index, 2, i]) * over
        along = (to_x * dy - to_y * dx) * over
        met = (length >= -_SLACK) & (abs(along - 0.5) <= 0.5 + _SLACK)
        nearest = min(nearest, np.float64(abs(length) if met else -NOTHING).view(np.uint64))
    return np.uint64(nearest).view(np.float64)


@subroutine
def _meet_tree(world: World, entry: Any, x: float, y: float, dx: float, dy: float) -> Any:
    nearest, node, runs = -NOTHING, 1, np.int64(entry.runs)
    while node > 0:
        box = world.extras.boxes[2 * entry.first_run + node]
        wide, tall = (box[2] - box[0]) / 2 + _SLACK, (box[3] - box[1]) / 2 + _SLACK
        to_x, to_y = (box[0] + box[2]) / 2 - x, (box[1] + box[3]) / 2 - y
        ahead, depth = to_x * dx + to_y * dy, wide * abs(dx) + tall * abs(dy)
        beside = abs(to_x * dy - to_y * dx) > wide * abs(dy) + tall * abs(dx)
        if not beside and -depth <= ahead <= nearest + depth:
            if node < runs:
                node *= 2
                continue
            run = entry.first_run + node - runs
            nearest = min(nearest, _meet_run(world.extras.runs, run, x, y, dx, dy))
        while node & 1:
            node >>= 1
        node += node > 0
    return nearest


@inline
def _meet(world: World, entry: Any, x: float, y: float, dx: float, dy: float) -> Any:
    if entry.runs == 1:
        return _meet_run(world.extras.runs, entry.first_run, x, y, dx, dy)
    return _meet_tree(world, entry, x, y, dx, dy)


@inline
def _cast(world: World, shape: Any, lap: float, height: float, turns: float) -> Any:
    """How far a tilted ray goes, in the shape's own units."""
    entry, (down, forward) = world.shapes[shape], direction(turns)
    if world.rules[0].circular:
        cosine, sine = direction(lap - 0.5)  # towards the centre
        dx, dy = down * cosine + forward * sine, down * sine - forward * cosine
        return _meet(world, entry, -height * cosine, -height * sine, dx, dy)
    # Once it is below the highest point, the ray meets the wall within a lap.
    root = world.extras.boxes[2 * entry.first_run + 1]
    length, skipped = root[2], max(height - root[3], 0.0) / down
    x, y = lap * length + skipped * forward, min(height, root[3])
    x -= np.floor(x / length) * length
    rest = _meet(world, entry, x, y, forward, -down)
    if rest >= -NOTHING:
        rest = _meet(world, entry, x - np.copysign(length, forward), y, forward, -down)
    return skipped + rest


@inline
def _headroom(world: World, index: Any, offset: float, distance: float, stretch: float) -> Any:
    room = -NOTHING
    while True:
        piece = world.pieces[index]
        above = stretch * height_of(piece, offset, world.rules[0].circular) - distance
        if above <= 0:
            return room
        room = above
        if piece.below == 0:
            return room
        index += piece.below


@inline
def aim(
    world: World, shape: Any, lap: float, distance: float, stretch: float, angle: float, away: float
) -> tuple[Any, Any]:
    """The sensor's distance from the base or centre, and its ray's length, under two controls.

    It leaves the path straight towards or away from the shape, and stops where it touches.
    """
    piece, offset = locate(world, shape, lap)
    gap = descend(world, piece, offset, distance, stretch)
    if gap == 0:
        return distance, 0.0
    room = _headroom(world, piece, offset, distance, stretch)
    shift = min(max(distance * DISTANCE_GAIN * away, -gap), room)
    if angle == 0 or gap + shift == 0:
        return distance + shift, gap + shift
    height = (distance + min(shift, room - 1e3 * _SLACK)) / stretch  # not on a ceiling's own edge
    return distance + shift, stretch * _cast(world, shape, lap, height, angle * ANGLE_GAIN)
