"""Tempo's agents: the zoo, and the means to plug in your own."""

from typing import TYPE_CHECKING

from tempo_env.util.lazy import lazy_names
from tempo_models.agent import Agent
from tempo_models.registry import load, make, names

if TYPE_CHECKING:
    from tempo_models.base.binding import bind
    from tempo_models.base.model import Model
    from tempo_models.plugins.outside import from_torch

__all__ = ["Agent", "Model", "bind", "from_torch", "load", "make", "names"]

__getattr__ = lazy_names(
    __name__, {"Model": "base.model", "bind": "base.binding", "from_torch": "plugins.outside"}
)
