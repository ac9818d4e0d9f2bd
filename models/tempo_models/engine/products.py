"""The two matrix products of a recurrent network, on rows of lanes.

Each works on a tile of sums that stays in registers, in tuples of four. A tile that overhangs the
matrix repeats the matrix's last row, so the edges need no code of their own.
"""

from typing import Any

import numpy as np

from tempo_env.compiled import inline, subroutine
from tempo_env.compiled.simd.lanes import total
from tempo_env.compiled.simd.memory import put, take
from tempo_env.compiled.simd.registers import LANES, broadcast, load, store

# Processors with 16 lanes have 32 registers, and the others 16, which four rows of sums would fill.
TILE_ROWS = 4 if LANES == 16 else 3


@inline
def _four_indices(first: int, stop: int) -> Any:
    last = stop - 1
    return min(first, last), min(first + 1, last), min(first + 2, last), min(first + 3, last)


@inline
def _four_zeros() -> Any:
    zero = broadcast(0)
    return zero, zero, zero, zero


@inline
def _load_four(array: Any, start: int, indices: Any) -> Any:
    return (
        load(array, start + indices[0]),
        load(array, start + indices[1]),
        load(array, start + indices[2]),
        load(array, start + indices[3]),
    )


@inline
def _store_four(array: Any, start: int, indices: Any, values: Any) -> None:
    for i in range(4):
        store(array, start + indices[i], values[i])


@inline
def _four_entries(matrix: Any, rows: Any, column: int) -> Any:
    """matrix[rows, column]. Unsigned indices spare numba's test for a negative one."""
    return (
        matrix[np.uint64(rows[0]), np.uint64(column)],
        matrix[np.uint64(rows[1]), np.uint64(column)],
        matrix[np.uint64(rows[2]), np.uint64(column)],
        matrix[np.uint64(rows[3]), np.uint64(column)],
    )


@inline
def _add_scaled(sums: Any, values: Any, factor: Any) -> Any:
    return (
        sums[0] + values[0] * factor,
        sums[1] + values[1] * factor,
        sums[2] + values[2] * factor,
        sums[3] + values[3] * factor,
    )


@inline
def multiply(matrix: Any, rows: range, buffer: Any, source: int, target: int, add: bool) -> None:
    """buffer[target + i] = Σₖ matrix[rows[i], k] · buffer[source + k], for a buffer of lanes.

    With `add`, the product is added to what is there. `rows` stands in for a slice of the matrix,
    whose strides the compiler would not know.
    """
    target -= rows.start
    for top in range(rows.start, rows.stop, 8):
        upper_rows, lower_rows = _four_indices(top, rows.stop), _four_indices(top + 4, rows.stop)
        upper = _load_four(buffer, target, upper_rows) if add else _four_zeros()
        lower = _load_four(buffer, target, lower_rows) if add else _four_zeros()
        for column in range(matrix.shape[1]):
            value = load(buffer, source + column)
            upper = _add_scaled(upper, _four_entries(matrix, upper_rows, column), value)
            lower = _add_scaled(lower, _four_entries(matrix, lower_rows, column), value)
        _store_four(buffer, target, upper_rows, upper)
        _store_four(buffer, target, lower_rows, lower)


@inline
def _add_totals(result: Any, row: int, first: int, sums: Any) -> None:
    """Add four sums over their lanes to result[row, first:], as far as that exists."""
    rows, columns = result.shape
    if row < rows and first + 4 <= columns:
        index = row * columns + first
        put(result, index, take(result, index, 4) + total(sums))
    elif row < rows:
        for i in range(3):
            if first + i < columns:
                result[row, first + i] += total(sums[i])


@subroutine
def add_outer_products(left: Any, right: Any, steps: int, result: Any, lower_only: bool) -> None:
    """result[r, k] += Σ left[t, r] · right[t, k], over the steps t and the lanes.

    `left` and `right` are each (buffer, first row, rows from one step to the next). With
    `lower_only`, tiles that lie wholly above the diagonal are skipped.
    """
    left_buffer, left_start, left_stride = left
    right_buffer, right_start, right_stride = right
    rows, columns = result.shape
    for top in range(0, rows, TILE_ROWS):
        tile_rows = _four_indices(top, rows)
        for first in range(0, min(top + TILE_ROWS, columns) if lower_only else columns, 4):
            tile_columns = _four_indices(first, columns)
            sums0 = sums1 = sums2 = sums3 = _four_zeros()  # one for each of the tile's rows
            for t in range(steps):
                lefts = _load_four(left_buffer, left_start + t * left_stride, tile_rows)
                rights = _load_four(right_buffer, right_start + t * right_stride, tile_columns)
                sums0 = _add_scaled(sums0, rights, lefts[0])
                sums1 = _add_scaled(sums1, rights, lefts[1])
                sums2 = _add_scaled(sums2, rights, lefts[2])
                sums3 = _add_scaled(sums3, rights, lefts[3])
            _add_totals(result, top, first, sums0)
            _add_totals(result, top + 1, first, sums1)
            _add_totals(result, top + 2, first, sums2)
            if TILE_ROWS == 4:  # otherwise the compiler drops sums3
                _add_totals(result, top + 3, first, sums3)
