"""Walls whose two classes differ in one kind of regularity, and share their spread of readings.

Widths are in steps. Where shapes are many, a class holds every shape of its kind and not a sample,
so that knowing them all gives the ideal observer nothing but the rule.
"""

from functools import lru_cache
from itertools import combinations, permutations, product

import numpy as np

from tempo_env.geometry.shapes import Wall
from tempo_env.tasks.task import Task
from tempo_env.util.checks import check_float, check_int

HIGH = 1.6

_remembered = lru_cache(maxsize=8, typed=True)


def _from_the_start(classes: dict[str, list[Wall]]) -> Task:
    """One step per unit of width, starting half a step in, so that no reading lies on an edge."""
    steps = round(next(iter(classes.values()))[0].length)
    return Task(classes, steps=steps, phase=0.5 / steps)


@_remembered
def period(ratio: float = 1.1) -> Task:
    """A square wave with a period of 8 steps, or of 8 × `ratio`, from anywhere in its cycle."""

    def waves(steps: float) -> list[Wall]:
        walls = []
        for shift in (np.arange(64) + 0.5) / 64:
            edges = ((np.arange(20) / 2 - shift) * steps).clip(0, 64)
            widths = np.diff(edges)
            walls.append(
                Wall.from_levels((np.arange(19) % 2 * HIGH)[widths > 0], widths[widths > 0])
            )
        return walls

    ratio = check_float("ratio", ratio, 1, 8, above=True)
    return _from_the_start({"short": waves(8), "long": waves(8 * ratio)})


@_remembered
def slope(skew: float = 0.1) -> Task:
    """Teeth that rise for 1/2 − `skew` of their width, or for 1/2 + `skew`."""

    def teeth(rise: float) -> Wall:
        corners = [(tooth + x, y) for tooth in range(4) for x, y in ((0, 0), (rise, HIGH))]
        return Wall(np.array([*corners, (4, 0)]) * [16, 1])

    skew = check_float("skew", skew, 0, 0.49, above=True)
    return Task({"steep rise": teeth(0.5 - skew), "steep fall": teeth(0.5 + skew)}, steps=64)


@_remembered
def count(spikes: int = 3) -> Task:
    """`spikes` spikes or one more, of any widths that give the same total."""
    spikes = check_int("spikes", spikes, 1, 5)

    def walls(parts: int) -> list[Wall]:
        cuts = combinations(range(1, 2 * spikes), parts - 1)
        splits = [3 * np.diff([0, *inner, 2 * spikes]) for inner in cuts]
        return [
            Wall.from_levels([HIGH, 0] * parts + [0], [*np.column_stack(widths).ravel(), 8])
            for widths in product(splits, splits)
        ]

    return _from_the_start({"fewer": walls(spikes), "more": walls(spikes + 1)})


@_remembered
def order(humps: int = 3) -> Task:
    """`humps` humps of different heights, an even or an odd number of swaps from rising order."""
    humps = check_int("humps", humps, 2, 7)
    classes: dict[str, list[Wall]] = {"even": [], "odd": []}
    for heights in permutations(np.linspace(0, 2, humps + 1)[1:]):
        swaps = sum(first > second for first, second in combinations(heights, 2))
        levels = [level for height in heights for level in (0, height)]
        wall = Wall.from_levels([*levels, 0], [2, 4] * humps + [12])
        classes["odd" if swaps % 2 else "even"].append(wall)
    return _from_the_start(classes)


@_remembered
def delay(blank: int = 32) -> Task:
    """A cue of two heights, `blank` steps of nothing, then the cue as it was or reversed.

    Half as long a blank follows, so that knowing the answer counts for a like share at any length.
    """
    blank = check_int("blank", blank, 1, 100_000)

    def walls(direction: int) -> list[Wall]:
        widths = [2, 3, 3, blank, 3, 3, 2 + blank // 2]
        cues = permutations([0.6, 1.2, 1.8], 2)
        return [Wall.from_levels([0, *cue, 0, *cue[::direction], 0], widths) for cue in cues]

    return _from_the_start({"same": walls(1), "reversed": walls(-1)})


@_remembered
def repeat(length: int = 10) -> Task:
    """Any pattern of `length` high and low parts, or of one part more, over and over."""
    length = check_int("length", length, 2, 14)

    def walls(parts: int) -> list[Wall]:
        patterns = product([0, HIGH], repeat=parts)
        return [Wall.from_levels(np.resize(p, 36), 2) for p in patterns if len(set(p)) > 1]

    return _from_the_start({"shorter": walls(length), "longer": walls(length + 1)})
