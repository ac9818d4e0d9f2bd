"""A graph with its weights, for NumPy arrays. It checks what the kernels trust."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tempo_env.compiled import specialise
from tempo_env.compiled.simd.registers import LANES, scratch
from tempo_env.util.checks import check_memory
from tempo_models.engine.buffers import CHUNK
from tempo_models.engine.runs import longest_first
from tempo_models.graphs import kernels
from tempo_models.graphs.graph import Graph, Signal
from tempo_models.graphs.kernels import Episodes, Memory

# In rows. A longer tape would not stay in cache, and working it out again is quicker.
TAPE_ROWS = 30 * 2**20 // (4 * LANES)
_NO_ROWS, _NO_TRACE = np.empty(0, np.int64), np.empty((0, 0, 0), np.float32)
_NO_CHECKPOINTS = np.empty(0, np.float32)


class Run(NamedTuple):
    """A forward pass. Outputs and trace are 0 past an episode's end."""

    outputs: np.ndarray  # (n, time, outputs)
    state: np.ndarray  # (n, state_size), at each episode's own end
    trace: np.ndarray  # (n, time, traced rows)
    episodes: Episodes
    memory: Memory


class GraphNetwork:
    """A `SequenceModule` whose equations are a `Graph`.

    Attributes:
        graph, outputs: The equations, and the signal that is their result.
        weights: All parameters as one float32 vector. Writing to it changes the network.
    """

    def __init__(self, graph: Graph, outputs: Signal) -> None:
        self.graph, self.outputs, self.weights = graph, outputs, graph.first_weights()
        self.state_size = len(graph.state_rows)
        self._program = graph.program(outputs)

    def named(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        """Views of each parameter in the weights, or in a gradient by them."""
        return {
            name: flat[offset : offset + math.prod(shape)].reshape(shape)
            for name, (offset, shape) in self.graph.parameters.items()
        }

    def _rows(self, chunks: int) -> int:
        """The rows of a buffer for the constants and so many chunks."""
        program = self._program
        return program.constant_size + chunks * (CHUNK + 1) * program.slot_size

    def _first_state(self, state: Any, count: int) -> np.ndarray:
        """A copy of `state` for the kernel to overwrite, or the state at rest."""
        shape = count, self.state_size
        if state is None:
            return np.zeros(shape, np.float32)
        if state.shape != shape:
            raise ValueError(f"state must have shape {shape}, got {state.shape}")
        return state.astype(np.float32, order="C")

    def forward(
        self,
        inputs: np.ndarray,
        state: Any = None,
        lengths: Any = None,
        *,
        keep: bool = False,
        traced_rows: np.ndarray = _NO_ROWS,
    ) -> Run:
        """Run (n, time, inputs) from `state` or from rest. `keep` allows `backward`."""
        if inputs.ndim != 3 or inputs.shape[2] != self.graph.inputs.size:
            expected = f"(batch, time, {self.graph.inputs.size})"
            raise ValueError(f"inputs must be {expected}, got {inputs.shape}")
        count, steps, _ = inputs.shape
        state = self._first_state(state, count)
        episodes = Episodes(
            np.ascontiguousarray(inputs, "f4"), *longest_first(lengths, count, steps)
        )
        block_lengths = episodes.lengths[episodes.order[::LANES]].tolist()
        chunks = sum(-(-length // CHUNK) for length in block_lengths) if keep else 0
        floats = (self._rows(1) + chunks * self.state_size) * LANES + count * steps * len(
            traced_rows
        )
        check_memory(f"a run of {count:,} × {steps:,} steps", 4 * floats, "use fewer episodes")

        has_tape = keep and self._rows(chunks) <= TAPE_ROWS
        memory = Memory(
            values=scratch(self._rows(chunks if has_tape else 1)),
            checkpoints=scratch(chunks * self.state_size)
            if keep and not has_tape
            else _NO_CHECKPOINTS,
            chunk_stride=self._rows(1) - self._rows(0) if has_tape else 0,
        )
        outputs = np.zeros((count, steps, self.outputs.size), np.float32)
        trace = np.zeros((count, steps, len(traced_rows)), np.float32)
        kernels.forward(
            self._program, self.weights, episodes, memory, state, outputs, traced_rows, trace
        )
        return Run(outputs, state, trace, episodes, memory)

    def backward(self, run: Run, d_outputs: np.ndarray) -> np.ndarray:
        """The gradient by the weights, from that by the outputs of a run that was kept."""
        if d_outputs.shape != run.outputs.shape:
            raise ValueError(f"the gradient must have shape {run.outputs.shape}")
        d_outputs, d_weights = np.ascontiguousarray(d_outputs, "f4"), np.zeros_like(self.weights)
        work = scratch(self._rows(1))
        kernels.backward(
            self._program, self.weights, run.episodes, run.memory, d_outputs, work, d_weights
        )
        return d_weights

    def stepper(self, count: int) -> Callable[[np.ndarray, Any], tuple[np.ndarray, np.ndarray]]:
        """`advance` for one step of `count` episodes, with all set-up done beforehand."""
        lengths, order = longest_first(None, count, 1)
        size = len(scratch(self._program.constant_size + 2 * self._program.slot_size))
        shape, table = (count, 1, self.outputs.size), np.empty((1, 1), np.float32)
        fixed = self._program, self.weights
        examples = Episodes(_NO_TRACE, lengths, order), Memory(_NO_CHECKPOINTS, _NO_CHECKPOINTS, 0)
        forward = specialise(
            kernels.forward, *fixed, *examples, table, _NO_TRACE, _NO_ROWS, _NO_TRACE
        )
        forward = partial(forward, *fixed)

        def step(inputs: np.ndarray, state: Any) -> tuple[np.ndarray, np.ndarray]:
            state, outputs = self._first_state(state, count), np.empty(shape, np.float32)
            memory = np.empty(size, np.float32), _NO_CHECKPOINTS, 0
            forward((inputs, lengths, order), memory, state, outputs, _NO_ROWS, _NO_TRACE)
            return outputs, state

        return step

    def advance(self, inputs: np.ndarray, state: Any, lengths: Any) -> tuple[np.ndarray, Any]:
        """The outputs, and each episode's state at its own length."""
        return self.forward(inputs, state, lengths)[:2]

    def activity(self, inputs: np.ndarray, lengths: Any) -> dict[str, np.ndarray]:
        """Each signal that the graph names, as (n, time, units)."""
        signals = self.graph.activity
        rows = np.concatenate([np.arange(s.row, s.row + s.size) for s in signals.values()])
        trace = self.forward(inputs, None, lengths, traced_rows=rows).trace
        ends = np.cumsum([signal.size for signal in signals.values()])
        return dict(zip(signals, np.split(trace, ends[:-1], axis=2), strict=True))

    def to_vectors(self, state: np.ndarray) -> np.ndarray:
        """The state is vectors already."""
        return state

    from_vectors = to_vectors
