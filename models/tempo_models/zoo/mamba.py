"""The selective state-space block of Gu and Dao (2023), "Mamba: linear-time sequence modeling with
selective state spaces"::

    x, z = W·norm(stream);   x ← silu(convolution(x));   Δ, B, C are linear in x
    h ← exp(−softplus(Δ)·A)·h + softplus(Δ)·B·x
    stream += W·((C·h + D·x)·silu(z))
"""

import math
from dataclasses import dataclass

import numpy as np

from tempo_env.util.checks import check_int
from tempo_models.graphs.graph import Graph, Signal
from tempo_models.graphs.parts import convolution, dense, rms_norm, step_size_bias, uniform
from tempo_models.graphs.program import Code, Function
from tempo_models.training.graph_model import GraphModel

CONVOLUTION_WIDTH = 4


@dataclass(kw_only=True, eq=False)
class Mamba(GraphModel):
    """Layers of Mamba.

    Attributes:
        expansion: The channels inside a block, over `hidden_size`.
        modes: The paper's N: how many numbers of the state each of those channels has.
    """

    name = "mamba"

    hidden_size: int = 12
    layers: int = 2
    expansion: int = 2
    modes: int = 16

    def _check_settings(self) -> None:
        super()._check_settings()
        self.expansion = check_int("expansion", self.expansion, 1, 64)
        self.modes = check_int("modes", self.modes, 1, 1024)

    def _hidden(self, graph: Graph) -> Signal:
        stream = dense(graph, "embedding", graph.inputs, self.hidden_size)
        for layer in range(1, 1 + self.layers):
            name, inner = f"layer{layer}", self.expansion * self.hidden_size
            normalised = rms_norm(graph, f"{name}.norm", stream)
            x, z = dense(graph, f"{name}.up", normalised, 2 * inner, bias=False).split(2)
            x = convolution(graph, f"{name}.convolution", x, CONVOLUTION_WIDTH).through(
                Function.SILU
            )
            y, step = self._state_space(graph, name, x)
            gated = y * z.through(Function.SILU)
            stream = dense(graph, f"{name}.down", gated, stream.size, bias=False, plus=stream)
            graph.activity |= {f"layer {layer} output": y, f"layer {layer} step": step}
        return rms_norm(graph, "norm", stream)

    def _state_space(self, graph: Graph, name: str, x: Signal) -> tuple[Signal, Signal]:
        """C·h + D·x, and the step size."""
        inner, modes, rank = x.size, self.modes, math.ceil(self.hidden_size / 16)
        selected = dense(graph, f"{name}.select", x, rank + 2 * modes, bias=False)
        to_step = graph.parameter(f"{name}.step.weight", uniform(graph, (inner, rank), rank))
        bias = graph.vector(f"{name}.step.bias", step_size_bias(graph, inner))
        step = graph.linear(to_step, selected[:rank], bias).through(Function.SOFTPLUS)
        first_rates = np.tile(np.arange(1, 1 + modes), (inner, 1))
        rates = graph.vector(f"{name}.A_log", np.log(first_rates)).through(Function.EXP)

        before = graph.state(inner * modes)
        arguments = [before, x, step, rates, selected[rank:]]
        result = graph.emit(
            Code.SELECTIVE_STEP, arguments, inner, count=modes, rows=before.size + inner
        )
        graph.update(before, result[: before.size])
        return x.times_plus(graph.vector(f"{name}.D", np.ones(inner)), result[before.size :]), step
