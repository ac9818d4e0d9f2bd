"""The two matrix products of a recurrent network, on rows of lanes.

Each works on a tile that stays in registers. A tile that overhangs the matrix repeats its last row.
"""

from typing import Any

from tempo_env.compiled import inline, subroutine
from tempo_env.compiled.simd.lanes import total
from tempo_env.compiled.simd.memory import put, take
from tempo_models.engine.lanes import entry, load, spread, store


@inline
def _four(first: int, count: int) -> Any:
    last = count - 1
    return min(first, last), min(first + 1, last), min(first + 2, last), min(first + 3, last)


@inline
def _load(array: Any, at: int, rows: Any) -> Any:
    a, b, c, d = rows
    return load(array, at + a), load(array, at + b), load(array, at + c), load(array, at + d)


@inline
def _store(array: Any, at: int, rows: Any, values: Any) -> None:
    for i in range(4):
        store(array, at + rows[i], values[i])


@inline
def _entries(matrix: Any, at: int, rows: Any, stride: int) -> Any:
    a, b = entry(matrix, at + rows[0] * stride), entry(matrix, at + rows[1] * stride)
    return a, b, entry(matrix, at + rows[2] * stride), entry(matrix, at + rows[3] * stride)


@inline
def _add_scaled(sums: Any, values: Any, factor: Any) -> Any:
    a, b = sums[0] + values[0] * factor, sums[1] + values[1] * factor
    return a, b, sums[2] + values[2] * factor, sums[3] + values[3] * factor


@inline
def _zeros() -> Any:
    zero = spread(0)
    return zero, zero, zero, zero


@inline
def whole(matrix: Any) -> Any:
    """The layout (first entry, rows, columns, row stride, column stride) of a matrix."""
    return 0, matrix.shape[0], matrix.shape[1], matrix.shape[1], 1


@inline
def transposed(matrix: Any, first_column: int, columns: int) -> Any:
    """The layout of the transpose of some of a matrix's columns."""
    return first_column, columns, matrix.shape[0], 1, matrix.shape[1]


@inline
def multiply(
    matrix: Any, layout: Any, source: Any, source_at: int, target: Any, target_at: int, add: bool
) -> None:
    """target[r] = Σₖ matrix[r, k] · source[k], added to what is there if `add`."""
    first, rows, columns, row_stride, column_stride = layout
    for top in range(0, rows, 8):
        upper, lower = _four(top, rows), _four(top + 4, rows)
        above = _load(target, target_at, upper) if add else _zeros()
        below = _load(target, target_at, lower) if add else _zeros()
        for column in range(columns):
            value, at = load(source, source_at + column), first + column * column_stride
            above = _add_scaled(above, _entries(matrix, at, upper, row_stride), value)
            below = _add_scaled(below, _entries(matrix, at, lower, row_stride), value)
        _store(target, target_at, upper, above)
        _store(target, target_at, lower, below)


@inline
def _add_totals(result: Any, row: int, first: int, sums: Any) -> None:
    """Add four sums over their lanes to result[row, first:], as far as that exists."""
    rows, columns = result.shape
    if row < rows and first + 4 <= columns:
        at = row * columns + first
        put(result, at, take(result, at, 4) + total(sums))
    elif row < rows:
        for i in range(3):
            if first + i < columns:
                result[row, first + i] += total(sums[i])


@subroutine
def correlate(
    left: Any,
    left_at: int,
    left_stride: int,
    right: Any,
    right_at: int,
    right_stride: int,
    steps: int,
    result: Any,
    lower_only: bool,
) -> None:
    """result[r, k] += Σ left[t, r] · right[t, k] over steps and lanes.

    With `lower_only`, tiles wholly above the diagonal are skipped.
    """
    rows, columns = result.shape
    for top in range(0, rows, 4):
        these = _four(top, rows)
        for first in range(0, min(top + 4, columns) if lower_only else columns, 4):
            those = _four(first, columns)
            a = b = c = d = _zeros()
            for t in range(steps):
                values = _load(left, left_at + t * left_stride, these)
                factors = _load(right, right_at + t * right_stride, those)
                a, b = _add_scaled(a, factors, values[0]), _add_scaled(b, factors, values[1])
                c, d = _add_scaled(c, factors, values[2]), _add_scaled(d, factors, values[3])
            _add_totals(result, top, first, a)
            _add_totals(result, top + 1, first, b)
            _add_totals(result, top + 2, first, c)
            _add_totals(result, top + 3, first, d)
