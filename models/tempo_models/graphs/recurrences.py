"""The instructions that update a state which is a matrix, forward and backward.

A matrix has `size` rows of `count` entries, and lies row after row. `at` and `d` are as in
`operations.py`.
"""

from typing import Any

from tempo_env.compiled import inline
from tempo_env.compiled.simd.activations import exp
from tempo_env.compiled.simd.registers import add_to_row, broadcast, load, store
from tempo_models.graphs.operations import dot


@inline
def selective_forward(op: Any, at: Any, values: Any) -> None:
    """Mamba's step: h[i, n] ← exp(−Δ[i]·a[i, n])·h[i, n] + Δ[i]·x[i]·B[n].

    The result is h, and then y[i] = Σ h[i, n]·C[n]. The last argument is B and then C.
    """
    result, before, x, delta, rates, b = at
    size, count = op.size, op.count
    for i in range(size):
        step, y, row = load(values, delta + i), broadcast(0), i * count
        drive = step * load(values, x + i)
        for n in range(count):
            decay = exp(-step * load(values, rates + row + n))
            state = decay * load(values, before + row + n) + drive * load(values, b + n)
            store(values, result + row + n, state)
            y += state * load(values, b + count + n)
        store(values, result + size * count + i, y)


@inline
def selective_backward(op: Any, at: Any, values: Any, d: Any, derivatives: Any) -> None:
    """The derivatives of `selective_forward`."""
    result, before, x, delta, rates, b = at
    d_result, d_before, d_x, d_delta, d_rates, d_b = d
    size, count = op.size, op.count
    for i in range(size):
        step, drive, row = load(values, delta + i), load(values, x + i), i * count
        d_y = load(derivatives, d_result + size * count + i)
        d_step = d_drive = broadcast(0)
        for n in range(count):
            rate = load(values, rates + row + n)
            d_state = load(derivatives, d_result + row + n) + d_y * load(values, b + count + n)
            d_decayed = d_state * exp(-step * rate)
            d_exponent = d_decayed * load(values, before + row + n)
            add_to_row(derivatives, d_before + row + n, d_decayed)
            add_to_row(derivatives, d_rates + row + n, -d_exponent * step)
            add_to_row(derivatives, d_b + n, d_state * (step * drive))
            add_to_row(derivatives, d_b + count + n, d_y * load(values, result + row + n))
            d_step -= d_exponent * rate
            d_drive += d_state * load(values, b + n)
        add_to_row(derivatives, d_x + i, d_drive * step)
        add_to_row(derivatives, d_delta + i, d_step + d_drive * drive)


@inline
def delta_forward(op: Any, at: Any, values: Any) -> None:
    """The gated delta rule: S ← α·S + β·(v − α·S·k)·kᵀ."""
    result, before, key, value, beta, alpha = at
    count, strength, kept = op.count, load(values, beta), load(values, alpha)
    for j in range(op.size):
        row = j * count
        error = load(values, value + j) - kept * dot(values, before + row, values, key, count)
        change = strength * error
        for i in range(count):
            state = kept * load(values, before + row + i) + change * load(values, key + i)
            store(values, result + row + i, state)


@inline
def delta_backward(op: Any, at: Any, values: Any, d: Any, derivatives: Any) -> None:
    """The derivatives of `delta_forward`."""
    _, before, key, value, beta, alpha = at
    d_result, d_before, d_key, d_value, d_beta, d_alpha = d
    count, strength, kept = op.count, load(values, beta), load(values, alpha)
    for j in range(op.size):
        row = j * count
        recalled = dot(values, before + row, values, key, count)
        error = load(values, value + j) - kept * recalled
        d_change = dot(derivatives, d_result + row, values, key, count)
        d_error = d_change * strength
        change, d_recalled, d_kept = strength * error, -d_error * kept, -d_error * recalled
        for i in range(count):
            d_state, state = load(derivatives, d_result + row + i), load(values, before + row + i)
            d_kept += d_state * state
            add_to_row(derivatives, d_key + i, d_state * change + d_recalled * state)
            d_earlier = d_state * kept + d_recalled * load(values, key + i)
            add_to_row(derivatives, d_before + row + i, d_earlier)
        add_to_row(derivatives, d_value + j, d_error)
        add_to_row(derivatives, d_beta, d_change * error)
        add_to_row(derivatives, d_alpha, d_kept)


@inline
def recall_forward(op: Any, at: Any, values: Any) -> None:
    """y = S·q."""
    for j in range(op.size):
        store(values, at[0] + j, dot(values, at[1] + j * op.count, values, at[2], op.count))


@inline
def recall_backward(op: Any, at: Any, values: Any, d: Any, derivatives: Any) -> None:
    """dS += dy·qᵀ and dq += Sᵀ·dy."""
    count = op.count
    for j in range(op.size):
        d_y, row = load(derivatives, d[0] + j), j * count
        for i in range(count):
            add_to_row(derivatives, d[1] + row + i, d_y * load(values, at[2] + i))
            add_to_row(derivatives, d[2] + i, d_y * load(values, at[1] + row + i))
