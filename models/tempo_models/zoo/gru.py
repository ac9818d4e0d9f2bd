"""A stock torch GRU, plugged in the way an outside model is."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from tempo_env.util.checks import check_int
from tempo_models.plugins.torch_model import TorchModel


class GRUNet(nn.Module):
    """`torch.nn.GRU` and a linear readout, as a module with state."""

    def __init__(self, n_inputs: int, n_outputs: int, hidden_size: int = 32) -> None:
        super().__init__()
        self.gru = nn.GRU(n_inputs, hidden_size, batch_first=True)
        self.readout = nn.Linear(hidden_size, n_outputs)
        nn.init.normal_(
            self.gru.get_parameter("weight_ih_l0"), std=n_inputs**-0.5
        )  # as in the zoo's own cells

    def forward(self, inputs: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The outputs, and the (batch, hidden_size) state."""
        hidden, last = self.gru(inputs, None if state is None else state[None])
        return self.readout(hidden), last[0]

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

    hidden_size: int = 32

    def _check_settings(self) -> None:
        super()._check_settings()
        self.hidden_size = check_int("hidden_size", self.hidden_size, 1, 4096)

    def _new_module(self, n_inputs: int, n_outputs: int) -> nn.Module:
        return GRUNet(n_inputs, n_outputs, self.hidden_size)
