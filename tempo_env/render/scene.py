"""The top of a frame: the shape, the automaton's path and its rays.

Places in the world are complex numbers, x + iy with y up. A `_View` turns them into pixels.
"""

from typing import Any, NamedTuple

import numpy as np

from tempo_env.render.canvas import AUTOMATON, FAINT, INK, OTHER_SENSORS, SHAPE, Canvas
from tempo_env.render.footage import Footage
from tempo_env.tasks.base import BaseTask
from tempo_env.tasks.controls import DISTANCE_GAIN

MOST_POINTS = 4000  # of an outline; a finer one is thinned
MOST_LAPS = 4  # times that a ray is continued from the other end of a wall
OVERHANG = 4  # pixels by which a dot or a line may cross the scene's edge


class _View(NamedTuple):
    """The part of the world that is shown, and the pixels that show it."""

    low: complex  # the world's least x and y
    high: complex
    top_left: complex
    bottom_right: complex

    def pixels(self, places: Any) -> Any:
        """Where places in the world lie on the canvas."""
        shown, size = self.high - self.low, self.bottom_right - self.top_left
        across = (np.real(places) - self.low.real) / shown.real
        down = (self.high.imag - np.imag(places)) / shown.imag
        return self.top_left + across * size.real + 1j * down * size.imag


def draw_scene(
    canvas: Canvas,
    task: BaseTask,
    footage: Footage,
    corners: tuple[complex, complex],
    colours: dict[int, str],
) -> None:
    """Draw the current presentation between a top left and a bottom right corner.

    `colours` has the sensors that stand out. The rays of the others are grey.
    """
    now = footage.track[-1]
    is_current = footage.track["presentation"] == now["presentation"]
    track, heights = footage.track[is_current], footage.heights[is_current]
    laps = track["position"] * track["step_length"]
    points = task.profile(now["shape"])
    outline = points[:: 1 + len(points) // MOST_POINTS] @ [1, 1j] * now["size_ratio"]
    farthest = now["distance"] * (1 + DISTANCE_GAIN * ("distance" in task.conditions.controls))
    farthest = max(farthest, heights.max())
    tilts = np.exp(2j * np.pi * footage.ray_tilts)

    if task.circular:
        view = _draw_object(canvas, outline, now["distance"], farthest, corners)
        outward = np.exp(2j * np.pi * laps)
        visited, directions = heights * outward, -outward[-1] / tilts
        wraps = np.empty(0, int)
    else:
        ends = points[0, 0], points[-1, 0]
        view = _draw_wall(canvas, outline, ends, now["distance"], farthest, corners)
        visited, directions = ends[0] + np.ptp(ends) * laps + 1j * heights, -1j * tilts
        wraps = 1 + np.flatnonzero(np.abs(np.diff(laps)) > 0.5)
    if task.conditions.controls:
        for run in np.split(view.pixels(visited), wraps):
            canvas.line(run, AUTOMATON)
    canvas.dots(view.pixels(visited), AUTOMATON, 1.8)

    reach = 1 / now["gain"]  # the length that reads 1
    canvas.confine(corners[0] - OVERHANG * (1 + 1j), corners[1] + OVERHANG * (1 + 1j))
    for sensor in sorted(range(len(tilts)), key=colours.__contains__):  # the grey ones first
        length = footage.ray_lengths[sensor]
        ray = visited[-1] + np.array([0, min(length, reach)]) * directions[sensor]
        colour, width = (colours[sensor], 2) if sensor in colours else (OTHER_SENSORS, 1)
        for part in [ray] if task.circular else _round_the_wall(ray, view):
            canvas.line(view.pixels(part), colour, width)
            if length <= reach * (1 + 1e-9):  # it meets the shape within its range
                canvas.dots(view.pixels(part[1]), colour, 1 + width)
    canvas.release()
    canvas.dots(view.pixels(visited[-1]), AUTOMATON, 6)


def _draw_object(
    canvas: Canvas,
    outline: np.ndarray,
    distance: float,
    farthest: float,
    corners: tuple[complex, complex],
) -> _View:
    """Draw an object and the circular path, in a square in the middle of the scene."""
    extent = 1.03 * max(farthest, np.abs(outline).max()) * (1 + 1j)
    middle, half = sum(corners) / 2, (corners[1] - corners[0]).imag / 2 * (1 + 1j)
    view = _View(-extent, extent, middle - half, middle + half)
    canvas.area(view.pixels(outline), SHAPE)
    canvas.line(view.pixels(np.append(outline, outline[0])), INK)
    canvas.line(view.pixels(distance * np.exp(2j * np.pi * np.linspace(0, 1, 129))), FAINT)
    return view


def _draw_wall(
    canvas: Canvas,
    outline: np.ndarray,
    ends: tuple[float, float],
    distance: float,
    farthest: float,
    corners: tuple[complex, complex],
) -> _View:
    """Draw one lap of a wall and the straight path, stretched to fill the scene."""
    floor, top = min(outline.imag.min(), 0), max(farthest, outline.imag.max())
    floor -= 0.08 * (top - floor)
    top += 0.03 * (top - floor)
    view = _View(complex(ends[0], floor), complex(ends[1], top), *corners)
    canvas.area(view.pixels(np.append(outline, [complex(ends[1], floor), view.low])), SHAPE)
    canvas.line(view.pixels(outline), INK)
    canvas.line(view.pixels(np.add(ends, 1j * distance)), FAINT)
    return view


def _round_the_wall(ray: np.ndarray, view: _View) -> list[np.ndarray]:
    """A ray, moved back by each lap that it enters. So it leaves at one end and comes in again."""
    lap = (view.high - view.low).real
    last_lap = int(np.clip((ray[1] - view.low).real // lap, -MOST_LAPS, MOST_LAPS))
    return [ray - number * lap for number in range(min(last_lap, 0), max(last_lap, 0) + 1)]
