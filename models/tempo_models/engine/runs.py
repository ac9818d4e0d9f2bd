"""The scan for NumPy arrays: this allocates what the kernels need and checks what they trust."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tempo_env.compiled import specialise
from tempo_env.compiled.simd.registers import LANES, scratch
from tempo_env.util.checks import check_memory
from tempo_models.engine.buffers import TapeLayout, gradient_layout, tape_layout
from tempo_models.engine.cell import Cell, Weights
from tempo_models.engine.scan import backward_kernel, forward_kernel

NO_TRACE = np.empty((0, 0, 0, 0), np.float32)
_NOTHING = np.empty((0, 0, 0), np.float32)


class Run(NamedTuple):
    """A forward pass. Outputs and trace are 0 past an episode's end."""

    outputs: np.ndarray  # (n, time, outputs)
    state: np.ndarray  # (n, carried, units), at each episode's own end
    trace: np.ndarray  # (n, time, values, units), if asked for
    lengths: np.ndarray
    order: np.ndarray  # the episodes, longest first
    tape: np.ndarray  # see `TapeLayout`


class Scan(NamedTuple):
    """A cell with its weights, as C-contiguous float32 arrays."""

    cell: Cell
    weights: Weights
    constant: float = 1.0
    rest: float = 0.0  # the state at an episode's start

    @property
    def units(self) -> int:
        """The number of hidden units."""
        return len(self.weights.unit_parameter)

    @property
    def inputs(self) -> int:
        """The number of inputs at each step."""
        return self.tape_layout.inputs

    @property
    def tape_layout(self) -> TapeLayout:
        """Where things lie on this network's tape."""
        return tape_layout(self.cell.shape, self.weights)

    def forward(
        self,
        inputs: np.ndarray,
        state: Any = None,
        lengths: Any = None,
        *,
        keep: bool = False,
        trace: bool = False,
    ) -> Run:
        """Run a batch of episodes.

        Args:
            inputs: (n, time, inputs).
            state: (n, carried, units), or None to start from rest. It is not changed.
            lengths: The steps in each episode, or None if all fill the time.
            keep: Whether to keep the whole tape, which `backward` needs.
            trace: Whether to return every value of every step.

        Raises:
            ValueError: If an array has the wrong shape, or a length is out of range.
            MemoryError: If the tape and the trace would not fit in memory.
        """
        layout = self.tape_layout
        if inputs.ndim != 3 or inputs.shape[2] != layout.inputs:
            raise ValueError(f"inputs must be (batch, time, {layout.inputs}), got {inputs.shape}")
        n, steps, _ = inputs.shape
        state = self._first_state(state, n)
        lengths, order = longest_first(lengths, n, steps)

        block_lengths = lengths[order[::LANES]].tolist()
        rows = layout.rows(sum(block_lengths) + len(block_lengths) if keep else 2)
        trace_shape = (n, steps, len(self.cell.values), layout.units)
        size = 4 * (rows * LANES + trace * math.prod(trace_shape))
        check_memory(f"a run of {n:,} × {steps:,} steps", size, "use fewer or shorter episodes")

        inputs = np.ascontiguousarray(inputs, np.float32)
        outputs = np.zeros((n, steps, len(self.weights.readout)), np.float32)
        values = np.zeros(trace_shape, np.float32) if trace else NO_TRACE
        tape = scratch(rows)
        forward_kernel(self.cell)(
            self.weights, self.constant, inputs, lengths, order, state, outputs, values, tape, keep
        )
        return Run(outputs, state, values, lengths, order, tape)

    def _first_state(self, state: Any, n: int) -> np.ndarray:
        """A copy of `state` for the kernel to overwrite, or the state at rest."""
        shape = (n, self.cell.carried, self.units)
        if state is None:
            return np.full(shape, self.rest, np.float32)
        copy = np.array(state, np.float32, order="C")
        if copy.shape != shape:
            raise ValueError(f"state must have shape {shape}, got {copy.shape}")
        return copy

    def stepper(self, count: int) -> Callable[[np.ndarray, Any], tuple[np.ndarray, np.ndarray]]:
        """`advance` for one step of `count` episodes, with all set-up done beforehand."""
        lengths, order = longest_first(None, count, 1)
        size, shape = len(scratch(self.tape_layout.rows(2))), (count, 1, len(self.weights.readout))
        state_shape = count, self.cell.carried, self.units
        fixed, cube, flat = (self.weights, self.constant), _NOTHING, _NOTHING.ravel()
        examples = cube, lengths, order, cube, cube, NO_TRACE, flat, False
        forward = partial(specialise(forward_kernel(self.cell), *fixed, *examples), *fixed)

        def step(inputs: np.ndarray, state: Any) -> tuple[np.ndarray, np.ndarray]:
            is_right = state is not None and state.shape == state_shape
            state = (
                state.astype(np.float32, order="C") if is_right else self._first_state(state, count)
            )
            outputs, tape = np.empty(shape, np.float32), np.empty(size, np.float32)
            forward(inputs, lengths, order, state, outputs, NO_TRACE, tape, False)
            return outputs, state

        return step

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
        by_inputs: bool = False,
    ) -> tuple[Weights, np.ndarray, np.ndarray]:
        """Backpropagate through a run that kept its tape.

        Args:
            run: What `forward` returned.
            d_outputs: The loss's gradient by the run's outputs.
            d_state: Its gradient by the run's last state, if the first state's is wanted.
            by_inputs: Whether the gradient by the inputs is wanted.

        Returns:
            The gradients by the weights, the inputs and the first state. Unwanted ones are empty.
        """
        layout = self.tape_layout
        d_weights = Weights(*(np.zeros(part.shape, np.float32) for part in self.weights))
        d_inputs = np.zeros((*d_outputs.shape[:2], layout.inputs), "f4") if by_inputs else _NOTHING
        d_state = _NOTHING if d_state is None else np.array(d_state, np.float32, order="C")
        backward_kernel(self.cell)(
            self.weights,
            self.constant,
            run.lengths,
            run.order,
            run.tape,
            np.ascontiguousarray(d_outputs, np.float32),
            d_state,
            d_inputs,
            d_weights,
            scratch(gradient_layout(self.cell.shape, layout).size),
        )
        return d_weights, d_inputs, d_state


def longest_first(lengths: Any, n: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The checked lengths of `n` episodes, and the episodes' indices from longest to shortest."""
    lengths = np.full(n, steps) if lengths is None else np.array(lengths, np.int64)
    order = (-lengths).argsort(kind="stable").view(np.uint64)
    if lengths.shape != (n,) or (n and not steps >= lengths[order[0]] >= lengths[order[-1]] >= 0):
        raise ValueError(f"lengths must be {n} numbers from 0 to {steps}, got {lengths}")
    return lengths, order
