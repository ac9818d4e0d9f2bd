"""A stock torch GRU, plugged in the way an outside model is."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from tempo_env.util.checks import check_int
from tempo_models.base.model import Model
from tempo_models.base.scaling import LOGITS
from tempo_models.plugins.outside import TorchModel


class GRUNet(nn.Module):
    def __init__(self, n_inputs: int, n_outputs: int, hidden_size: int = 32) -> None:
        super().__init__()
        self.gru = nn.GRU(n_inputs, hidden_size, batch_first=True)
        self.readout = nn.Linear(hidden_size, n_outputs)
        nn.init.normal_(self.gru.get_parameter("weight_ih_l0"))  # as in the zoo's own cells

    def forward(self, inputs: Tensor) -> Tensor:
        return self.readout(self.gru(inputs)[0])

    def states(self, inputs: Tensor) -> dict[str, Tensor]:
        """torch keeps its gates to itself, so they are worked out again from the hidden states."""
        hidden = self.gru(inputs)[0]
        before = nn.functional.pad(hidden, (0, 0, 1, -1))
        w_input, w_hidden, b_input, b_hidden = self.gru.parameters()
        driven = nn.functional.linear(inputs, w_input, b_input).chunk(3, dim=-1)
        fed = nn.functional.linear(before, w_hidden, b_hidden).chunk(3, dim=-1)
        reset, update = torch.sigmoid(driven[0] + fed[0]), torch.sigmoid(driven[1] + fed[1])
        candidate = torch.tanh(driven[2] + reset * fed[2])
        return {
            "hidden": hidden,
            "reset_gate": reset,
            "update_gate": update,
            "candidate": candidate,
        }


@dataclass(kw_only=True, eq=False)
class GRU(TorchModel):
    """One layer of `torch.nn.GRU`, with a linear readout."""

    name, from_hidden = "gru", ("gru.weight_hh_l0", "readout.weight")
    grid = [{}, {"hidden_size": 64}]
    carries_state = True

    hidden_size: int = 32

    def _check_settings(self) -> None:
        super()._check_settings()
        self.hidden_size = check_int("hidden_size", self.hidden_size, 1, 4096)

    def _new_module(self, n_outputs: int) -> nn.Module:
        return GRUNet(1, n_outputs, self.hidden_size)

    def _unroll(self, inputs: Tensor, state: Any, lengths: np.ndarray, labels: Any) -> Any:
        net = cast(GRUNet, self.module)
        hidden, state = net.gru(inputs.to(self.device), state)
        return net.readout(hidden), state

    def _is_own_state(self, state: np.ndarray, example: np.ndarray) -> bool:
        return Model._is_own_state(self, state, example)

    @property
    def state_size(self) -> int:
        return self.hidden_size

    def _advance(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Unlike an outside module it can carry its state, so a step need not replay the past."""
        net, rows = cast(GRUNet, self.module), np.arange(len(readings))
        state = np.zeros((len(readings), self.hidden_size)) if state is None else state
        inputs, before = (
            torch.tensor(values, dtype=torch.float32, device=self.device)
            for values in (self.scaling.inputs(readings), state[None])
        )
        with torch.no_grad():
            hidden = net.gru(inputs, before)[0]
            outputs = net.readout(hidden).numpy(force=True).copy()
        state = hidden.numpy(force=True)[rows, -1 if lengths is None else lengths - 1]
        return self.scaling.actions(readings, outputs, lengths, LOGITS), state

    def transition(self, states: np.ndarray, readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        actions, states = self._step(np.array(readings, np.float32).reshape(-1, 1), states)
        return states, actions[:, 0]
