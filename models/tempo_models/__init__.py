"""Tempo's agents: the zoo, and the means to plug in your own."""

from typing import TYPE_CHECKING

from tempo_env.util.lazy import lazy_names
from tempo_models.agent import Agent
from tempo_models.registry import load, make, names

if TYPE_CHECKING:
    from tempo_models.base.binding import bind
    from tempo_models.base.model import Model
    from tempo_models.plugins.exporting import export
    from tempo_models.plugins.outside import from_torch
    from tempo_models.plugins.own_loop import dataset
    from tempo_models.training.examples import loss

__all__ = [
    "Agent",
    "Model",
    "bind",
    "dataset",
    "export",
    "from_torch",
    "load",
    "loss",
    "make",
    "names",
]

__getattr__ = lazy_names(
    __name__,
    {
        "Model": "base.model",
        "bind": "base.binding",
        "dataset": "plugins.own_loop",
        "loss": "training.examples",
        "export": "plugins.exporting",
        "from_torch": "plugins.outside",
    },
)
