"""Today's LSTM. One layer runs on the scan, with the equations in `cells/lstm.py`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tempo_env.util.checks import check_int
from tempo_models.cells import lstm
from tempo_models.graphs.graph import Graph, Signal
from tempo_models.graphs.program import Function
from tempo_models.training.graph_model import GraphModel
from tempo_models.training.recurrent import Recurrent


@dataclass(kw_only=True, eq=False)
class LSTM(Recurrent):
    """An LSTM that equals `torch.nn.LSTM` given the same weights.

    Attributes:
        layers: With more than one, this class makes a `StackedLSTM`.
    """

    name, cell = "lstm", lstm.CELL

    layers: int = 1

    def __new__(cls, **settings: Any) -> Any:
        """The scan has one layer, so several make a graph."""
        is_stacked = check_int("layers", settings.get("layers", 1)) > 1
        return StackedLSTM(**settings) if is_stacked else super().__new__(cls)


class StackedLSTM(GraphModel):
    """Several layers of LSTM. Each begins with weights that are drawn as a single one's are."""

    name, grid = "lstm", LSTM.grid

    def _hidden(self, graph: Graph) -> Signal:
        x, size = graph.inputs, self.hidden_size
        for layer in range(self.layers):
            first = lstm.initial_weights(graph.random, x.size, size)
            from_input = graph.parameter(f"lstm.weight_ih_l{layer}", first.input)
            from_hidden = graph.parameter(f"lstm.weight_hh_l{layer}", first.recurrent)
            bias = graph.vector(f"lstm.bias_l{layer}", np.asarray(first.bias))

            hidden, cell = graph.state(size), graph.state(size)
            sums = graph.linear(from_hidden, hidden, graph.linear(from_input, x, bias)).split(4)
            functions = Function.LOGISTIC, Function.LOGISTIC, Function.TANH, Function.LOGISTIC
            i, f, g, o = (z.through(function) for z, function in zip(sums, functions, strict=True))
            cell = graph.update(cell, f.times_plus(cell, i * g))
            x = graph.update(hidden, o * cell.through(Function.TANH))
            graph.activity |= {"cell": cell} | dict(zip(lstm.GATES, (i, f, g, o), strict=True))
            graph.activity |= {f"layer {layer + 1} hidden": x} if layer + 1 < self.layers else {}
        return x
