"""Exact ray casting for a sensor that is tilted or off its path."""

from typing import Any

import numpy as np

from tempo_env.compiled import inline, subroutine
from tempo_env.compiled.simd.branches import any_of, patched
from tempo_env.compiled.simd.lanes import least, where
from tempo_env.compiled.simd.memory import take
from tempo_env.dynamics.world import World
from tempo_env.geometry.outline import NOTHING
from tempo_env.geometry.segments import RUN, SLACK
from tempo_env.geometry.straight import clearance, descend, locate
from tempo_env.tasks.controls import ANGLE_GAIN, DISTANCE_GAIN


@inline
def direction(turns: Any) -> tuple[Any, Any]:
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
    """Where a ray first meets a run of segments, which lie side by side in lanes."""
    at = 4 * RUN * index
    to_x, to_y = take(runs, at, RUN) - x, take(runs, at + RUN, RUN) - y
    wide, tall = take(runs, at + 2 * RUN, RUN), take(runs, at + 3 * RUN, RUN)
    across = dx * tall - dy * wide
    crossed = abs(to_x * dy - to_y * dx) < abs(across)
    length = (to_x * tall - to_y * wide) / across
    return least(where(crossed & (length >= -SLACK), abs(length), -NOTHING))


@subroutine
def _meet_tree(world: World, entry: Any, x: float, y: float, dx: float, dy: float) -> Any:
    nearest, node, runs = -NOTHING, 1, entry.runs
    while node > 0:
        box = world.extras.boxes[2 * entry.first_run + node]
        wide, tall = (box[2] - box[0]) / 2 + SLACK, (box[3] - box[1]) / 2 + SLACK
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
def _meet(world: World, shape: Any, x: float, y: float, dx: float, dy: float) -> Any:
    entry = world.extras.trees[shape]
    if entry.runs == 1:
        return _meet_run(world.extras.runs, entry.first_run, x, y, dx, dy)
    return _meet_tree(world, entry, x, y, dx, dy)


@inline
def _cast(world: World, wanted: Any, shape: Any, lap: Any, height: Any, turns: Any) -> Any:
    """How far a tilted ray goes, in the shape's own units, where that is `wanted`."""
    entry, (down, forward) = world.extras.trees[shape], direction(turns)
    if world.rules[0].circular:
        cosine, sine = direction(lap - 0.5)  # towards the centre
        dx, dy = down * cosine + forward * sine, down * sine - forward * cosine
        near = wanted & (height * abs(forward) <= entry.top + SLACK)
        x, y = -height * cosine, -height * sine
        return patched(-NOTHING, near, _meet, (world, shape, x, y, dx, dy))
    # Once it is below the highest point, the ray meets the wall within a lap.
    length, skipped = entry.length, max(height - entry.top, 0.0) / down
    x, y = lap * length + skipped * forward, min(height, entry.top)
    x -= np.floor(x / length) * length
    rest = patched(0.0, wanted, _meet, (world, shape, x, y, forward, -down))
    x -= where(forward < 0, -length, length)
    return skipped + patched(rest, rest >= -NOTHING, _meet, (world, shape, x, y, forward, -down))


@inline
def _headroom(world: World, index: Any, offset: float, distance: float, stretch: float) -> Any:
    room = -NOTHING
    while True:
        gap = clearance(world, index, offset, distance, stretch)
        if gap >= 0:
            return room
        if world.pieces[index].below == 0:
            return -gap
        room, index = -gap, index + world.pieces[index].below


@inline
def aim(
    world: World, shape: Any, lap: Any, distance: Any, stretch: Any, angle: Any, away: Any
) -> tuple[Any, Any]:
    """The sensor's distance from the base or centre, and its ray's length, under two controls.

    It leaves the path straight towards or away from the shape, and stops where it touches.
    """
    piece, offset = locate(world, shape, lap)
    slab = world, piece, offset, distance, stretch
    gap, room = descend(*slab), patched(-NOTHING, clearance(*slab) < 0, _headroom, slab)
    shift = where(gap == 0, 0.0, min(max(distance * DISTANCE_GAIN * away, -gap), room))
    length = gap + shift
    tilted = (angle != 0) & (length != 0)
    if any_of(tilted):
        height = (distance + min(shift, room - 1e3 * SLACK)) / stretch  # off a ceiling's own edge
        slant = _cast(world, tilted, shape, lap, height, angle * ANGLE_GAIN)
        length = where(tilted, stretch * slant, length)
    return distance + shift, length
