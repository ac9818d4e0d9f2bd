"""The gated delta rule (Yang, Kautz and Hatamizadeh 2025). Each head's state is a matrix::

    S ← α·S,   then for each reflection   S ← S + β·(v − S·k)·kᵀ,   and   y = S·q

Keys and queries have length 1. With β up to 2 the transition can have negative eigenvalues (Grazzi
and others 2025), and several reflections a step make it DeltaProduct (Siems and others 2025).

In a layer, q, k and v come through a convolution over four steps and a SiLU. The heads' outputs
are normalised, gated and projected down. A SwiGLU MLP follows.
"""

from dataclasses import dataclass

import numpy as np

from tempo_env.util.checks import check_choice, check_int
from tempo_models.graphs.graph import Graph, Signal
from tempo_models.graphs.parts import EPSILON, convolution, dense, rms_norm, step_size_bias
from tempo_models.graphs.program import Code, Function
from tempo_models.training.graph_model import GraphModel

CONVOLUTION_WIDTH = 4
MLP_EXPANSION = 8 / 3  # which gives SwiGLU the parameters of a plain MLP four times as wide


@dataclass(kw_only=True, eq=False)
class DeltaNet(GraphModel):
    """Layers of gated DeltaNet.

    Attributes:
        heads: They share `hidden_size` equally, so it must be a multiple of this.
        negative_eigenvalues: Whether β runs up to 2, and not 1.
        reflections: Updates of the state in each step, each with its own key, value and β.
    """

    name = "deltanet"

    hidden_size: int = 12
    layers: int = 2
    heads: int = 2
    negative_eigenvalues: bool = True
    reflections: int = 1

    def _check_settings(self) -> None:
        super()._check_settings()
        self.heads = check_int("heads", self.heads, 1, 64)
        self.reflections = check_int("reflections", self.reflections, 1, 16)
        check_choice("negative_eigenvalues", self.negative_eigenvalues, (True, False))
        if self.hidden_size % self.heads and self.parameters is None:
            raise ValueError(f"hidden_size must be a multiple of heads={self.heads}")

    def _hidden(self, graph: Graph) -> Signal:
        size = self.hidden_size
        if size % self.heads:  # a width that `parameters` is trying
            raise ValueError(f"hidden_size must be a multiple of heads={self.heads}")
        stream = dense(graph, "embedding", graph.inputs, size)
        for layer in range(1, 1 + self.layers):
            name, inner = f"layer{layer}", round(MLP_EXPANSION * size)
            x = rms_norm(graph, f"{name}.norm", stream)
            y = self._heads(graph, name, x)
            gate = dense(graph, f"{name}.gate", x, size, bias=False).through(Function.SILU)
            stream = dense(graph, f"{name}.down", y * gate, size, bias=False, plus=stream)

            x = rms_norm(graph, f"{name}.mlp_norm", stream)
            gate, value = dense(graph, f"{name}.mlp.up", x, 2 * inner, bias=False).split(2)
            units = gate.through(Function.SILU) * value
            stream = dense(graph, f"{name}.mlp.down", units, size, bias=False, plus=stream)
            graph.activity[f"layer {layer} output"] = y
        return rms_norm(graph, "norm", stream)

    def _heads(self, graph: Graph, name: str, x: Signal) -> Signal:
        """Each head's normalised S·q, end to end."""
        heads, reflections, width = self.heads, self.reflections, x.size // self.heads
        projected = dense(graph, f"{name}.qkv", x, (1 + 2 * reflections) * x.size, bias=False)
        mixed = convolution(graph, f"{name}.convolution", projected, CONVOLUTION_WIDTH, bias=False)
        queries, *keys_and_values = mixed.through(Function.SILU).split(1 + 2 * reflections)
        keys, values = keys_and_values[:reflections], keys_and_values[reflections:]

        betas = dense(graph, f"{name}.beta", x, reflections * heads, bias=False).through(
            Function.LOGISTIC
        )
        betas = betas + betas if self.negative_eigenvalues else betas
        bias = graph.vector(f"{name}.step.bias", step_size_bias(graph, heads))
        steps = dense(graph, f"{name}.step", x, heads, bias=False, plus=bias).through(
            Function.SOFTPLUS
        )
        rates = graph.vector(f"{name}.A_log", np.log(graph.random.uniform(1, 16, heads)))
        alphas = (steps * -rates.through(Function.EXP)).through(Function.EXP).split(heads)

        gain, outputs = graph.vector(f"{name}.head_norm.weight", np.ones(width)), []
        for head in range(heads):
            state = before = graph.state(width * width)
            for i in range(reflections):
                key = graph.normalised(keys[i].split(heads)[head], 1, 1e-6)
                beta = betas.split(reflections)[i].split(heads)[head]
                alpha = graph.constant(1, 1) if i else alphas[head]
                arguments = [state, key, values[i].split(heads)[head], beta, alpha]
                state = graph.emit(Code.DELTA_RULE, arguments, width, count=width, rows=before.size)
            query = graph.normalised(queries.split(heads)[head], 1, 1e-6)
            y = graph.emit(Code.RECALL, [graph.update(before, state), query], width, count=width)
            outputs.append(graph.normalised(y, 1 / width, EPSILON) * gain)
        return graph.concatenate(outputs)
