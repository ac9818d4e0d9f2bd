"""Run a `Program` over episodes, forward and backward. `network.py` checks the arguments.

Episodes go in blocks of `LANES`, longest first, and their steps in chunks. The forward pass can
keep every chunk's slots as a tape. If that would not stay in cache, it keeps only the state at each
chunk's start, and the backward pass works the chunk out again.
"""

from typing import Any, NamedTuple

import numpy as np

from tempo_env.compiled import inline, kernel, subroutine
from tempo_env.compiled.simd.lanes import total
from tempo_env.compiled.simd.registers import LANES, aligned, fill_rows, flat_index, load, store
from tempo_models.engine.blocks import step_from_lanes, step_to_lanes
from tempo_models.engine.buffers import CHUNK
from tempo_models.engine.products import add_outer_products
from tempo_models.graphs import operations, recurrences
from tempo_models.graphs.program import Code, Program


class Episodes(NamedTuple):
    """What a pass runs over."""

    inputs: Any  # (n, time, inputs)
    lengths: Any
    order: Any  # the episodes, longest first


class Memory(NamedTuple):
    """What the forward pass leaves for the backward pass."""

    values: Any
    checkpoints: Any  # the state at the start of each chunk; empty if there is no backward pass
    chunk_stride: int  # the rows from one chunk to the next; 0 if all use the same slots


@inline
def _operands(op: Any, slot: int) -> Any:
    rows, moves = op.rows, op.moves
    return (
        rows[0] + moves[0] * slot,
        rows[1] + moves[1] * slot,
        rows[2] + moves[2] * slot,
        rows[3] + moves[3] * slot,
        rows[4] + moves[4] * slot,
        rows[5] + moves[5] * slot,
    )


@subroutine
def _execute(instructions: Any, slot: int, values: Any, weights: Any) -> None:
    for index in range(len(instructions)):
        op = instructions[index]
        code, at = op.code, _operands(op, slot)
        if code == Code.LINEAR:
            operations.linear_forward(op, at, values, weights)
        elif code == Code.FUNCTION:
            operations.function_forward(op, at, values)
        elif Code.ADD <= code <= Code.MIX:
            operations.arithmetic_forward(op, at, values)
        elif code == Code.CENTRE:
            operations.centre_forward(op, at, values)
        elif code == Code.NORMALISE:
            operations.normalise_forward(op, at, values)
        elif code == Code.SELECTIVE_STEP:
            recurrences.selective_forward(op, at, values)
        elif code == Code.DELTA_RULE:
            recurrences.delta_forward(op, at, values)
        elif code == Code.RECALL:
            recurrences.recall_forward(op, at, values)
        elif code == Code.FILL:
            fill_rows(values, at[0], op.size, op.shift)
        else:
            for i in range(op.size):
                store(values, at[0] + i, weights[np.uint64(op.offset + i)])


@subroutine
def _differentiate(
    instructions: Any, slot: int, values: Any, d_slot: int, derivatives: Any, weights: Any
) -> None:
    for index in range(len(instructions) - 1, -1, -1):
        op = instructions[index]
        code, at, d = op.code, _operands(op, slot), _operands(op, d_slot)
        if code == Code.LINEAR:
            operations.linear_backward(op, d, derivatives, weights)
        elif code == Code.FUNCTION:
            operations.function_backward(op, at, values, d, derivatives)
        elif Code.ADD <= code <= Code.MIX:
            operations.arithmetic_backward(op, at, values, d, derivatives)
        elif code == Code.CENTRE:
            operations.centre_backward(op, d, derivatives)
        elif code == Code.NORMALISE:
            operations.normalise_backward(op, at, values, d, derivatives)
        elif code == Code.SELECTIVE_STEP:
            recurrences.selective_backward(op, at, values, d, derivatives)
        elif code == Code.DELTA_RULE:
            recurrences.delta_backward(op, at, values, d, derivatives)
        elif code == Code.RECALL:
            recurrences.recall_backward(op, at, values, d, derivatives)


@inline
def _running(block: Any, lengths: Any, t: int) -> int:
    """How many of a block's episodes have a step t. They are the first ones."""
    count = len(block)
    while count and lengths[block[count - 1]] <= t:
        count -= 1
    return count


@inline
def _read_rows(rows: Any, buffer: Any, slot: int, lane: int, into: Any) -> None:
    for i in range(len(rows)):
        into[i] = buffer[flat_index(slot + rows[i], lane)]


@inline
def _copy_state(program: Program, buffer: Any, source: int, target: int) -> None:
    for row in program.state_rows:
        store(buffer, target + row, load(buffer, source + row))


@kernel
def forward(
    program: Program,
    weights: Any,
    episodes: Episodes,
    memory: Memory,
    state: Any,
    outputs: Any,
    traced_rows: Any,
    trace: Any,
) -> None:
    """Run episodes from `state`, which is replaced by each episode's state at its end.

    `trace` gets the `traced_rows` of every step.
    """
    inputs, lengths, order = episodes
    values, checkpoints = memory.values[aligned(memory.values)], memory.checkpoints
    state_rows, chunks, slot_size = program.state_rows, 0, program.slot_size
    _execute(program.prelude, 0, values, weights)
    for first in range(0, len(order), LANES):
        block, slot = order[first : first + LANES], 0
        for t in range(lengths[block[0]]):
            running = _running(block, lengths, t)
            if t % CHUNK == 0:
                last_slot, slot = slot, program.constant_size + chunks * memory.chunk_stride
                if t > 0:
                    _copy_state(program, values, last_slot, slot)
                for i in range(len(state_rows) if t == 0 else 0):
                    store(values, slot + state_rows[i], 0)
                    for lane in range(running):
                        values[flat_index(slot + state_rows[i], lane)] = state[block[lane], i]
                for i in range(len(state_rows) if len(checkpoints) else 0):
                    store(
                        checkpoints,
                        chunks * len(state_rows) + i,
                        load(values, slot + state_rows[i]),
                    )
                chunks += 1
            slot += slot_size
            step_to_lanes(inputs, block, running, t, values, slot)
            _execute(program.step, slot, values, weights)
            step_from_lanes(outputs, block, running, t, values, slot + program.output_row)
            for lane in range(running if len(traced_rows) else 0):
                _read_rows(traced_rows, values, slot, lane, trace[block[lane], t])
            for lane in range(_running(block, lengths, t + 1), running):
                _read_rows(state_rows, values, slot, lane, state[block[lane]])


@inline
def _add_matrix_gradients(
    program: Program, steps: int, start: int, values: Any, derivatives: Any, d_weights: Any
) -> None:
    """dW += Σ dy ⊗ x over a chunk's steps, for every matrix. `start` is the chunk's slot 0."""
    slot_size = program.slot_size
    for op in program.step:
        if op.code == Code.LINEAR:
            d_y = derivatives, _operands(op, program.constant_size + slot_size)[0], slot_size
            x = values, _operands(op, start + slot_size)[1], slot_size
            d_matrix = d_weights[operations.matrix_entries(op)].reshape((op.size, op.count))
            add_outer_products(d_y, x, steps, d_matrix, False)


@kernel
def backward(
    program: Program,
    weights: Any,
    episodes: Episodes,
    memory: Memory,
    d_outputs: Any,
    work: Any,
    d_weights: Any,
) -> None:
    """Add the gradient by the weights to `d_weights`."""
    inputs, lengths, order = episodes
    values, derivatives = memory.values[aligned(memory.values)], work[aligned(work)]
    state_rows, slot_size, d_start = program.state_rows, program.slot_size, program.constant_size
    chunks_before = 0
    fill_rows(derivatives, 0, program.constant_size, 0)
    for first in range(0, len(order), LANES):
        block = order[first : first + LANES]
        chunks = -(-lengths[block[0]] // CHUNK)
        fill_rows(derivatives, d_start, slot_size, 0)  # no later step depends on the last
        for chunk in range(chunks - 1, -1, -1):
            first_step, number = chunk * CHUNK, chunks_before + chunk
            steps = min(CHUNK, lengths[block[0]] - first_step)
            start = program.constant_size + number * memory.chunk_stride
            if memory.chunk_stride == 0:
                for i in range(len(state_rows)):
                    checkpoint = load(memory.checkpoints, number * len(state_rows) + i)
                    store(values, start + state_rows[i], checkpoint)
                for k in range(steps):
                    t, slot = first_step + k, start + (k + 1) * slot_size
                    step_to_lanes(inputs, block, _running(block, lengths, t), t, values, slot)
                    _execute(program.step, slot, values, weights)

            fill_rows(derivatives, d_start + steps * slot_size, slot_size, 0)
            _copy_state(program, derivatives, d_start, d_start + steps * slot_size)
            for k in range(steps - 1, -1, -1):
                t, slot, d_slot = (
                    first_step + k,
                    start + (k + 1) * slot_size,
                    d_start + (k + 1) * slot_size,
                )
                fill_rows(derivatives, d_slot - slot_size, slot_size, 0)
                running, d_row = _running(block, lengths, t), d_slot + program.output_row
                step_to_lanes(d_outputs, block, running, t, derivatives, d_row)
                _differentiate(program.step, slot, values, d_slot, derivatives, weights)
            _add_matrix_gradients(program, steps, start, values, derivatives, d_weights)
        chunks_before += chunks

    _differentiate(program.prelude, 0, values, 0, derivatives, weights)
    for op in program.prelude:
        for i in range(op.size if op.code == Code.PARAMETER else 0):
            d_weights[op.offset + i] += total(load(derivatives, op.rows[0] + i))
