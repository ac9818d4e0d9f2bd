"""A task from a TOML file of labelled walls or polygons."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from tempo_env.geometry.shapes import Object, Shape, Wall
from tempo_env.tasks.task import Task
from tempo_env.util.delimited_file import DelimitedFile
from tempo_env.util.text_file import is_number
from tempo_env.util.toml_tables import Table


class _Entry(Table):
    label: str | int
    points: list[list[float]] | None = None
    file: str | None = None


class _TaskFile(Table):
    conditions: dict[str, Any] = {}
    wall: list[_Entry] = []
    object: list[_Entry] = []


def load_task(path: str | os.PathLike[str]) -> Task:
    """Read a task of walls or objects from a TOML file.

    Args:
        path: A file of `[[wall]]` or `[[object]]` tables, each with a `label` and either `points`
            or a CSV `file`. It may have a table of `[conditions]`.

    Returns:
        The task, with labels numbered in the order that they first appear.

    Raises:
        FileNotFoundError: If the file, or a CSV that it names, does not exist.
        ValueError: If its content is not allowed. The message gives the place and the cause.
    """
    path = Path(path)
    content, shapes = _TaskFile.read(path), dict[str, list[Shape]]()
    if bool(content.wall) == bool(content.object):
        raise ValueError(f"{path} must have [[wall]] tables or [[object]] tables, and not both")
    kind = Wall if content.wall else Object
    for number, entry in enumerate(content.wall or content.object, 1):
        try:
            if entry.label == "":
                raise ValueError("the label is empty")
            if (entry.points is None) == (entry.file is None):
                raise ValueError("give either points or file")
            points = entry.points if entry.file is None else read_points(path.parent / entry.file)
            shapes.setdefault(str(entry.label), []).append(kind(points))  # type: ignore[arg-type]
        except ValueError as error:
            place = f"{kind.__name__.lower()} {number} ({entry.file or entry.label})"
            raise ValueError(f"{path}, {place}: {error}") from None
    if len(shapes) < 2:
        raise ValueError(f"{path} has a single class, {next(iter(shapes))!r}; it needs two or more")
    try:
        return Task(shapes, **content.conditions)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def read_points(path: Path) -> np.ndarray:
    """A CSV's (x, y) rows: its two columns, or those that a header names x and y."""
    file, columns, width = DelimitedFile(path), [0, 1], 2
    for line, cells in file.head:
        names = [cell.lower() for cell in cells]
        if "x" in names and "y" in names:
            columns, width = [names.index("x"), names.index("y")], len(names)
        elif any(map(is_number, cells)):
            table = file.body(line, width, set(range(width)) - set(columns))[columns]
            if (gaps := table.isna().any(axis=1)).any():
                raise file.error_at(gaps.idxmax(), "a point needs both x and y")
            return table.to_numpy(np.float64)
    raise file.error_at(file.head[-1][0], "no rows of x and y were found")
