"""What a cell file provides."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Start(NamedTuple):
    """A cell's first weights. Rows go gate by gate, as in `torch.nn.LSTM`."""

    input: np.ndarray  # (gates × units, inputs)
    bias: np.ndarray  # (gates × units,)
    recurrent: np.ndarray  # (gates × units, units)
    own: np.ndarray | None = None  # (units,)


class Cell(NamedTuple):
    """One unit's equations. The scan supplies the sums z = W·[input, 1, first value before].

    `forward(z, memory, own, constant)` returns the unit's values. `memory` is the last of its
    carried values a step earlier, `own` a parameter of this unit alone, and `constant` a setting.

    `backward(values, memory, own, constant, d_first, d_second)` takes the loss's derivatives by the
    first two values, and returns those by z, by `memory` and by `own`.

    Attributes:
        gates: Names of the sums in z.
        values: Names of what `forward` returns. The first is fed back through the weights. The
            readout sees "hidden", which must be the first or the second.
        carried: How many of the values, 1 or 2, make up the state.
        start: Draws the first weights from (generator, inputs, units).
        own: The name of the per-unit parameter, if the cell learns one.
    """

    gates: tuple[str, ...]
    values: tuple[str, ...]
    carried: int
    forward: Callable[..., Any]
    backward: Callable[..., Any] | None = None
    start: Callable[[np.random.Generator, int, int], Start] | None = None
    own: str | None = None
