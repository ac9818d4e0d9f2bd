"""Where things lie in the scan's two buffers. Every offset counts rows of `LANES` numbers.

The functions here run both in the kernels and in Python, so each layout is written once.
"""

from typing import NamedTuple

from tempo_env.compiled import inline
from tempo_models.engine.cell import CellShape, Weights

CHUNK = 32  # steps whose weight gradients are summed in one pass, while they are still in cache


class TapeLayout(NamedTuple):
    """The tape, which the forward pass writes and the backward pass reads.

        tape     │ sums z │ outputs │ slot 0 │ slot 1 │ ...

        slot t   │ inputs of step t │ 1 │ first value │ 1 │ second value │ ...
                 └─ what the gates' weights multiply ─┘

    Each value has a row for each unit, and is that of step t − 1. So a step's results are in the
    next slot, and a block of T steps takes T + 1 slots. The rows of ones multiply the biases.
    """

    units: int
    inputs: int

    sums: int  # from the tape's start
    outputs: int
    first_slot: int
    slot_size: int

    ones: int  # from a slot's start: the row of ones before the first value
    values: int
    memory: int  # the last carried value
    readout_inputs: int  # the row of ones before the hidden value
    value_stride: int  # from one value to the next

    def rows(self, slots: int) -> int:
        """The size of a tape with so many slots."""
        return self.first_slot + slots * self.slot_size


@inline
def tape_layout(cell: CellShape, weights: Weights) -> TapeLayout:
    """The layout of a network's tape."""
    units = len(weights.unit_parameter)
    inputs = weights.gates.shape[1] - 1 - units
    value_stride = 1 + units
    return TapeLayout(
        units=units,
        inputs=inputs,
        sums=0,
        outputs=len(weights.gates),
        first_slot=len(weights.gates) + len(weights.readout),
        slot_size=inputs + cell.values * value_stride,
        ones=inputs,
        values=inputs + 1,
        memory=inputs + 1 + (cell.carried - 1) * value_stride,
        readout_inputs=inputs + cell.hidden * value_stride,
        value_stride=value_stride,
    )


class GradientLayout(NamedTuple):
    """The backward pass's buffer. Each part holds the loss's derivative by what it names.

        buffer   │ first value │ second value │ unit parameter │ inputs │ CHUNK steps │

        step     │ sums z │ outputs │

    Step t has the place t % CHUNK among the steps.
    """

    values: int  # from the buffer's start
    memory: int  # the last carried value
    hidden: int
    unit_parameter: int
    inputs: int
    first_step: int
    step_size: int
    size: int

    outputs: int  # from a step's start


@inline
def gradient_layout(cell: CellShape, tape: TapeLayout) -> GradientLayout:
    """The layout of the backward pass's buffer for a tape."""
    units = tape.units
    first_step = 3 * units + tape.inputs
    # A step is laid out as the tape begins. An odd size spreads the steps over the cache's sets.
    step_size = tape.first_slot | 1
    return GradientLayout(
        values=0,
        memory=(cell.carried - 1) * units,
        hidden=cell.hidden * units,
        unit_parameter=2 * units,
        inputs=3 * units,
        first_step=first_step,
        step_size=step_size,
        size=first_step + CHUNK * step_size,
        outputs=tape.outputs,
    )
