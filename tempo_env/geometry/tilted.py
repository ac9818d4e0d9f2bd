"""Exact ray casting for a sensor that is tilted or off its path."""

from typing import Any

import numpy as np

from tempo_env.compiled import inline, subroutine
from tempo_env.compiled.simd.branches import any_of, patched
from tempo_env.compiled.simd.lanes import least, where
from tempo_env.compiled.simd.memory import take
from tempo_env.geometry.outline import NOTHING
from tempo_env.geometry.scene import Scene
from tempo_env.geometry.segments import RUN, SLACK
from tempo_env.geometry.straight import clearance, descend, locate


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
def _meet_tree(scene: Scene, entry: Any, x: float, y: float, dx: float, dy: float) -> Any:
    """Walk a shape's tree of boxes depth first. Node n has the children 2n and 2n + 1."""
    nearest, node, runs = -NOTHING, 1, entry.runs
    while node > 0:
        box = scene.trees.boxes[2 * entry.first_run + node]
        wide, tall = (box[2] - box[0]) / 2 + SLACK, (box[3] - box[1]) / 2 + SLACK
        to_x, to_y = (box[0] + box[2]) / 2 - x, (box[1] + box[3]) / 2 - y
        ahead, depth = to_x * dx + to_y * dy, wide * abs(dx) + tall * abs(dy)
        beside = abs(to_x * dy - to_y * dx) > wide * abs(dy) + tall * abs(dx)
        if not beside and -depth <= ahead <= nearest + depth:
            if node < runs:
                node *= 2
                continue
            run = entry.first_run + node - runs
            nearest = min(nearest, _meet_run(scene.trees.runs, run, x, y, dx, dy))
        while node & 1:  # climb out of finished right children, then go to the next sibling
            node >>= 1
        node += node > 0
    return nearest


@inline
def _meet(scene: Scene, shape: Any, x: float, y: float, dx: float, dy: float) -> Any:
    """How far a ray from (x, y) goes along (dx, dy) to meet one lap of a shape. Vast if never."""
    entry = scene.trees.shapes[shape]
    if entry.runs == 1:
        return _meet_run(scene.trees.runs, entry.first_run, x, y, dx, dy)
    return _meet_tree(scene, entry, x, y, dx, dy)


@inline
def _cast(scene: Scene, wanted: Any, shape: Any, lap: Any, height: Any, turns: Any) -> Any:
    """How far a tilted ray goes, in the shape's own units, where that is `wanted`."""
    entry, (down, forward) = scene.trees.shapes[shape], direction(turns)
    if scene.rules[0].circular:
        cosine, sine = direction(lap - 0.5)  # towards the centre
        dx, dy = down * cosine + forward * sine, down * sine - forward * cosine
        near = wanted & (height * abs(forward) <= entry.top + SLACK)
        x, y = -height * cosine, -height * sine
        return patched(-NOTHING, near, _meet, (scene, shape, x, y, dx, dy))
    # Skip ahead until the ray is below the highest point. It then meets the wall in this lap or the
    # next, unless it rises or is level, and passes over all of it.
    is_above = height > entry.top
    escapes = is_above & (down <= 0)
    skipped = where(is_above & ~escapes, (height - entry.top) / down, 0.0)
    length = entry.length
    x, y = lap * length + skipped * forward, min(height, entry.top)
    x -= np.floor(x / length) * length
    rest = patched(0.0, wanted & ~escapes, _meet, (scene, shape, x, y, forward, -down))
    x -= where(forward < 0, -length, length)
    rest = patched(rest, rest >= -NOTHING, _meet, (scene, shape, x, y, forward, -down))
    return where(escapes, -NOTHING, skipped + rest)


@inline
def _headroom(scene: Scene, index: Any, offset: float, distance: float, size_ratio: float) -> Any:
    """How far a sensor under an overhang can rise before it touches."""
    room = -NOTHING
    while True:
        gap = clearance(scene, index, offset, distance, size_ratio)
        if gap >= 0:
            return room
        if scene.pieces[index].below == 0:
            return -gap
        room, index = -gap, index + scene.pieces[index].below


@inline
def leave_path(
    scene: Scene, shape: Any, lap: Any, distance: Any, size_ratio: Any, shift: Any
) -> tuple[Any, Any, Any]:
    """Move a sensor `shift` straight away from the shape. It stops where it touches.

    Returns its pose: its distance from the base or centre, the length of a straight ray from
    there, and the distance that a tilted ray starts from.
    """
    piece, offset = locate(scene, shape, lap)
    slab = scene, piece, offset, distance, size_ratio
    gap, room = descend(*slab), patched(-NOTHING, clearance(*slab) < 0, _headroom, slab)
    shift = where(gap == 0, 0.0, min(max(shift, -gap), room))
    off_the_ceiling = min(shift, room - 1e3 * SLACK)  # or the ray would meet the ceiling's own edge
    return distance + shift, gap + shift, distance + off_the_ceiling


@inline
def ray_length(scene: Scene, shape: Any, lap: Any, size_ratio: Any, pose: Any, turns: Any) -> Any:
    """The length of a ray from a pose that `leave_path` gave, tilted forward by `turns`."""
    _, length, start = pose
    is_tilted = (turns != 0) & (length != 0)
    if any_of(is_tilted):
        slant = _cast(scene, is_tilted, shape, lap, start / size_ratio, turns)
        length = where(is_tilted, size_ratio * slant, length)
    return length
