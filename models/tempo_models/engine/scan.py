"""The one compiled loop over time, forward and backward, for any cell.

    z[t]       = gates · [inputs[t], 1, first value[t − 1]]
    values[t]  = cell.forward(z[t], memory[t − 1], unit_parameter, constant), unit by unit
    outputs[t] = readout · [1, hidden[t]]

Episodes are taken longest first, in blocks of `LANES`, so that little work goes into padding.
`buffers.py` has diagrams of the memory. A name that begins with `d_` is the loss's derivative by
what the rest names. The kernels trust their arguments, which `runs.py` checks.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from tempo_env.compiled import inline, inline_closure, kernel
from tempo_env.compiled.simd.lanes import total
from tempo_env.compiled.simd.registers import (
    LANES,
    aligned,
    broadcast,
    fill_rows,
    load,
    load_rows,
    store,
    store_rows,
)
from tempo_models.engine.blocks import add_to_lane, read_lane, step_from_lanes, step_to_lanes
from tempo_models.engine.buffers import (
    CHUNK,
    GradientLayout,
    TapeLayout,
    gradient_layout,
    tape_layout,
)
from tempo_models.engine.cell import Cell, Weights
from tempo_models.engine.products import add_outer_products, multiply


@inline
def _begin_block(tape: Any, at: TapeLayout, slot: int, block: Any, lengths: Any, state: Any) -> int:
    """Put a block's first state in a slot, and count the episodes that have any steps."""
    fill_rows(tape, slot + at.values, at.memory + at.units - at.values, 0)
    store(tape, slot + at.ones, 1)
    running = 0
    while running < len(block) and lengths[block[running]] > 0:
        add_to_lane(state[block[running]], tape, running, slot + at.values, at.value_stride)
        running += 1
    return running


@cache
def forward_kernel(cell: Cell) -> Callable[..., None]:
    """The forward pass for one cell. It compiles when it is first called."""
    shape, gates, cell_forward = cell.shape, len(cell.gates), cell.forward

    @inline_closure
    def update_units(
        tape: Any, at: TapeLayout, slot: int, next_slot: int, unit_parameter: Any, constant: float
    ) -> None:
        """Write the next slot's values, from the sums and this slot's memory."""
        for unit in range(at.units):
            z = load_rows(tape, at.sums + unit, at.units, gates)
            memory = load(tape, slot + at.memory + unit)
            values = cell_forward(z, memory, broadcast(unit_parameter[unit]), constant)
            store_rows(tape, next_slot + at.values + unit, at.value_stride, values)
        store(tape, next_slot + at.ones, 1)
        store(tape, next_slot + at.readout_inputs, 1)

    def forward(
        weights: Weights,
        constant: float,
        inputs: Any,
        lengths: Any,
        order: Any,
        state: Any,
        outputs: Any,
        trace: Any,
        tape_memory: Any,
        keep: bool,
    ) -> None:
        """Run episodes from `state`, which is replaced by each episode's state at its end.

        `trace` gets every value of every step, unless it is empty. With `keep`, the tape ends up
        holding every step of every block; without, two slots take turns.
        """
        tape, at = tape_memory[aligned(tape_memory)], tape_layout(shape, weights)
        every_sum, every_output = range(len(weights.gates)), range(len(weights.readout))
        slot = at.first_slot
        for first in range(0, len(order), LANES):
            block = order[first : first + LANES]
            running = _begin_block(tape, at, slot, block, lengths, state)
            for t in range(lengths[block[0]]):
                next_slot = slot + at.slot_size if keep or slot == at.first_slot else at.first_slot
                values, hidden = next_slot + at.values, next_slot + at.readout_inputs

                step_to_lanes(inputs, block, running, t, tape, slot)
                multiply(weights.gates, every_sum, tape, slot, at.sums, add=False)
                update_units(tape, at, slot, next_slot, weights.unit_parameter, constant)
                multiply(weights.readout, every_output, tape, hidden, at.outputs, add=False)
                step_from_lanes(outputs, block, running, t, tape, at.outputs)

                if len(trace):
                    for lane in range(running):
                        read_lane(trace[block[lane], t], tape, lane, values, at.value_stride)
                while running > 0 and lengths[block[running - 1]] == t + 1:
                    running -= 1
                    read_lane(state[block[running]], tape, running, values, at.value_stride)
                slot = next_slot
            slot = slot + at.slot_size if keep else at.first_slot

    return kernel(forward)


@inline
def _add_weight_gradients(
    tape: Any,
    at: TapeLayout,
    slot: int,
    work: Any,
    d: GradientLayout,
    steps: int,
    d_weights: Weights,
) -> None:
    """Add Σ d_z ⊗ [inputs, 1, first value] and Σ d_outputs ⊗ [1, hidden], from a slot's step on."""
    d_z = work, d.first_step, d.step_size
    gate_inputs = tape, slot, at.slot_size
    add_outer_products(d_z, gate_inputs, steps, d_weights.gates, False)

    d_outputs = work, d.first_step + d.outputs, d.step_size
    readout_inputs = tape, slot + at.slot_size + at.readout_inputs, at.slot_size
    add_outer_products(d_outputs, readout_inputs, steps, d_weights.readout, False)


@cache
def backward_kernel(cell: Cell) -> Callable[..., None]:
    """Backpropagation through time for one cell. It compiles when it is first called."""
    shape, value_count, cell_backward = cell.shape, len(cell.values), cell.backward
    assert cell_backward is not None, "this cell has no derivative"

    @inline_closure
    def differentiate_units(
        tape: Any,
        at: TapeLayout,
        slot: int,
        work: Any,
        d: GradientLayout,
        d_sums: int,
        unit_parameter: Any,
        constant: float,
    ) -> None:
        """Turn the derivatives by a step's values into those by its sums and by its memory."""
        for unit in range(at.units):
            values = load_rows(
                tape, slot + at.slot_size + at.values + unit, at.value_stride, value_count
            )
            memory = load(tape, slot + at.memory + unit)
            d_first, d_second = load_rows(work, d.values + unit, at.units, 2)
            d_z, d_memory, d_parameter = cell_backward(
                values, memory, broadcast(unit_parameter[unit]), constant, d_first, d_second
            )
            store_rows(work, d_sums + unit, at.units, d_z)
            store_rows(work, d.values + unit, at.units, (0, 0))
            store(work, d.memory + unit, d_memory)
            store(work, d.unit_parameter + unit, load(work, d.unit_parameter + unit) + d_parameter)

    def backward(
        weights: Weights,
        constant: float,
        lengths: Any,
        order: Any,
        tape_memory: Any,
        d_outputs: Any,
        d_state: Any,
        d_inputs: Any,
        d_weights: Weights,
        work_memory: Any,
    ) -> None:
        """Add to `d_weights`, and turn `d_state` from the gradient at the end to that at the start.

        `d_state` and `d_inputs` may be empty, to skip them.
        """
        tape, at = tape_memory[aligned(tape_memory)], tape_layout(shape, weights)
        work, d = work_memory[aligned(work_memory)], gradient_layout(shape, at)
        # The columns of the weights that multiply each of these.
        inputs, fed_back = range(at.inputs), range(at.values, at.values + at.units)
        hidden = range(1, 1 + at.units)

        fill_rows(work, d.unit_parameter, at.units, 0)
        block_slot = at.first_slot
        for first in range(0, len(order), LANES):
            block = order[first : first + LANES]
            steps, running = lengths[block[0]], 0
            fill_rows(work, d.values, 2 * at.units, 0)
            for t in range(steps - 1, -1, -1):
                slot, d_sums = block_slot + t * at.slot_size, d.first_step + t % CHUNK * d.step_size
                while running < len(block) and lengths[block[running]] > t:  # its last step
                    if len(d_state):
                        add_to_lane(d_state[block[running]], work, running, d.values, at.units)
                    running += 1

                step_to_lanes(d_outputs, block, running, t, work, d_sums + d.outputs)
                multiply(weights.readout.T, hidden, work, d_sums + d.outputs, d.hidden, add=True)
                differentiate_units(
                    tape, at, slot, work, d, d_sums, weights.unit_parameter, constant
                )
                multiply(weights.gates.T, fed_back, work, d_sums, d.values, add=True)
                if len(d_inputs):
                    multiply(weights.gates.T, inputs, work, d_sums, d.inputs, add=False)
                    step_from_lanes(d_inputs, block, running, t, work, d.inputs)
                if t % CHUNK == 0:
                    _add_weight_gradients(tape, at, slot, work, d, min(CHUNK, steps - t), d_weights)

            if len(d_state):
                for lane in range(running):
                    read_lane(d_state[block[lane]], work, lane, d.values, at.units)
            block_slot += (steps + 1) * at.slot_size
        for unit in range(at.units):
            d_weights.unit_parameter[unit] += total(load(work, d.unit_parameter + unit))

    return kernel(backward)
