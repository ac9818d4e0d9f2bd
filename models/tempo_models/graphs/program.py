"""A network's equations as a table of instructions, and the memory that they work on.

The memory is rows of lanes, with an episode in each lane. The derivatives have a buffer like it::

    | constants | slot 0: the state before | slot 1: step 0 | slot 2: step 1 | ... |

A slot has rows for all that one step computes. An operand is a first row, and it either stays
among the constants or moves with the step's slot. A state is read from the slot before, so its
operand's row is negative.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

OPERANDS = 6  # the result, and then up to five arguments


class Code(IntEnum):
    """What an instruction does. `operations.py` and `recurrences.py` give the equations."""

    PARAMETER = 0
    FILL = 1
    LINEAR = 2
    FUNCTION = 3
    ADD = 4
    MULTIPLY = 5
    MULTIPLY_ADD = 6
    MIX = 7
    CENTRE = 8
    NORMALISE = 9
    SELECTIVE_STEP = 10
    DELTA_RULE = 11
    RECALL = 12


class Function(IntEnum):
    """The functions that `Code.FUNCTION` applies to each row."""

    COPY = 0
    NEGATE = 1
    LOGISTIC = 2
    TANH = 3
    EXP = 4
    SILU = 5
    GELU = 6
    SOFTPLUS = 7
    POSITIVE = 8  # minGRU's g: x + ½ from 0 up, and the logistic function below
    COS = 9  # this and the next are for constants only
    SIN = 10


INSTRUCTION = np.dtype(
    [
        ("code", "i8"),
        ("size", "i8"),  # the rows of the result, or of the output of a matrix
        ("count", "i8"),  # the columns of a matrix, or which `Function`
        ("offset", "i8"),  # of its parameter in the weights, or −1
        ("factor", "f4"),
        ("shift", "f4"),
        ("rows", "i8", OPERANDS),
        ("moves", "i8", OPERANDS),  # 1 for an operand in a slot, and 0 for a constant
    ]
)


class Program(NamedTuple):
    """All that the kernels need of a network but its weights. The inputs begin each slot."""

    prelude: Any  # the instructions that compute the constants
    step: Any  # those of one step
    state_rows: Any  # the rows of a slot that the next step reads
    constant_size: int
    slot_size: int
    output_row: int
