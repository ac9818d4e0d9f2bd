"""What a cell file provides, and the weights of a network of such cells."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Weights(NamedTuple):
    """A network's weights. The rows of `gates` go gate by gate, as in `torch.nn.LSTM`."""

    gates: Any  # (gates × units, inputs + 1 + units): input weights, bias, recurrent weights
    readout: Any  # (outputs, 1 + units): bias, weights
    unit_parameter: Any  # (units,): one number for each unit, such as its leak rate


# What model files and a torch module's `state_dict` call each of the weights.
TENSOR_NAMES = Weights(gates="sums", readout="readout", unit_parameter="own")


class InitialWeights(NamedTuple):
    """A cell's weights before training."""

    input: np.ndarray  # (gates × units, inputs)
    bias: np.ndarray  # (gates × units,)
    recurrent: np.ndarray  # (gates × units, units)
    unit_parameter: np.ndarray | None = None  # (units,)


class CellShape(NamedTuple):
    """A cell's part in the layout of the scan's buffers."""

    values: int  # how many values a unit has
    carried: int  # how many of them make up the state
    hidden: int  # which of them the readout sees


class Cell(NamedTuple):
    """One unit's equations. The scan supplies the sums z = W·[inputs, 1, first values before].

    `forward(z, memory, unit_parameter, constant)` returns the unit's values. `memory` is the last
    of its carried values a step earlier, and `constant` is a setting that all units share.

    `backward(values, memory, unit_parameter, constant, d_first, d_second)` takes the loss's
    derivatives by the first two values, and returns those by z, `memory` and `unit_parameter`.

    Attributes:
        gates: Names of the sums in z.
        values: Names of what `forward` returns. The first is fed back through the weights. The
            readout sees "hidden", which must be the first or the second.
        carried: How many of the values, 1 or 2, make up the state.
        initial_weights: Draws the weights from (generator, inputs, units).
        unit_parameter: The name of the parameter that each unit learns, if there is one.
    """

    gates: tuple[str, ...]
    values: tuple[str, ...]
    carried: int
    forward: Callable[..., Any]
    backward: Callable[..., Any] | None = None
    initial_weights: Callable[[np.random.Generator, int, int], InitialWeights] | None = None
    unit_parameter: str | None = None

    @property
    def shape(self) -> CellShape:
        """The cell in numbers, which a kernel can take."""
        return CellShape(len(self.values), self.carried, self.values.index("hidden"))
