"""Copying between arrays that have the episode first, and buffers that have an episode in a lane.

A block is the indices of up to `LANES` episodes, longest first: lane i holds episode `block[i]`.
So the episodes that are still running at any step are those in the first few lanes.
"""

from typing import Any

from tempo_env.compiled import inline
from tempo_env.compiled.simd.registers import flat_index, store


@inline
def step_to_lanes(array: Any, block: Any, running: int, t: int, buffer: Any, row: int) -> None:
    """Copy array[episode, t] to the rows from `row` on. Lanes from `running` on get 0."""
    for column in range(array.shape[2]):
        store(buffer, row + column, 0)
        for lane in range(running):
            buffer[flat_index(row + column, lane)] = array[block[lane], t, column]


@inline
def step_from_lanes(array: Any, block: Any, running: int, t: int, buffer: Any, row: int) -> None:
    """Copy the rows from `row` on to array[episode, t], for the first `running` lanes."""
    for lane in range(running):
        for column in range(array.shape[2]):
            array[block[lane], t, column] = buffer[flat_index(row + column, lane)]


@inline
def read_lane(table: Any, buffer: Any, lane: int, row: int, stride: int) -> None:
    """Fill a (values, units) table from one lane, where the values begin `stride` rows apart."""
    for value in range(table.shape[0]):
        for unit in range(table.shape[1]):
            table[value, unit] = buffer[flat_index(row + value * stride + unit, lane)]


@inline
def add_to_lane(table: Any, buffer: Any, lane: int, row: int, stride: int) -> None:
    """Add a (values, units) table to one lane, where the values begin `stride` rows apart."""
    for value in range(table.shape[0]):
        for unit in range(table.shape[1]):
            buffer[flat_index(row + value * stride + unit, lane)] += table[value, unit]
