"""One frame: the shape, the automaton and its rays, over a strip of readings and answers."""

import numpy as np

from tempo_env.render.canvas import AUTOMATON, CATEGORIES, FAINT, INK, RAY, SHAPE, Canvas
from tempo_env.render.footage import Footage
from tempo_env.tasks.base import BaseTask

WIDTH, HEIGHT, MARGIN = 640, 480, 24
SCENE, READINGS, SCORES = (30, 266), (298, 378), (410, 470)  # the top and bottom of each part
MOST_POINTS = 4000


def draw(task: BaseTask, footage: Footage) -> np.ndarray:
    """An RGB frame of the footage's latest moment."""
    canvas, now = Canvas(WIDTH, HEIGHT), footage.track[-1]
    readings, actions = footage.readings, footage.actions
    _scene(canvas, task, footage)
    canvas.erase_below(SCENE[1] + 4)  # a ray that meets nothing ends here
    label, room = int(now["label"]), len(readings) + min(now["actions_left"], 256 - len(readings))
    colours = _colours(actions[:, task.layout.scores], label)
    _strip(canvas, task, readings, actions, room, colours)
    used = canvas.text(MARGIN + 6j, task.label_names[label], colours[label])
    if now["actions_left"]:
        step = f"step {now['length'] - now['left']} of {now['length']}"
    canvas.text(MARGIN + used + 12 + 6j, step if now["actions_left"] else "ended")
    return canvas.pixels


def _scene(canvas: Canvas, task: BaseTask, footage: Footage) -> None:
    now = footage.track[-1]
    is_this_lap = footage.track["presentation"] == now["presentation"]
    track, heights = footage.track[is_this_lap], footage.heights[is_this_lap]
    points = task.profile(now["shape"])
    outline = points[:: 1 + len(points) // MOST_POINTS] @ [1, 1j] * now["size_ratio"]
    laps, tilts = track["position"] * track["step_length"], np.exp(2j * np.pi * footage.ray_tilts)
    reach = now["distance"] * (1.8 if "distance" in task.conditions.controls else 1)
    reach, lengths = max(reach, heights.max()), np.minimum(footage.ray_lengths, 1 / now["gain"])
    if task.circular:
        around = np.exp(2j * np.pi * np.linspace(0, 1, 129))
        path, visited = now["distance"] * around, heights * np.exp(2j * np.pi * laps)
        ends = visited[-1] - lengths * np.exp(2j * np.pi * laps[-1]) / tilts
        corner = max(reach, np.abs(outline).max()) * (1 + 1j) * 1.03
        half = (SCENE[1] - SCENE[0]) / 2
        low, high, left, right = -corner, corner, WIDTH / 2 - half, WIDTH / 2 + half
        edge = np.append(outline, outline[0])
    else:
        start, span = points[0, 0], points[-1, 0] - points[0, 0]
        path = start + np.array([0, span]) + 1j * now["distance"]
        visited = start + span * laps + 1j * heights
        ends = visited[-1] - 1j * lengths * tilts
        floor, top = min(outline.imag.min(), 0), max(reach, outline.imag.max())
        floor -= 0.08 * (top - floor)
        low, high = complex(start, floor), complex(start + span, top + 0.03 * (top - floor))
        left, right, edge = MARGIN, WIDTH - MARGIN, outline
        outline = np.append(outline, [complex(high.real, floor), low])

    def placed(places: np.ndarray | complex) -> np.ndarray:
        x = left + (np.real(places) - low.real) / (high - low).real * (right - left)
        return x + 1j * (
            SCENE[1] - (np.imag(places) - low.imag) / (high - low).imag * np.ptp(SCENE)
        )

    canvas.area(placed(outline), SHAPE)
    canvas.line(placed(edge), INK)
    canvas.line(placed(path), FAINT)
    wrapped: list[int] | np.ndarray = (
        [] if task.circular else 1 + np.flatnonzero(np.abs(np.diff(laps)) > 0.5)
    )
    for stretch in np.split(placed(visited), wrapped) if task.conditions.controls else []:
        canvas.line(stretch, AUTOMATON)
    canvas.dots(placed(visited), AUTOMATON, 1.8)
    for end in ends:
        canvas.line(placed(np.array([visited[-1], end])), RAY, 2 if len(ends) < 8 else 1)
    canvas.dots(placed(ends), RAY, 3)
    canvas.dots(placed(visited[-1]), AUTOMATON, 6)


def _strip(
    canvas: Canvas,
    task: BaseTask,
    readings: np.ndarray,
    actions: np.ndarray,
    room: int,
    colours: dict[int, str],
) -> None:
    x = MARGIN + np.arange(len(readings)) / max(room - 1, 1) * (WIDTH - 2 * MARGIN)

    def heights(values: np.ndarray, band: tuple[int, int]) -> np.ndarray:
        return 1j * (band[1] - 3 - values.clip(0, 1) * (np.ptp(band) - 6))

    for band in (READINGS, SCORES):
        canvas.line(_box(band), FAINT)
    dot = 2 if task.layout.channels == 1 else 1.5
    for seen, predicted in zip(readings.T, actions[:, task.layout.predictions].T, strict=True):
        canvas.line(x + heights(seen, READINGS), INK)
        canvas.dots(x + heights(seen, READINGS), INK, dot - 0.5)
        canvas.dots(x[1:] + heights(predicted, READINGS), RAY, dot)
    at = complex(MARGIN, READINGS[0] - 18)
    canvas.text(at + 12 + canvas.text(at, "reading"), "prediction", RAY)

    scores = actions[:, task.layout.scores].astype(np.float64)
    low, high = scores.min(initial=0), scores.max(initial=1)  # logits are drawn to fit
    at = complex(MARGIN, SCORES[0] - 18)
    at += canvas.text(at, "scores:") + 12
    for label, colour in colours.items():
        name = task.label_names[label]
        curve = x[:-1] + heights((scores[:, label] - low) / (high - low), SCORES)
        canvas.line(curve, colour)
        canvas.dots(curve[-1:], colour, 2)
        if at.real < WIDTH:
            at += canvas.text(at, name, colour) + 12


def _colours(scores: np.ndarray, truth: int) -> dict[int, str]:
    """The labels to draw: all, or else the true one and those with the highest latest scores."""
    ranked = (-scores[-1:].sum(axis=0)).argsort(kind="stable").tolist()
    shown = list(dict.fromkeys([truth, *ranked]))[: len(CATEGORIES)]
    return dict(zip(sorted(shown), CATEGORIES, strict=False))


def _box(band: tuple[int, int]) -> list[complex]:
    corners = (MARGIN, 0), (WIDTH - MARGIN, 0), (WIDTH - MARGIN, 1), (MARGIN, 1), (MARGIN, 0)
    return [complex(x, band[side]) for x, side in corners]
