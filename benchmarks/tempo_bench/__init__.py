"""Tempo's questions: scoring an agent, running suites, reports and analysis."""

from typing import TYPE_CHECKING

from tempo_env.util.lazy import lazy_names

if TYPE_CHECKING:
    from tempo_bench.evaluation.evaluate import evaluate
    from tempo_bench.evaluation.filming import film
    from tempo_bench.evaluation.labelling import label_series

__all__ = ["evaluate", "film", "label_series"]

__getattr__ = lazy_names(
    __name__,
    {
        "evaluate": "evaluation.evaluate",
        "film": "evaluation.filming",
        "label_series": "evaluation.labelling",
    },
)
