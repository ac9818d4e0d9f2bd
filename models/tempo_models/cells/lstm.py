"""Today's LSTM, as `torch.nn.LSTM`: c ← f·c + i·g and h = o·tanh(c)."""

from typing import Any

import numpy as np

from tempo_env.compiled import inline
from tempo_env.compiled.simd.activations import logistic, tanh
from tempo_models.engine.cell import Cell, InitialWeights

GATES = ("input_gate", "forget_gate", "candidate", "output_gate")


@inline
def forward(z: Any, cell: Any, unit_parameter: Any, constant: float) -> Any:
    """(h, c), and then the four gates, which the backward pass needs."""
    i, f, g, o = logistic(z[0]), logistic(z[1]), tanh(z[2]), logistic(z[3])
    cell = f * cell + i * g
    return o * tanh(cell), cell, i, f, g, o


@inline
def backward(
    values: Any, before: Any, unit_parameter: Any, constant: float, d_hidden: Any, d_cell: Any
) -> Any:
    """The derivatives by the four sums and by c a step before. The unit has no parameter."""
    hidden, cell, i, f, g, o = values
    d_cell = d_cell + d_hidden * (o - hidden * tanh(cell))
    d_z = (
        d_cell * g * i * (1 - i),
        d_cell * before * f * (1 - f),
        d_cell * i * (1 - g * g),
        d_hidden * hidden * (1 - o),
    )
    return d_z, d_cell * f, 0


def initial_weights(generator: np.random.Generator, inputs: int, units: int) -> InitialWeights:
    """Random weights, with the forget gates mostly open."""
    recurrent = generator.uniform(-1, 1, (4 * units, units)) / units**0.5
    bias = np.repeat([0.0, 1.0, 0.0, 0.0], units)  # remember at first
    return InitialWeights(
        generator.normal(0, 1 / inputs**0.5, (4 * units, inputs)), bias, recurrent
    )


CELL = Cell(GATES, ("hidden", "cell", *GATES), 2, forward, backward, initial_weights)
