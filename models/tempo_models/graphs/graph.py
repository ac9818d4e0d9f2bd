"""Write down the equations of one step, and get the `Program` that runs them."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tempo_models.graphs.program import INSTRUCTION, Code, Function, Program

CONSTANT, NOW, BEFORE = range(3)  # where a signal's rows lie


@dataclass(frozen=True)
class Signal:
    """A vector in the equations. `+`, `*` and `-x` work entry by entry, and slices are free."""

    graph: "Graph"
    frame: int
    row: int
    size: int

    def __getitem__(self, part: slice) -> "Signal":
        start, stop, _ = part.indices(self.size)
        return replace(self, row=self.row + start, size=stop - start)

    def split(self, parts: int) -> list["Signal"]:
        """So many equal slices."""
        size = self.size // parts
        return [self[i * size : (i + 1) * size] for i in range(parts)]

    def __add__(self, other: "Signal") -> "Signal":
        return self.graph.entrywise(Code.ADD, self, other)

    def __mul__(self, other: "Signal") -> "Signal":
        return self.graph.entrywise(Code.MULTIPLY, self, other)

    def __neg__(self) -> "Signal":
        return self.through(Function.NEGATE)

    def times_plus(self, factor: "Signal", addend: "Signal") -> "Signal":
        """self · factor + addend, in one instruction."""
        return self.graph.entrywise(Code.MULTIPLY_ADD, self, factor, addend)

    def towards(self, other: "Signal", share: "Signal") -> "Signal":
        """(1 − share) · self + share · other."""
        return self.graph.entrywise(Code.MIX, self, other, share)

    def through(self, function: Function) -> "Signal":
        """A function of each entry."""
        assert self.frame == CONSTANT or function not in (Function.COS, Function.SIN)
        return self.graph.emit(Code.FUNCTION, [self], self.size, count=function)


class Parameter(NamedTuple):
    """Where a named array lies in a network's one vector of weights."""

    offset: int
    shape: tuple[int, ...]

    def rows(self, first: int, count: int) -> "Parameter":
        """Some rows of a matrix."""
        return Parameter(self.offset + first * self.shape[1], (count, self.shape[1]))


class Instruction(NamedTuple):
    """One line of the equations. The fields are as in `INSTRUCTION`."""

    code: Code
    size: int
    count: int  # type: ignore[assignment]
    offset: int
    factor: float
    shift: float
    operands: list[Signal]


class Graph:
    """The equations of one step of a network, and its first weights.

    Attributes:
        inputs: The step's inputs.
        random: For drawing the first weights.
        parameters: Each named array's place in the weights.
        activity: The signals that `Model.states` shows, by name.
        instructions: All that have been written, in order.
        state_rows: For each entry of the state, the row of a slot that holds its next value.
    """

    def __init__(self, n_inputs: int, random: np.random.Generator) -> None:
        self.random, self._sizes = random, {CONSTANT: 0, NOW: 0, BEFORE: 0}
        self.inputs = self._allocate(NOW, n_inputs)
        self.parameters: dict[str, Parameter] = {}
        self.activity: dict[str, Signal] = {}
        self.instructions: list[Instruction] = []
        self.state_rows: list[int] = []
        self._updates: dict[int, Signal] = {}  # by the first entry of the state that each is for
        self._first_weights: list[np.ndarray] = []

    def _allocate(self, frame: int, size: int) -> Signal:
        self._sizes[frame] += size
        return Signal(self, frame, self._sizes[frame] - size, size)

    def emit(self, code: Code, arguments: list[Signal], size: int, **fields: Any) -> Signal:
        """Write an instruction. `rows` gives its result that many rows, in place of `size`.

        What depends on constants alone is worked out once, and not at each step.
        """
        frame = CONSTANT if all(signal.frame == CONSTANT for signal in arguments) else NOW
        result = self._allocate(frame, fields.pop("rows", size))
        fields = {"count": 0, "offset": -1, "factor": 0.0, "shift": 0.0} | fields
        self.instructions.append(Instruction(code, size, **fields, operands=[result, *arguments]))
        return result

    def entrywise(self, code: Code, *arguments: Signal) -> Signal:
        """Write an instruction on signals of one size."""
        assert len({signal.size for signal in arguments}) == 1
        return self.emit(code, list(arguments), arguments[0].size)

    def parameter(self, name: str, first_values: np.ndarray) -> Parameter:
        """Add a trained array."""
        offset = sum(values.size for values in self._first_weights)
        self.parameters[name] = Parameter(offset, first_values.shape)
        self._first_weights.append(first_values.ravel())
        return self.parameters[name]

    def vector(self, name: str, first_values: np.ndarray) -> Signal:
        """Add a trained array, and give it flat as a signal."""
        offset = self.parameter(name, first_values).offset
        return self.emit(Code.PARAMETER, [], first_values.size, offset=offset)

    def constant(self, value: float, size: int) -> Signal:
        """A signal that has this value in every entry."""
        return self.emit(Code.FILL, [], size, shift=value)

    def linear(self, matrix: Parameter, x: Signal, plus: Signal | None = None) -> Signal:
        """matrix · x + plus."""
        size, count = matrix.shape
        assert x.frame != CONSTANT and count == x.size and (plus is None or plus.size == size)
        arguments, has_addend = [x] if plus is None else [x, plus], float(plus is not None)
        return self.emit(
            Code.LINEAR, arguments, size, count=count, offset=matrix.offset, factor=has_addend
        )

    def normalised(self, x: Signal, factor: float, epsilon: float) -> Signal:
        """x / √(factor · Σx² + epsilon)."""
        fields = {"rows": x.size + 1, "factor": factor, "shift": epsilon}
        return self.emit(Code.NORMALISE, [x], x.size, **fields)[: x.size]

    def concatenate(self, parts: list[Signal]) -> Signal:
        """Signals end to end. Copies that are made in a row lie so."""
        if len(parts) == 1:
            return parts[0]
        copies = [part.through(Function.COPY) for part in parts]
        return replace(copies[0], size=sum(part.size for part in parts))

    def state(self, size: int) -> Signal:
        """Part of the state as it was a step before: 0 at first. `update` must follow."""
        self.state_rows += [-1] * size
        return self._allocate(BEFORE, size)

    def update(self, state: Signal, value: Signal) -> Signal:
        """Say what `state` is at the next step. Returns that value."""
        assert state.frame == BEFORE and state.size == value.size
        value = value if value.frame == NOW else value.through(Function.COPY)
        self.state_rows[state.row : state.row + state.size] = range(
            value.row, value.row + value.size
        )
        self._updates[state.row] = value
        return value

    @property
    def next_state(self) -> list[Signal]:
        """The signals that make up the next step's state, in order."""
        return [self._updates[row] for row in sorted(self._updates)]

    def first_weights(self) -> np.ndarray:
        """All parameters' first values, as one float32 vector."""
        return np.concatenate(self._first_weights, dtype=np.float32)

    def program(self, outputs: Signal) -> Program:
        """The instructions as tables, with every operand's place worked out."""
        assert -1 not in self.state_rows, "a state was never updated"
        slot_size = self._sizes[NOW] | 1  # an odd size spreads the slots over the cache's sets
        table = np.zeros(len(self.instructions), INSTRUCTION)
        for record, (*fields, operands) in zip(table, self.instructions, strict=True):
            for name, value in zip(Instruction._fields, fields, strict=False):
                record[name] = value
            for i, signal in enumerate(operands):
                is_state = signal.frame == BEFORE
                record["rows"][i] = (
                    self.state_rows[signal.row] - slot_size if is_state else signal.row
                )
                record["moves"][i] = signal.frame != CONSTANT
        each_step = table["moves"][:, 0] == 1
        return Program(
            prelude=table[~each_step],
            step=table[each_step],
            state_rows=np.array(self.state_rows, np.int64),
            constant_size=self._sizes[CONSTANT],
            slot_size=slot_size,
            output_row=outputs.row,
        )
