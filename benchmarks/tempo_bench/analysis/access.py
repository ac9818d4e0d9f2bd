"""What the tools need of a model, or else the reason why they cannot study it."""

from typing import Any

import numpy as np

from tempo_bench.evaluation.adapter import adapt
from tempo_models.base.abilities import DynamicalSystem
from tempo_models.base.model import Model


class Unavailable(ValueError):
    """The model does not expose what a tool needs."""


def as_model(agent: Any) -> Model:
    """The agent as a `Model`. Any other agent raises `Unavailable`."""
    adapter = adapt(agent)
    model = adapter.model
    if model is None:
        raise Unavailable(
            f"{adapter.class_name} exposes no states or weights; analysis needs a zoo model or "
            "a module wrapped by from_torch"
        )
    return model


def as_fitted_model(agent: Any) -> Model:
    """`as_model`, for the tools that have no task to tell the model."""
    model = as_model(agent)
    model.record  # noqa: B018  (raises if not fitted)
    return model


def as_system(agent: Any) -> DynamicalSystem:
    """The agent as a map of state vectors. One without such a state raises `Unavailable`."""
    model = as_fitted_model(agent)
    system = adapt(model).system
    if system is None:
        raise Unavailable(f"{model.name} exposes no state vector of fixed size to follow")
    return system


def has_parametric_biases(model: Model) -> bool:
    """Whether a model learns a PB for each label, and can generate readings from one."""
    return "pb" in model.weights() and adapt(model).generate_from is not None


def hidden_states(model: Model, readings: np.ndarray, lengths: Any = None) -> np.ndarray:
    """The (n, time, units) hidden activity. A model without any raises `Unavailable`."""
    states = model.states(readings, lengths)
    if "hidden" not in states:
        is_users_module = model.record.module is not None
        remedy = "; give the module a states(inputs) method that returns {'hidden': …}"
        raise Unavailable(f"{model.name} has no hidden states{remedy if is_users_module else ''}")
    return states["hidden"]
