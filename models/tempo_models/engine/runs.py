"""The scan for NumPy arrays: this allocates what the kernels need and checks what they trust."""

from typing import Any, NamedTuple

import numpy as np

from tempo_env.compiled.simd.registers import LANES, scratch
from tempo_env.util.checks import check_memory
from tempo_models.engine import scan
from tempo_models.engine.cell import Cell
from tempo_models.engine.scan import Weights

NO_TRACE = np.empty((0, 0, 0, 0), np.float32)
_NOTHING = np.empty((0, 0, 0), np.float32)
_NO_WEIGHTS = Weights(_NOTHING.reshape(0, 0), _NOTHING.reshape(0, 0), _NOTHING.ravel())


class Run(NamedTuple):
    """A forward pass. Outputs and trace are 0 past an episode's end."""

    outputs: np.ndarray  # (n, time, outputs)
    state: np.ndarray  # (n, carried, units), at each episode's own end
    trace: np.ndarray  # (n, time, values, units), if asked for
    lengths: np.ndarray
    order: np.ndarray
    tape: np.ndarray


class Scan(NamedTuple):
    """A cell with its weights, as C-contiguous float32 arrays."""

    cell: Cell
    weights: Weights
    constant: float = 1.0
    rest: float = 0.0  # the state at an episode's start

    @property
    def units(self) -> int:
        return len(self.weights.own)

    @property
    def inputs(self) -> int:
        return int(self.weights.sums.shape[1] - 1 - self.units)

    def tape_rows(self, slots: int) -> int:
        return scan.forward_rows(self.weights) + slots * scan.slot_rows(
            self.cell, self.inputs, self.units
        )

    def forward(
        self,
        inputs: np.ndarray,
        state: Any = None,
        lengths: Any = None,
        *,
        keep: bool = False,
        trace: bool = False,
    ) -> Run:
        """Run (n, time, inputs) from `state` or from rest. `keep` allows `backward`."""
        if inputs.ndim != 3 or inputs.shape[2] != self.inputs:
            raise ValueError(f"inputs must be (batch, time, {self.inputs}), got {inputs.shape}")
        n, steps, _ = inputs.shape
        shape = (n, self.cell.carried, self.units)
        state = (
            np.full(shape, self.rest, "f4") if state is None else np.array(state, "f4", order="C")
        )
        if state.shape != shape:
            raise ValueError(f"state must have shape {shape}, got {state.shape}")
        lengths = np.full(n, steps) if lengths is None else np.array(lengths, np.int64)
        order = np.argsort(-lengths, kind="stable").view(np.uint64)
        if lengths.shape != (n,) or (
            n and not steps >= lengths[order[0]] >= lengths[order[-1]] >= 0
        ):
            raise ValueError(f"lengths must be {n} numbers from 0 to {steps}, got {lengths}")

        longest = lengths[order[::LANES]].tolist()
        rows = self.tape_rows(sum(longest) + len(longest) if keep else 2)
        traced = (n, steps, len(self.cell.values), self.units)
        size = 4 * (rows * LANES + trace * n * steps * traced[2] * traced[3])
        check_memory(f"a run of {n:,} × {steps:,} steps", size, "use fewer or shorter episodes")
        outputs = np.zeros((n, steps, len(self.weights.readout)), np.float32)
        values, tape = np.zeros(traced, np.float32) if trace else NO_TRACE, scratch(rows)
        scan.kernels(self.cell).forward(
            self.weights,
            self.constant,
            np.ascontiguousarray(inputs, np.float32),
            lengths,
            order,
            state,
            outputs,
            values,
            tape,
            keep,
        )
        return Run(outputs, state, values, lengths, order, tape)

    def advance(self, inputs: np.ndarray, state: Any, lengths: Any) -> tuple[np.ndarray, Any]:
        """The outputs, and each episode's state at its own length."""
        run = self.forward(inputs, state, lengths)
        return run.outputs, run.state

    def activity(self, inputs: np.ndarray, lengths: Any) -> dict[str, np.ndarray]:
        """Each of the cell's values by name, as (n, time, units)."""
        trace = self.forward(inputs, None, lengths, trace=True).trace
        return {name: trace[:, :, i] for i, name in enumerate(self.cell.values)}

    @property
    def state_size(self) -> int:
        """The numbers in one episode's state."""
        return self.cell.carried * self.units

    def to_vectors(self, state: np.ndarray) -> np.ndarray:
        """A state as (n, state_size)."""
        return state.reshape(len(state), self.state_size)

    def from_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """The reverse of `to_vectors`."""
        return vectors.reshape(len(vectors), self.cell.carried, self.units)

    def backward(
        self,
        run: Run,
        d_outputs: np.ndarray,
        d_state: np.ndarray | None = None,
        *,
        by_weights: bool = True,
        by_inputs: bool = False,
    ) -> tuple[Weights, np.ndarray, np.ndarray]:
        """Gradients by the weights, the inputs and, if `d_state` is given, the first state."""
        d_weights = _NO_WEIGHTS
        if by_weights:
            d_weights = Weights(*(np.zeros(part.shape, np.float32) for part in self.weights))
        d_inputs = np.zeros((*d_outputs.shape[:2], self.inputs), "f4") if by_inputs else _NOTHING
        d_state = _NOTHING if d_state is None else np.array(d_state, np.float32, order="C")
        scan.kernels(self.cell).backward(
            self.weights,
            self.constant,
            run.lengths,
            run.order,
            run.tape,
            np.ascontiguousarray(d_outputs, np.float32),
            d_state,
            d_inputs,
            d_weights,
            scratch(scan.backward_rows(self.weights)),
        )
        return d_weights, d_inputs, d_state
