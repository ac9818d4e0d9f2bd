"""The paper's LSTM (equations 7 and 8): u ← u + Φ(zᵢ)·Φ(z) and y = Φ(zₒ)·Φ(u).

As printed there, the sums are over the potentials u, and with no forget gate u only grows.
"""

from typing import Any

import numpy as np

from tempo_env.compiled import inline
from tempo_env.compiled.simd.activations import logistic
from tempo_models.engine.cell import Cell, InitialWeights

GATES = ("input_gate", "candidate", "output_gate")


@inline
def forward(z: Any, potential: Any, unit_parameter: Any, temperature: float) -> Any:
    """(u, y), and then the three gates, which the backward pass needs."""
    i, g, o = (
        logistic(temperature * z[0]),
        logistic(temperature * z[1]),
        logistic(temperature * z[2]),
    )
    potential = potential + i * g
    return potential, o * logistic(temperature * potential), i, g, o


@inline
def backward(
    values: Any,
    before: Any,
    unit_parameter: Any,
    temperature: float,
    d_potential: Any,
    d_hidden: Any,
) -> Any:
    """The derivatives by the three sums and by u a step before. The unit has no parameter."""
    potential, hidden, i, g, o = values
    d_hidden = d_hidden * temperature * hidden
    d_potential = d_potential + d_hidden * (1 - logistic(temperature * potential))
    d_growth = d_potential * temperature * i * g
    return (d_growth * (1 - i), d_growth * (1 - g), d_hidden * (1 - o)), d_potential, 0


def initial_weights(generator: np.random.Generator, inputs: int, units: int) -> InitialWeights:
    """Small random recurrent weights, with the input gates nearly shut."""
    recurrent = generator.normal(0, 0.1 / units**0.5, (3 * units, units))
    bias = np.repeat([-3.0, -1.0, 0.0], units)  # nearly shut, or the potentials saturate everything
    return InitialWeights(generator.normal(0, 1, (3 * units, inputs)), bias, recurrent)


CELL = Cell(GATES, ("potential", "hidden", *GATES), 1, forward, backward, initial_weights)
