"""One frame: the shape, the automaton and its rays, over a strip of readings and answers."""

import numpy as np

from tempo_env.render.canvas import CATEGORIES, FAINT, INK, RAY, SENSORS, Canvas
from tempo_env.render.footage import REMEMBERED, Footage
from tempo_env.render.scene import draw_scene
from tempo_env.tasks.base import BaseTask

WIDTH, HEIGHT, MARGIN = 640, 480, 24
SCENE, READINGS, SCORES = (30, 266), (298, 378), (410, 470)  # the top and bottom of each part
SPREAD = 20  # degrees from the middle of a fan; rays farther out mostly miss an object
GAP = 12  # between the words of a heading


def draw(task: BaseTask, footage: Footage) -> np.ndarray:
    """An RGB frame of the footage's latest moment."""
    canvas, now = Canvas(WIDTH, HEIGHT), footage.track[-1]
    sensor_colours = _sensor_colours(task.conditions.angles)
    corners = complex(MARGIN, SCENE[0]), complex(WIDTH - MARGIN, SCENE[1])
    draw_scene(canvas, task, footage, corners, sensor_colours)

    seen = len(footage.readings)
    columns = min(seen + now["actions_left"], REMEMBERED)
    x = MARGIN + np.arange(seen) / max(columns - 1, 1) * (WIDTH - 2 * MARGIN)
    label, scores = int(now["label"]), footage.actions[:, task.layout.scores]
    label_colours = _label_colours(scores, label)
    _draw_readings(canvas, task, footage, x, sensor_colours)
    _draw_scores(canvas, task, scores, x, label_colours)

    progress = f"step {now['length'] - now['actions_left']} of {now['length']}"
    name = task.label_names[label], label_colours[label]
    _heading(canvas, 6, [name, (progress if now["actions_left"] else "ended", INK)])
    return canvas.pixels


def _draw_readings(
    canvas: Canvas, task: BaseTask, footage: Footage, x: np.ndarray, colours: dict[int, str]
) -> None:
    """Readings as lines and predictions as dots, for the sensors in `colours`."""
    angles, predictions = task.conditions.angles, footage.actions[:, task.layout.predictions]
    canvas.line(_box(READINGS), FAINT)
    for sensor, colour in colours.items():
        curve = x + _heights(footage.readings[:, sensor], READINGS)
        if len(angles) == 1:
            canvas.line(curve, INK)
            canvas.dots(curve, INK, 1.5)
        else:
            canvas.line(curve, colour)
        canvas.dots(x[1:] + _heights(predictions[:, sensor], READINGS), colour, 2)
    if len(angles) == 1:
        words = [("reading", INK), ("prediction", RAY)]
    else:
        words = [("readings (lines), predictions (dots):", INK)]
        words += [(f"{angles[sensor]:.3g}°", colour) for sensor, colour in colours.items()]
        if len(colours) < len(angles):
            words.append((f"of {len(angles)} sensors", INK))
    _heading(canvas, READINGS[0] - 18, words)


def _draw_scores(
    canvas: Canvas, task: BaseTask, scores: np.ndarray, x: np.ndarray, colours: dict[int, str]
) -> None:
    """A curve for each label in `colours`. Scores beyond [0, 1], such as logits, shrink to fit."""
    scores = scores.astype(np.float64)
    low, high = scores.min(initial=0), scores.max(initial=1)
    canvas.line(_box(SCORES), FAINT)
    for label, colour in colours.items():
        curve = x[:-1] + _heights((scores[:, label] - low) / (high - low), SCORES)
        canvas.line(curve, colour)
        canvas.dots(curve[-1:], colour, 2)
    names = [(task.label_names[label], colour) for label, colour in colours.items()]
    _heading(canvas, SCORES[0] - 18, [("scores:", INK), *names])


def _heading(canvas: Canvas, top: int, words: list[tuple[str, str]]) -> None:
    """Write (text, colour) pairs in a row."""
    corner = complex(MARGIN, top)
    for text, colour in words:
        corner += canvas.text(corner, text, colour) + GAP


def _sensor_colours(angles: tuple[float, ...]) -> dict[int, str]:
    """The sensors to draw in colour, by rising angle: all, or else three about the middle."""
    shown = others = list(range(len(angles)))
    if len(angles) > len(SENSORS):
        middle, shown = np.median(angles), []
        quartiles = np.quantile(angles, [0.5, 0.25, 0.75])
        for wanted in quartiles.clip(middle - SPREAD, middle + SPREAD):
            shown.append(others.pop(np.abs(np.take(angles, others) - wanted).argmin()))
    return dict(zip(sorted(shown, key=angles.__getitem__), SENSORS, strict=False))


def _label_colours(scores: np.ndarray, truth: int) -> dict[int, str]:
    """The labels to draw: all, or else the true one and those with the highest latest scores."""
    ranked = (-scores[-1:].sum(axis=0)).argsort(kind="stable").tolist()
    shown = list(dict.fromkeys([truth, *ranked]))[: len(CATEGORIES)]
    return dict(zip(sorted(shown), CATEGORIES, strict=False))


def _heights(values: np.ndarray, band: tuple[int, int]) -> np.ndarray:
    """Values from 0 to 1 as the y of points in a band."""
    return 1j * (band[1] - 3 - values.clip(0, 1) * (np.ptp(band) - 6))


def _box(band: tuple[int, int]) -> list[complex]:
    corners = (MARGIN, 0), (WIDTH - MARGIN, 0), (WIDTH - MARGIN, 1), (MARGIN, 1), (MARGIN, 0)
    return [complex(x, band[side]) for x, side in corners]
