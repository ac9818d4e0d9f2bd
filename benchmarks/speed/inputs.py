"""Inputs that nothing was tuned to."""

import numpy as np

from tempo_env import Object, Task


def many_classes() -> Task:
    """Twenty random polygons of 50 corners, in laps of 2,000 steps."""
    generator, turns = np.random.default_rng(0), np.exp(2j * np.pi * np.arange(50) / 50)
    outlines = generator.uniform(0.5, 1.5, (20, 50)) * turns
    shapes = {i: Object(np.column_stack([z.real, z.imag])) for i, z in enumerate(outlines)}
    return Task(shapes, steps=2000, phase=0)
