"""Leaky integrators (the paper's equation 6): u ← (1 − 1/τ)·u + (1/τ)·z and h = Φ(σ·u).

The bias in z is the unit's resting level. Each unit learns its τ = 1 + exp(slowness).
"""

from typing import Any

import numpy as np

from tempo_env.compiled import inline
from tempo_env.compiled.simd.activations import logistic
from tempo_models.engine.cell import Cell, InitialWeights


@inline
def forward(z: Any, potential: Any, slowness: Any, temperature: float) -> Any:
    """(h, u), where 1/τ = Φ(−slowness)."""
    potential = potential + logistic(0 - slowness) * (z[0] - potential)
    return logistic(temperature * potential), potential


@inline
def backward(
    values: Any, before: Any, slowness: Any, temperature: float, d_hidden: Any, d_potential: Any
) -> Any:
    """The derivatives by (z,), by u a step before, and by the slowness."""
    hidden, potential = values
    rate = logistic(0 - slowness)
    d_potential = d_potential + d_hidden * temperature * hidden * (1 - hidden)
    d_before = d_potential * (1 - rate)
    return (d_potential * rate,), d_before, d_before * (before - potential)


def initial_weights(generator: np.random.Generator, inputs: int, units: int) -> InitialWeights:
    """Random weights, and time constants that span short and long memories."""
    recurrent = generator.normal(0, 2 / units**0.5, (units, units))
    slowness = generator.uniform(-2, 3, units)  # τ from about 1 to 20 steps
    return InitialWeights(
        generator.normal(0, 2, (units, inputs)), -recurrent.sum(1) / 2, recurrent, slowness
    )


CELL = Cell(
    ("sum",),
    ("hidden", "potential"),
    2,
    forward,
    backward,
    initial_weights,
    unit_parameter="slowness",
)
