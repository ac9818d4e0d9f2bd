"""A trained network as one step in plain torch, to run where Tempo is not installed."""

import copy
import io
import os
import types
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from tempo_env.util.checks import check_choice
from tempo_env.util.files import write_atomically
from tempo_models.base.network_model import NetworkModel
from tempo_models.base.scaling import LOGISTIC, LOGITS
from tempo_models.engine.runs import Scan
from tempo_models.graphs.in_torch import GraphModule
from tempo_models.graphs.network import GraphNetwork
from tempo_models.plugins.adapters import Carrying


class Step(nn.Module):
    """`action, state = step(readings, state)`, with the scaling built in. `export` makes it.

    `readings` is (batch, sensors), and `action` the predictions and then the scores. `state` is
    (batch, state_size), and zeros at the start of an episode.

    Attributes:
        n_inputs, state_size: The widths of `readings` and of `state`.
    """

    def __init__(self, model: NetworkModel) -> None:
        super().__init__()
        network, self._layout, self._kind = model._network(), model.layout, model.output_kind
        self.network: nn.Module
        if isinstance(network, Carrying):
            self.network, self.state_size = _ModuleStep(network), 1 + network.state_size
        elif isinstance(network, GraphNetwork):
            self.network, self.state_size = GraphModule(copy.deepcopy(network)), network.state_size
        else:
            assert isinstance(network, Scan)
            self.network, self.state_size = _CellStep(network), network.state_size
        self.n_inputs = model.layout.channels
        self.mean, self.spread, self.change = (
            nn.Buffer(torch.tensor(v).float()) for v in model.scaling
        )

    def forward(self, readings: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The action, and the next state."""
        outputs, state = self.network(((readings - self.mean) / self.spread)[:, None], state)
        if self._kind == LOGISTIC:
            return outputs[:, 0].sigmoid(), state
        changes, scores = (
            outputs[:, 0, self._layout.predictions],
            outputs[:, 0, self._layout.scores],
        )
        scores = scores.softmax(dim=1) if self._kind == LOGITS else scores
        return torch.cat([readings + self.change * changes, scores], dim=1), state


class _CellStep(nn.Module):
    """One step of a compiled cell. Its state is counted from rest."""

    def __init__(self, scan: Scan) -> None:
        super().__init__()
        self._cell, self._constant, self._rest = scan.cell, scan.constant, scan.rest
        self.gates, self.readout, self.unit_parameter = (
            nn.Buffer(torch.tensor(w)) for w in scan.weights
        )

    def forward(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        cell, ones = self._cell, torch.ones_like(inputs[:, 0, :1])
        carried = (state + self._rest).chunk(cell.carried, dim=1)
        sums = torch.cat([inputs[:, 0], ones, carried[0]], dim=1) @ self.gates.T
        # The cell's own equations, with torch's functions in place of those for lanes.
        names = cell.forward.__globals__ | {"logistic": torch.sigmoid, "tanh": torch.tanh}
        equations = types.FunctionType(cell.forward.__code__, names)
        values = equations(
            sums.chunk(len(cell.gates), 1), carried[-1], self.unit_parameter, self._constant
        )
        outputs = torch.cat([ones, values[cell.values.index("hidden")]], dim=1) @ self.readout.T
        return outputs[:, None], torch.cat(values[: cell.carried], dim=1) - self._rest


class _ModuleStep(nn.Module):
    """One step of a user's module. Its state begins with 1, or with 0 in place of None."""

    def __init__(self, adapter: Carrying) -> None:
        super().__init__()
        self._adapter = copy.deepcopy(adapter)
        self._adapter.device, self.module = "cpu", self._adapter.module.cpu()

    def forward(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        adapter, has_begun = self._adapter, state[:, :1] > 0
        first, started = adapter.call(inputs)
        later, continued = adapter.call(inputs, adapter.nested(state[:, 1:]))
        vectors = torch.where(has_begun, adapter.flat(continued), adapter.flat(started)).to(
            state.dtype
        )
        state = torch.cat([torch.ones_like(state[:, :1]), vectors], dim=1)
        return torch.where(has_begun[..., None], later, first), state


def export(model: Any, path: str | os.PathLike[str] | None = None) -> Step:
    """A trained network as one step in plain torch, and perhaps as a file.

    Args:
        model: A fitted recurrent network of the zoo, or a module whose state has a fixed size.
        path: A ".pt2" file for `torch.export.load`, or an ".onnx" file, which needs the extra
            `onnx`. Either takes any batch size.

    Returns:
        The step, with a copy of the weights.

    Raises:
        ValueError: If the model is not such a network, or the file's suffix is another.
    """
    if not (isinstance(model, NetworkModel) and model.is_one_network and model.state_size):
        raise ValueError(
            f"{getattr(model, 'name', type(model).__name__)} cannot be exported: that needs one "
            "network with a state of fixed size, as lstm is, or a module that returns such a state"
        )
    step = Step(model).eval().requires_grad_(False)
    if path is None:
        return step
    kind = check_choice("the file's suffix", Path(path).suffix.lower(), (".pt2", ".onnx"))
    examples, batch = (
        (torch.zeros(3, step.n_inputs), torch.zeros(3, step.state_size)),
        torch.export.Dim.AUTO,
    )
    program = torch.export.export(
        step, examples, dynamic_shapes=({0: batch}, {0: batch}), strict=False
    )
    file = io.BytesIO()
    if kind == ".pt2":
        torch.export.save(program, file)
    else:
        names: Any = {
            "input_names": ["readings", "state"],
            "output_names": ["action", "next_state"],
        }
        converted = torch.onnx.export(program, dynamo=True, verbose=False, **names)
        assert converted is not None
        file.write(converted.model_proto.SerializeToString())
    write_atomically(path, file.getvalue())
    return step
