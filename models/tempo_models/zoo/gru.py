"""The gated recurrent unit, as `torch.nn.GRU` and with its names for the weights::

r, u = σ(W·x + b + U·h + c)
n = tanh(W·x + b + r·(U·h + c))
h ← (1 − u)·n + u·h
"""

from dataclasses import dataclass

from tempo_models.graphs.graph import Graph, Signal
from tempo_models.graphs.parts import uniform
from tempo_models.graphs.program import Function
from tempo_models.training.graph_model import GraphModel


@dataclass(kw_only=True, eq=False)
class GRU(GraphModel):
    """Layers of gated recurrent units.

    Attributes:
        device: It is compiled, so this can only be "cpu".
    """

    name, grid = "gru", [{}, {"hidden_size": 64}]

    device: str = "cpu"

    def _check_settings(self) -> None:
        super()._check_settings()
        self.device = str(self.device)
        if self.device != "cpu":
            raise ValueError("gru is compiled for the CPU; for a GPU, give an nn.GRU to from_torch")

    def _hidden(self, graph: Graph) -> Signal:
        x, size = graph.inputs, self.hidden_size
        for layer in range(self.layers):
            # The few inputs get larger weights than torch gives them, as in the zoo's other cells.
            shape = 3 * size, x.size
            first = (
                uniform(graph, shape, size)
                if layer
                else graph.random.normal(0, x.size**-0.5, shape)
            )
            from_input = graph.parameter(f"gru.weight_ih_l{layer}", first)
            from_hidden = graph.parameter(
                f"gru.weight_hh_l{layer}", uniform(graph, (3 * size, size), size)
            )
            input_bias = graph.vector(f"gru.bias_ih_l{layer}", uniform(graph, (3 * size,), size))
            hidden_bias = graph.vector(f"gru.bias_hh_l{layer}", uniform(graph, (3 * size,), size))

            before, gated = graph.state(size), slice(0, 2 * size)
            bias = graph.concatenate(
                [input_bias[gated] + hidden_bias[gated], input_bias[2 * size :]]
            )
            driven = graph.linear(from_input, x, bias)
            gates = graph.linear(from_hidden.rows(0, 2 * size), before, driven[gated])
            reset, update = gates.through(Function.LOGISTIC).split(2)
            fed_back = graph.linear(
                from_hidden.rows(2 * size, size), before, hidden_bias[2 * size :]
            )
            candidate = reset.times_plus(fed_back, driven[2 * size :]).through(Function.TANH)
            x = graph.update(before, candidate.towards(before, update))
            graph.activity |= {"reset_gate": reset, "update_gate": update, "candidate": candidate}
            graph.activity |= {f"layer {layer + 1} hidden": x} if layer + 1 < self.layers else {}
        return x
