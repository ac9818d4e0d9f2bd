"""The instructions that any network uses, forward and backward.

`at` holds the first row of each operand in `values`, the result's first, and `d` the same in
`derivatives`. Going backward, an instruction adds to the derivatives by its arguments.
"""

import math
from typing import Any

import numpy as np

from tempo_env.compiled import inline
from tempo_env.compiled.simd.activations import exp, logistic, softplus, tanh
from tempo_env.compiled.simd.lanes import total, where
from tempo_env.compiled.simd.registers import LANES, add_to_row, broadcast, load, store
from tempo_models.engine.products import multiply
from tempo_models.graphs.program import Code, Function

_GELU_GAIN, _GELU_CUBIC = 2 * math.sqrt(2 / math.pi), 0.044715  # of its usual approximation


@inline
def _function(kind: int, x: Any) -> Any:
    if kind == Function.LOGISTIC:
        return logistic(x)
    if kind == Function.TANH:
        return tanh(x)
    if kind == Function.EXP:
        return exp(x)
    if kind == Function.SILU:
        return x * logistic(x)
    if kind == Function.GELU:
        return x * logistic(_GELU_GAIN * (x + _GELU_CUBIC * x * x * x))
    if kind == Function.SOFTPLUS:
        return softplus(x)
    if kind == Function.POSITIVE:
        return where(x >= 0, x + 0.5, logistic(x))
    if kind == Function.COS:
        return broadcast(np.cos(total(x) / LANES))  # a constant is the same in every lane
    if kind == Function.SIN:
        return broadcast(np.sin(total(x) / LANES))
    return -x if kind == Function.NEGATE else x


@inline
def _slope(kind: int, x: Any, y: Any) -> Any:
    """dy/dx, where y is the function's value."""
    if kind == Function.LOGISTIC:
        return y * (1 - y)
    if kind == Function.TANH:
        return 1 - y * y
    if kind == Function.EXP:
        return y
    if kind == Function.SILU:
        return y + logistic(x) * (1 - y)
    if kind == Function.GELU:
        gate = logistic(_GELU_GAIN * (x + _GELU_CUBIC * x * x * x))
        return gate + y * (1 - gate) * _GELU_GAIN * (1 + 3 * _GELU_CUBIC * x * x)
    if kind == Function.SOFTPLUS:
        return logistic(x)
    if kind == Function.POSITIVE:
        return where(x >= 0, 1.0, y * (1 - y))
    if kind == Function.COS:
        return broadcast(-np.sin(total(x) / LANES))
    if kind == Function.SIN:
        return broadcast(np.cos(total(x) / LANES))
    return broadcast(-1 if kind == Function.NEGATE else 1)


@inline
def function_forward(op: Any, at: Any, values: Any) -> None:
    """y = f(x)."""
    kind = op.count
    for i in range(op.size):
        store(values, at[0] + i, _function(kind, load(values, at[1] + i)))


@inline
def function_backward(op: Any, at: Any, values: Any, d: Any, derivatives: Any) -> None:
    """dx += dy · f′(x)."""
    kind = op.count
    for i in range(op.size):
        slope = _slope(kind, load(values, at[1] + i), load(values, at[0] + i))
        add_to_row(derivatives, d[1] + i, load(derivatives, d[0] + i) * slope)


@inline
def arithmetic_forward(op: Any, at: Any, values: Any) -> None:
    """a + b, a·b, a·b + c, or the mixture a + c·(b − a)."""
    code = op.code
    for i in range(op.size):
        a, b = load(values, at[1] + i), load(values, at[2] + i)
        if code == Code.ADD:
            result = a + b
        elif code == Code.MULTIPLY:
            result = a * b
        elif code == Code.MULTIPLY_ADD:
            result = a * b + load(values, at[3] + i)
        else:
            result = a + load(values, at[3] + i) * (b - a)
        store(values, at[0] + i, result)


@inline
def arithmetic_backward(op: Any, at: Any, values: Any, d: Any, derivatives: Any) -> None:
    """The derivatives of `arithmetic_forward`."""
    code = op.code
    for i in range(op.size):
        a, b = load(values, at[1] + i), load(values, at[2] + i)
        d_a = d_b = d_result = load(derivatives, d[0] + i)
        if code == Code.MIX:
            d_b = d_result * load(values, at[3] + i)
            d_a = d_result - d_b
            add_to_row(derivatives, d[3] + i, d_result * (b - a))
        elif code != Code.ADD:
            d_a, d_b = d_result * b, d_result * a
        if code == Code.MULTIPLY_ADD:
            add_to_row(derivatives, d[3] + i, d_result)
        add_to_row(derivatives, d[1] + i, d_a)
        add_to_row(derivatives, d[2] + i, d_b)


@inline
def matrix_entries(op: Any) -> slice:
    """Where a linear instruction's matrix lies in the weights, or in a gradient by them."""
    return slice(op.offset, op.offset + op.size * op.count)


@inline
def linear_forward(op: Any, at: Any, values: Any, weights: Any) -> None:
    """y = W·x + b, where b is any signal. With `factor` 0 there is no b."""
    has_addend = op.factor != 0
    for i in range(op.size if has_addend else 0):
        store(values, at[0] + i, load(values, at[2] + i))
    matrix = weights[matrix_entries(op)].reshape((op.size, op.count))
    multiply(matrix, range(op.size), values, at[1], at[0], has_addend)


@inline
def linear_backward(op: Any, d: Any, derivatives: Any, weights: Any) -> None:
    """dx += Wᵀ·dy and db += dy. The kernel sums dW over many steps at once."""
    for i in range(op.size if op.factor != 0 else 0):
        add_to_row(derivatives, d[2] + i, load(derivatives, d[0] + i))
    matrix = weights[matrix_entries(op)].reshape((op.size, op.count))
    multiply(matrix.T, range(op.count), derivatives, d[0], d[1], True)


@inline
def _mean(buffer: Any, first: int, count: int) -> Any:
    result = broadcast(0)
    for i in range(count):
        result += load(buffer, first + i)
    return result * (1 / count)


@inline
def dot(left: Any, left_first: int, right: Any, right_first: int, count: int) -> Any:
    """Σ left[i]·right[i] over `count` rows of each, in every lane."""
    result = broadcast(0)
    for i in range(count):
        result += load(left, left_first + i) * load(right, right_first + i)
    return result


@inline
def centre_forward(op: Any, at: Any, values: Any) -> None:
    """y = x − mean x."""
    mean = _mean(values, at[1], op.size)
    for i in range(op.size):
        store(values, at[0] + i, load(values, at[1] + i) - mean)


@inline
def centre_backward(op: Any, d: Any, derivatives: Any) -> None:
    """dx += dy − mean dy."""
    mean = _mean(derivatives, d[0], op.size)
    for i in range(op.size):
        add_to_row(derivatives, d[1] + i, load(derivatives, d[0] + i) - mean)


@inline
def normalise_forward(op: Any, at: Any, values: Any) -> None:
    """y = g·x, with g = 1 / √(factor·Σx² + shift). g is kept in the row after y."""
    gain = 1 / np.sqrt(op.factor * dot(values, at[1], values, at[1], op.size) + op.shift)
    store(values, at[0] + op.size, gain)
    for i in range(op.size):
        store(values, at[0] + i, load(values, at[1] + i) * gain)


@inline
def normalise_backward(op: Any, at: Any, values: Any, d: Any, derivatives: Any) -> None:
    """dx += g·(dy − y·factor·Σ dy·y)."""
    gain = load(values, at[0] + op.size)
    along = op.factor * dot(derivatives, d[0], values, at[0], op.size)
    for i in range(op.size):
        across = load(derivatives, d[0] + i) - load(values, at[0] + i) * along
        add_to_row(derivatives, d[1] + i, gain * across)
