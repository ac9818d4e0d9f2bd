"""The 2007 paper's figures of the world itself, redrawn from their captions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tempo_bench.papers.networks import OBJECTS
from tempo_bench.util.drawing import colour, panels, shared_legend
from tempo_env import Object, Task, Wall, get_task
from tempo_env.episodes.stream import sample
from tempo_env.geometry.shapes import Shape
from tempo_env.tasks import paper
from tempo_env.tasks.conditions import SENSOR_RANGE

Drawn = Iterator[tuple[int, Figure, str]]  # figures, with the paper's number and a caption
STILL: dict[str, Any] = {"sensor_noise": 0, "translation_noise": 0, "phase": 0}
CORE = 0.5  # under a rolled-up wall, so that its hollows do not meet at the centre


def _readings(shape: Shape, steps: int, **conditions: Any) -> np.ndarray:
    task = Task({"": shape}, steps=steps, **STILL).with_conditions(**conditions)
    return sample(task, 1, seed=0).readings[0]


def _draw_scene(axes: Axes, shape: Shape, steps: int, distance: float = SENSOR_RANGE) -> None:
    """A shape, the automaton's positions, and the ray from each. Points are complex numbers."""
    turns = np.arange(steps) / steps
    ranges = SENSOR_RANGE * _readings(shape, steps, distance=distance)[:-1]
    x, y = shape.points.T
    if isinstance(shape, Wall):
        places, directions = turns * shape.length + 1j * distance, np.full(steps, -1j)
        axes.fill_between(x, y, -0.2, color="0.75")
        axes.axhline(distance, color="0.85", zorder=0)
    else:
        places, directions = distance * np.exp(2j * np.pi * turns), -np.exp(2j * np.pi * turns)
        axes.fill(x, y, color="0.75")
        path = distance * np.exp(2j * np.pi * np.linspace(0, 1, 200))
        axes.plot(path.real, path.imag, color="0.85", zorder=0)
        axes.set_aspect("equal")
    rays = np.array([places, places + ranges * directions])
    axes.plot(rays.real, rays.imag, ":", color=colour(0), linewidth=0.8)
    axes.plot(places.real, places.imag, "k.", ms=4)


def _draw_readings(axes: Axes, readings: np.ndarray, **style: Any) -> None:
    axes.plot(readings, ".-k", linewidth=0.8)[0].set(**style)
    axes.set(xlabel="step", ylabel="S(t)", ylim=(0, 1.05))


def _two_changes(
    shape: Shape, changes: dict[str, dict[str, Any]], limits: tuple[float, float]
) -> Figure:
    figure, grid = panels(2)
    for axes, (title, conditions) in zip(grid, changes.items(), strict=True):
        _draw_readings(axes, _readings(shape, 64), color="0.65", label="original")
        _draw_readings(
            axes, _readings(shape, **{"steps": 64} | conditions), color=colour(0), label="changed"
        )
        axes.set(title=title, ylim=limits)
    shared_legend(figure)
    return figure


def world_figures() -> Drawn:
    """Figures 1 to 5, 9, 16 and 17, which need no network."""
    walls = [shape for shape in paper.wall().shapes if isinstance(shape, Wall)]
    objects = get_task(OBJECTS)
    cross = Object.cross(0.41, 1.35)

    figure, (left, middle, right) = panels(3, 3, 3)
    _draw_scene(left, walls[0], 32)
    _draw_scene(middle, walls[0].to_object(CORE), 32, SENSOR_RANGE + CORE)
    _draw_readings(right, _readings(walls[0], 32, phase=0.01), label="wall")
    rolled = _readings(walls[0].to_object(CORE), 32, phase=0.01, distance=SENSOR_RANGE + CORE)
    _draw_readings(right, rolled, color=colour(1), marker="o", mfc="none", ls="", label="object")
    shared_legend(figure)
    yield 1, figure, "A wall, the equivalent object, and the readings, which are equal."

    figure, (left, middle, right) = panels(3, 3, 3)
    _draw_scene(left, cross, 32)
    _draw_scene(middle, cross.to_wall(), 32)
    _draw_readings(right, _readings(cross, 32), label="object")
    _draw_readings(
        right,
        _readings(cross.to_wall(), 32),
        color=colour(1),
        marker="o",
        mfc="none",
        ls="",
        label="wall",
    )
    shared_legend(figure)
    yield 2, figure, "A cross, the corresponding wall, and the readings, which are equal."

    noises = {
        "translation noise, 50%": {"translation_noise": 0.5},
        "sensor noise, 10%": {"sensor_noise": 0.1},
    }
    yield 3, _two_changes(cross, noises, (0.3, 0.9)), "The two noises, made large enough to see."
    times: dict[str, Any] = {"x ↦ x / 2": {"steps": 32}, "x ↦ x + 3": {"phase": 61 / 64}}
    yield 4, _two_changes(cross, times, (0.3, 0.9)), "Systematic transformations of time."
    levels: dict[str, Any] = {
        "y ↦ y / 3": {"scale": 1 / 3},
        "y ↦ y − 0.5 (in distance)": {"distance": 2},
    }
    yield 5, _two_changes(cross, levels, (0, 0.9)), "Systematic transformations of the level."

    figure, grid = panels(4, 2, 2.4)
    for i, wall in enumerate(walls):
        _draw_scene(grid[2 * i], wall, 16)
        _draw_scene(grid[2 * i + 1], wall.to_object(CORE), 16, SENSOR_RANGE + CORE)
        grid[2 * i].set_title(f"P{i + 1}")
    yield 9, figure, "The two wall profiles, and their equivalent objects."

    figure, (axes,) = panels(1, 1, 4)
    _draw_scene(axes, cross, 16)
    down = -SENSOR_RANGE * np.exp(0.25j * np.pi)
    near = (SENSOR_RANGE * (1 - _readings(cross, 8)[1]), SENSOR_RANGE)
    spans = {"R": (0, down), "S": (0, 1.35), "T": (1.2, 1.2 - 0.41j * 1.35)}
    for name, (start, end) in (spans | {"d": np.multiply(near, np.exp(0.25j * np.pi))}).items():
        tip, tail = ((point.real, point.imag) for point in map(complex, (end, start)))
        axes.annotate("", tip, tail, arrowprops={"arrowstyle": "<->", "shrinkA": 0, "shrinkB": 0})
        axes.annotate(
            name, np.mean([tip, tail], axis=0), (-10, 4), textcoords="offset points", size=11
        )
    yield 16, figure, "The parameters of the three-objects task."

    figure, grid = panels(6, 3, 2.4)
    for i, (name, shape) in enumerate(
        zip(objects.label_names, paper.objects().shapes, strict=True)
    ):
        _draw_scene(grid[i], shape, 16)
        _draw_readings(grid[3 + i], _readings(shape, 128), marker="")
        grid[i].set_title(name)
    yield 17, figure, "The three objects, and the readings that they cause."
