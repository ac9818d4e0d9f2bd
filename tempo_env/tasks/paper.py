"""The two tasks of Zappacosta, Nolfi and Baldassarre (2007)."""

from functools import cache

from tempo_env.geometry.shapes import Object, Wall
from tempo_env.tasks.task import Task


@cache
def wall() -> Task:
    """High or low humps, between hollows that look the same."""
    heights = {"high humps": 1.6, "low humps": 0.8}
    return Task({name: Wall.from_levels([0, top] * 4, widths=2) for name, top in heights.items()})


@cache
def objects() -> Task:
    """A square, a thick cross or a thin cross."""
    return Task(
        {
            "square": Object.cross(ratio=1, size=0.95),
            "thick cross": Object.cross(ratio=0.70, size=1.13),
            "thin cross": Object.cross(ratio=0.41, size=1.35),
        }
    )


def active_wall() -> Task:
    """The wall, with all four controls."""
    return wall().with_conditions(controls=True)


def active_objects() -> Task:
    """The objects, with all four controls."""
    return objects().with_conditions(controls=True)
