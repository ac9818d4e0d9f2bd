"""Echo state units: h ← (1 − leak)·h + leak·f(z). They are never trained, so have no derivative."""

from typing import Any

from tempo_env.compiled import inline
from tempo_env.compiled.simd.activations import logistic, tanh
from tempo_models.engine.cell import Cell


@inline
def linear_unit(z: Any, hidden: Any, leak: Any, constant: float) -> Any:
    """f(z) = z."""
    return (hidden + leak * (z[0] - hidden),)


@inline
def logistic_unit(z: Any, hidden: Any, leak: Any, constant: float) -> Any:
    """f(z) = 1 / (1 + e⁻ᶻ)."""
    return linear_unit((logistic(z[0]),), hidden, leak, constant)


@inline
def tanh_unit(z: Any, hidden: Any, leak: Any, constant: float) -> Any:
    """f(z) = tanh z."""
    return linear_unit((tanh(z[0]),), hidden, leak, constant)


CELLS = {
    name: Cell(("sum",), ("hidden",), 1, forward)
    for name, forward in {
        "linear": linear_unit,
        "logistic": logistic_unit,
        "tanh": tanh_unit,
    }.items()
}
