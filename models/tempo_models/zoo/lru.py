"""The linear recurrent unit of Orvieto and others (2023), "Resurrecting recurrent neural networks
for long sequences"::

    h ← λ·h + γ·(B·x),   with complex λ = exp(−exp ν + i·exp θ) and B
    y = Re(C·h) + D·x

A layer normalises the stream, applies that, a GELU and a gated linear unit, and adds the result.
The paper normalises over the batch, which would look ahead; this normalises each step alone.
"""

from dataclasses import dataclass

import numpy as np

from tempo_env.util.checks import check_float
from tempo_models.graphs.graph import Graph, Signal
from tempo_models.graphs.parts import dense, layer_norm
from tempo_models.graphs.program import Function
from tempo_models.training.graph_model import GraphModel


@dataclass(kw_only=True, eq=False)
class LRU(GraphModel):
    """Layers of linear recurrent units, each with `hidden_size` complex numbers as its state.

    Attributes:
        r_min, r_max: The eigenvalues λ begin evenly spread over the ring between these radii,
        max_phase: and between the angles 0 and this.
    """

    name = "lru"

    hidden_size: int = 16
    layers: int = 2
    r_min: float = 0.4
    r_max: float = 0.99
    max_phase: float = 2 * np.pi

    def _check_settings(self) -> None:
        super()._check_settings()
        self.r_max = check_float("r_max", self.r_max, 0, 1 - 1e-6, above=True)
        self.r_min = check_float("r_min", self.r_min, 0, self.r_max)
        self.max_phase = check_float("max_phase", self.max_phase, 0, above=True)

    def _hidden(self, graph: Graph) -> Signal:
        x = dense(graph, "embedding", graph.inputs, self.hidden_size)
        for layer in range(1, 1 + self.layers):
            name = f"layer{layer}"
            y, state = self._unit(graph, name, layer_norm(graph, f"{name}.norm", x))
            value, gate = dense(graph, f"{name}.glu", y.through(Function.GELU), 2 * x.size).split(2)
            x = value.times_plus(gate.through(Function.LOGISTIC), x)
            graph.activity[f"layer {layer} state"] = state
        return x

    def _unit(self, graph: Graph, name: str, x: Signal) -> tuple[Signal, Signal]:
        """y, and the state: all the real parts, and then the imaginary ones."""
        size, random = x.size, graph.random
        squares = random.uniform(self.r_min**2, self.r_max**2, size)  # of |λ|
        nu = graph.vector(f"{name}.nu_log", np.log(-np.log(squares) / 2))
        theta = graph.vector(f"{name}.theta_log", np.log(random.uniform(0, self.max_phase, size)))
        gamma = graph.vector(f"{name}.gamma_log", np.log(1 - squares) / 2).through(Function.EXP)
        b = graph.parameter(f"{name}.B", random.normal(0, (2 * size) ** -0.5, (2 * size, size)))
        # The second half of C's columns holds minus its imaginary part.
        c = graph.parameter(f"{name}.C", random.normal(0, size**-0.5, (size, 2 * size)))
        d = graph.vector(f"{name}.D", random.normal(size=size))

        radius, phase = (
            (-nu.through(Function.EXP)).through(Function.EXP),
            theta.through(Function.EXP),
        )
        cos, sin = radius * phase.through(Function.COS), radius * phase.through(Function.SIN)
        before = graph.state(2 * size)
        real, imaginary = before.split(2)
        turned = graph.concatenate([imaginary, real]) * graph.concatenate([-sin, sin])
        carried = before.times_plus(graph.concatenate([cos, cos]), turned)
        state = graph.linear(b, x).times_plus(graph.concatenate([gamma, gamma]), carried)
        return graph.linear(c, graph.update(before, state), d * x), state
