"""A task that only an agent who chooses where to look can win."""

from functools import lru_cache

from tempo_env.geometry.shapes import Wall
from tempo_env.tasks.task import Task
from tempo_env.util.checks import check_float

LAP = 64


@lru_cache(maxsize=8, typed=True)
def search(width: float = 1.5) -> Task:
    """A roof whose ridge carries a notch or a spike, `width` steps wide.

    Each side is a ramp, so a reading hints at the way to the ridge. Twelve steps at top speed do
    not go round the lap.
    """
    left, right = (
        LAP / 2 + side * check_float("width", width, 0, 16, above=True) / 2 for side in (-1, 1)
    )

    def roof(detail: float) -> Wall:
        ridge = [(left, 2.0), (left, detail), (right, detail), (right, 2.0)]
        return Wall([(0, 0.5), *ridge, (LAP, 0.5)])

    shapes = {"notch": roof(0.1), "spike": roof(2.4)}
    return Task(shapes, steps=LAP, budget=12, phase=[0, 1], controls=["speed", "answer"])
