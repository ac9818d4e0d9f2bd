"""Models of one or more layers whose equations are a graph. Running one needs no torch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tempo_env.util.checks import check_int
from tempo_models.base.abilities import Matrix, Tensors, channel_names, output_names
from tempo_models.base.scaling import Scaling
from tempo_models.base.training_run import TrainingRun
from tempo_models.graphs.graph import BEFORE, Graph, Signal
from tempo_models.graphs.network import GraphNetwork
from tempo_models.graphs.parts import dense
from tempo_models.graphs.program import Code
from tempo_models.training.settings import TrainedThroughTime

if TYPE_CHECKING:
    from tempo_models.graphs.in_torch import GraphModule

MAX_UNITS, MAX_LAYERS = 4096, 64


@dataclass(kw_only=True, eq=False)
class GraphModel(TrainedThroughTime):
    """`layers` layers of width `hidden_size`, with a linear readout.

    A subclass writes its equations in `_hidden`.
    """

    hidden_size: int = 32
    layers: int = 1

    def _check_settings(self) -> None:
        super()._check_settings()
        self.hidden_size = check_int("hidden_size", self.hidden_size, 1, MAX_UNITS)
        self.layers = check_int("layers", self.layers, 1, MAX_LAYERS)

    def _hidden(self, graph: Graph) -> Signal:
        """Write the equations from `graph.inputs` to what the readout sees."""
        raise NotImplementedError

    def _build(self) -> None:
        graph = Graph(self.layout.channels, np.random.default_rng(self.record.seed))
        graph.activity["hidden"] = hidden = self._hidden(graph)
        outputs = dense(graph, "readout", hidden, self.layout.output_size)
        self._graph_network = GraphNetwork(graph, outputs)

    def _network(self) -> GraphNetwork:
        return self._graph_network

    def _count_parameters(self) -> int:
        self._build()
        return self.n_parameters

    def _fit(self, training: TrainingRun) -> None:
        import torch

        from tempo_models.training.through_time import train

        self._build()
        self.record.scaling, network = Scaling.of(training.preview()), self._graph_network

        def tensors(flat: np.ndarray) -> list[torch.Tensor]:
            """Adam is quicker on one vector. Other optimisers may go by the parameters' shapes."""
            parts = [flat] if self.optimizer in ("Adam", "AdamW") else network.named(flat).values()
            return [torch.from_numpy(part) for part in parts]

        def unroll(inputs: np.ndarray, state: Any, lengths: np.ndarray, labels: Any) -> Any:
            run = network.forward(inputs, state, lengths, keep=True)
            return (
                run.outputs,
                run.state,
                lambda d_outputs: tensors(network.backward(run, d_outputs)),
            )

        train(self, torch.nn.ParameterList(tensors(network.weights)), unroll, training)

    @property
    def module(self) -> "GraphModule":
        """The network in plain torch, over scaled inputs. It shares this model's weights."""
        from tempo_models.graphs.in_torch import GraphModule

        self.record  # noqa: B018  (raises if not fitted)
        return GraphModule(self._graph_network)

    def weights(self) -> dict[str, Matrix]:
        """Each parameter by name, as a matrix. Columns that take the hidden units are h1, h2, …"""
        network, matrices = self._graph_network, {}
        for name, values in network.named(network.weights).items():
            values = values.reshape(len(values), -1)
            rows, columns = ([str(i + 1) for i in range(count)] for count in values.shape)
            if name.startswith("readout."):
                rows = output_names(self.layout.channels, self.label_names)
            matrices[name] = Matrix(values, rows, self._column_names(name) or columns)
        return matrices

    def _column_names(self, name: str) -> list[str] | None:
        graph = self._graph_network.graph
        hidden, offset = graph.activity["hidden"], graph.parameters[name].offset
        for op in graph.instructions:
            if op.code == Code.LINEAR and op.offset == offset:
                x = op.operands[1]
                row = graph.state_rows[x.row] if x.frame == BEFORE else x.row
                if row == hidden.row:
                    return [f"h{unit + 1}" for unit in range(hidden.size)]
                if x == graph.inputs:
                    return channel_names("reading", x.size)
        return None

    @property
    def n_parameters(self) -> int:
        """How many numbers training sets."""
        return len(self._graph_network.weights)

    def _tensors(self) -> Tensors:
        return self._graph_network.named(self._graph_network.weights)

    def _restore(self, tensors: Tensors) -> None:
        self._build()
        for name, values in self._tensors().items():
            if tensors[name].shape != values.shape:
                raise RuntimeError(f"{name} must have shape {values.shape}")
            values[...] = tensors[name]
