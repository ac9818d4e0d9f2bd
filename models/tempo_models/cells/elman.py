"""Elman's network: h = Φ(σ·z), where Φ is the logistic function and σ the temperature."""

from typing import Any

import numpy as np

from tempo_env.compiled import inline
from tempo_env.compiled.simd.activations import logistic
from tempo_models.engine.cell import Cell, InitialWeights


@inline
def forward(z: Any, memory: Any, unit_parameter: Any, temperature: float) -> Any:
    """(h,) from the unit's sum."""
    return (logistic(temperature * z[0]),)


@inline
def backward(
    values: Any, memory: Any, unit_parameter: Any, temperature: float, d_hidden: Any, _: Any
) -> Any:
    """The derivatives by (z,), from Φ′ = Φ·(1 − Φ). The unit has no memory and no parameter."""
    (hidden,) = values
    return (d_hidden * temperature * hidden * (1 - hidden),), 0, 0


def initial_weights(generator: np.random.Generator, inputs: int, units: int) -> InitialWeights:
    """Random weights, with each unit feeding itself."""
    # Φ has slope 1/4 at the middle of its range, and the bias puts the units there.
    recurrent = 2 * np.eye(units) + generator.normal(0, 1 / units**0.5, (units, units))
    return InitialWeights(
        generator.normal(0, 1, (units, inputs)), -recurrent.sum(axis=1) / 2, recurrent
    )


CELL = Cell(("sum",), ("hidden",), 1, forward, backward, initial_weights)
