"""The one compiled loop over time, forward and backward, for any cell.

Episodes are taken longest first, `LANES` at a time, so that little goes into padding. A block's
tape has a slot for each step: the step's inputs, then each of the cell's values from the step
before, each led by a row of ones for the bias.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tempo_env.compiled import inline, kernel
from tempo_env.compiled.simd.lanes import total
from tempo_env.compiled.simd.registers import (
    LANES,
    aligned,
    broadcast,
    load,
    load_rows,
    store,
    store_rows,
)
from tempo_models.engine.cell import Cell
from tempo_models.engine.products import add_outer_products, multiply

CHUNK = 32  # steps whose weight gradients are summed in one pass, while they are still in cache


class Weights(NamedTuple):
    sums: Any  # (gates × units, inputs + 1 + units): input weights, bias, recurrent weights
    readout: Any  # (outputs, 1 + units): bias, weights
    own: Any  # (units,)


class Kernels(NamedTuple):
    forward: Callable[..., Any]
    backward: Callable[..., Any]


@inline
def _to_lanes(rows: Any, at: int, array: Any, block: Any, lengths: Any, t: int) -> None:
    """Copy array[episode, t] into rows for each episode of a block; 0 where it has ended."""
    for column in range(array.shape[2]):
        store(rows, at + column, 0)
        for lane in range(len(block)):
            if t < lengths[block[lane]]:
                rows[np.uint64((at + column) * LANES + lane)] = array[block[lane], t, column]


@inline
def _from_lanes(rows: Any, at: int, array: Any, block: Any, lengths: Any, t: int) -> None:
    for lane in range(len(block)):
        if t < lengths[block[lane]]:
            for column in range(array.shape[2]):
                array[block[lane], t, column] = rows[np.uint64((at + column) * LANES + lane)]


@inline
def _read_lane(rows: Any, at: int, stride: int, lane: int, values: Any) -> None:
    """Copy one lane's (value, unit) table out of the rows."""
    for value in range(values.shape[0]):
        for unit in range(values.shape[1]):
            values[value, unit] = rows[np.uint64((at + value * stride + unit) * LANES + lane)]


@inline
def _add_to_lane(rows: Any, at: int, stride: int, lane: int, values: Any) -> None:
    for value in range(values.shape[0]):
        for unit in range(values.shape[1]):
            rows[np.uint64((at + value * stride + unit) * LANES + lane)] += values[value, unit]


@inline
def _fill(rows: Any, at: int, count: int, value: float) -> None:
    for row in range(at, at + count):
        store(rows, row, value)


def slot_rows(cell: Cell, inputs: int, units: int) -> int:
    """The rows in one slot of the tape."""
    return inputs + len(cell.values) * (units + 1)


def forward_rows(weights: Weights) -> int:
    """The rows of scratch that `forward` needs besides the tape."""
    return len(weights.sums) + len(weights.readout)


def backward_rows(weights: Weights) -> int:
    return CHUNK * (forward_rows(weights) + 1) + weights.sums.shape[1] + 3 * len(weights.own)


@cache
def kernels(cell: Cell) -> Kernels:
    """The scan for one cell. Each direction compiles when it is first used."""
    gates, values, carried = len(cell.gates), len(cell.values), cell.carried
    hidden = cell.values.index("hidden")
    cell_forward, cell_backward = cell.forward, cell.backward

    def forward(
        weights: Weights,
        constant: float,
        inputs: Any,
        lengths: Any,
        order: Any,
        state: Any,
        outputs: Any,
        trace: Any,
        memory: Any,
        keep: bool,
    ) -> None:
        """Run episodes from `state`, which is replaced by each one's state at its own end.

        `trace` gets every value of every step, unless it is empty. With `keep`, `memory` ends up
        holding the whole tape; without, two slots take turns.
        """
        units, width = len(weights.own), inputs.shape[2]
        stride, first = units + 1, width + 1
        size, tape = width + values * stride, memory[aligned(memory)]
        results = len(weights.sums)
        slot = begin = results + len(weights.readout)
        for top in range(0, len(order), LANES):
            block = order[top : top + LANES]
            _fill(tape, slot + first, carried * stride - 1, 0)
            store(tape, slot + width, 1)
            for lane in range(len(block)):
                _add_to_lane(tape, slot + first, stride, lane, state[block[lane]])
            going = len(block)
            while going > 0 and lengths[block[going - 1]] == 0:  # it keeps the state that it has
                going -= 1
            for t in range(lengths[block[0]]):
                after = slot + size if keep or slot == begin else begin
                _to_lanes(tape, slot, inputs, block, lengths, t)
                multiply(weights.sums, tape, slot, 0, False)
                for unit in range(units):
                    z = load_rows(tape, unit, units, gates)
                    before = load(tape, slot + first + (carried - 1) * stride + unit)
                    now = cell_forward(z, before, broadcast(weights.own[unit]), constant)
                    store_rows(tape, after + first + unit, stride, now)
                seen = after + width + hidden * stride
                store(tape, after + width, 1)
                store(tape, seen, 1)
                multiply(weights.readout, tape, seen, results, False)
                _from_lanes(tape, results, outputs, block, lengths, t)
                for lane in range(going if len(trace) else 0):
                    _read_lane(tape, after + first, stride, lane, trace[block[lane], t])
                while going > 0 and lengths[block[going - 1]] == t + 1:
                    going -= 1
                    _read_lane(tape, after + first, stride, going, state[block[going]])
                slot = after
            slot = slot + size if keep else begin

    def backward(
        weights: Weights,
        constant: float,
        lengths: Any,
        order: Any,
        memory: Any,
        d_outputs: Any,
        d_state: Any,
        d_inputs: Any,
        d_weights: Weights,
        work: Any,
    ) -> None:
        """Add to `d_weights`, and turn `d_state` from the gradient at the end to that at the start.

        `d_state` and `d_inputs` may be empty, to skip them.
        """
        units, sums, readout = len(weights.own), weights.sums, weights.readout
        width = sums.shape[1] - 1 - units
        stride, first = units + 1, width + 1
        size, tape, rows = width + values * stride, memory[aligned(memory)], work[aligned(work)]
        # `rows` holds gradients: by the first two values, by `own`, by the inputs, then by each
        # step's sums and outputs. An odd pitch spreads those steps over the cache's sets.
        by_own, by_inputs, by_steps = 2 * units, 3 * units, 3 * units + width
        pitch = (len(sums) + len(readout)) | 1
        start = len(sums) + len(readout)
        _fill(rows, by_own, units, 0)
        for top in range(0, len(order), LANES):
            block = order[top : top + LANES]
            steps, going = lengths[block[0]], 0
            _fill(rows, 0, 2 * units, 0)
            for t in range(steps - 1, -1, -1):
                slot, by_z = start + t * size, by_steps + t % CHUNK * pitch
                while going < len(block) and lengths[block[going]] > t:
                    if len(d_state):
                        _add_to_lane(rows, 0, units, going, d_state[block[going]])
                    going += 1
                by_results = by_z + len(sums)
                _to_lanes(rows, by_results, d_outputs, block, lengths, t)
                multiply(readout[:, 1:].T, rows, by_results, hidden * units, True)
                for unit in range(units):
                    now = load_rows(tape, slot + size + first + unit, stride, values)
                    before = load(tape, slot + first + (carried - 1) * stride + unit)
                    d_first, d_second = load_rows(rows, unit, units, 2)
                    d_z, d_before, d_own = cell_backward(  # type: ignore[misc]
                        now, before, broadcast(weights.own[unit]), constant, d_first, d_second
                    )
                    store_rows(rows, by_z + unit, units, d_z)
                    store_rows(rows, unit, units, (broadcast(0), broadcast(0)))
                    store(rows, (carried - 1) * units + unit, d_before)
                    store(rows, by_own + unit, load(rows, by_own + unit) + d_own)
                multiply(sums[:, first:].T, rows, by_z, 0, True)
                if len(d_inputs):
                    multiply(sums[:, :width].T, rows, by_z, by_inputs, False)
                    _from_lanes(rows, by_inputs, d_inputs, block, lengths, t)
                if t % CHUNK == 0 and len(d_weights.sums):
                    count, seen = min(CHUNK, steps - t), slot + size + width + hidden * stride
                    add_outer_products(
                        (rows, by_z, pitch), (tape, slot, size), count, d_weights.sums, False
                    )
                    add_outer_products(
                        (rows, by_results, pitch),
                        (tape, seen, size),
                        count,
                        d_weights.readout,
                        False,
                    )
            for lane in range(going if len(d_state) else 0):
                _read_lane(rows, 0, units, lane, d_state[block[lane]])
            start += (steps + 1) * size
        for unit in range(len(d_weights.own)):
            d_weights.own[unit] += total(load(rows, by_own + unit))

    return Kernels(kernel(forward), kernel(backward))
