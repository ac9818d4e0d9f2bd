"""The minimal GRU of Feng and others (2024), "Were RNNs all we needed?"

Its gate and candidate depend on the input alone::

    h ← (1 − σ(Wx))·h + σ(Wx)·g(Vx),   with g(x) = x + ½ from 0 up, and σ(x) below

A layer is their language model's: a convolution over four steps, the minGRU with its projection
down, and an MLP, each added to the stream. The last two normalise their input.
"""

from dataclasses import dataclass

from tempo_env.util.checks import check_int
from tempo_models.graphs.graph import Graph, Signal
from tempo_models.graphs.parts import convolution, dense, mlp, rms_norm
from tempo_models.graphs.program import Function
from tempo_models.training.graph_model import GraphModel

CONVOLUTION_WIDTH = 4
MLP_EXPANSION = 4


@dataclass(kw_only=True, eq=False)
class MinGRU(GraphModel):
    """Layers of minGRU.

    Attributes:
        expansion: The state's size over `hidden_size`.
    """

    name = "mingru"

    hidden_size: int = 16
    layers: int = 2
    expansion: int = 2

    def _check_settings(self) -> None:
        super()._check_settings()
        self.expansion = check_int("expansion", self.expansion, 1, 64)

    def _hidden(self, graph: Graph) -> Signal:
        size, inner = self.hidden_size, self.expansion * self.hidden_size
        x = dense(graph, "embedding", graph.inputs, size)
        for layer in range(1, 1 + self.layers):
            name = f"layer{layer}"
            x += convolution(graph, f"{name}.convolution", x, CONVOLUTION_WIDTH)
            normalised = rms_norm(graph, f"{name}.norm", x)
            candidate, gate = dense(graph, f"{name}.up", normalised, 2 * inner, bias=False).split(2)
            before, gate = graph.state(inner), gate.through(Function.LOGISTIC)
            state = graph.update(before, before.towards(candidate.through(Function.POSITIVE), gate))
            x = dense(graph, f"{name}.down", state, size, bias=False, plus=x)
            normalised = rms_norm(graph, f"{name}.mlp_norm", x)
            x = mlp(graph, f"{name}.mlp", normalised, MLP_EXPANSION * size, plus=x)
            graph.activity |= {f"layer {layer} state": state, f"layer {layer} gate": gate}
        return rms_norm(graph, "norm", x)
