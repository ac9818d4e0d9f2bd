"""Sinusoids as walls, for the claim that their parameters map smoothly into PB space."""

import numpy as np

from tempo_env.geometry.shapes import Wall
from tempo_env.tasks.task import Task

COUNT, STEPS = 27, 32
# The frequency is in cycles per lap. The amplitude and the offset are heights of the wall.
RANGES = {"frequency": (2, 5), "amplitude": (0.2, 0.6), "offset": (0.7, 1.3)}


def sinusoid_task(seed: int) -> tuple[Task, np.ndarray]:
    """A label for each of 27 random sinusoids, and their (27, 3) parameters."""
    low, high = np.array(list(RANGES.values())).T
    parameters = np.random.default_rng(seed).uniform(low, high, (COUNT, 3))
    x = np.linspace(0, 1, 8 * STEPS + 1)
    walls = {
        str(i): Wall(np.column_stack([x, offset + amplitude * np.sin(2 * np.pi * frequency * x)]))
        for i, (frequency, amplitude, offset) in enumerate(parameters)
    }
    return Task(walls, steps=STEPS, phase=0), parameters
