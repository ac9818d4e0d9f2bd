"""Tempo's questions: scoring an agent, running suites, reports and analysis."""

from typing import TYPE_CHECKING

from tempo_env.lazy import lazy_names

if TYPE_CHECKING:
    from tempo_bench.evaluation import evaluate

__all__ = ["evaluate"]

__getattr__ = lazy_names(__name__, {"evaluate": "evaluation"})
