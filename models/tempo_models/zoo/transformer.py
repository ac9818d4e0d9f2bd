"""A small causal transformer of stock torch layers, plugged in the way an outside model is."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from tempo_env.util.checks import check_int
from tempo_models.plugins.torch_model import TorchModel

HEADS = 2


class TransformerNet(nn.Module):
    """Pre-norm encoder layers under a causal mask, with sinusoidal positions."""

    def __init__(
        self, n_inputs: int, n_outputs: int, hidden_size: int = 32, layers: int = 2
    ) -> None:
        super().__init__()
        self.embedding = nn.Linear(n_inputs, hidden_size)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                hidden_size, HEADS, 2 * hidden_size, dropout=0.0, batch_first=True, norm_first=True
            )
            for _ in range(layers)
        )
        self.readout = nn.Linear(hidden_size, n_outputs)

    def train(self, mode: bool = True) -> Self:
        """It has no dropout, and torch's path for inference is the slower one under a mask."""
        return super().train(True)

    def forward(self, inputs: Tensor, state: Any = None) -> tuple[Tensor, tuple[Tensor, ...]]:
        """The outputs, and as the state each layer's inputs so far: (batch, time, size) each."""
        hidden, seen = self._layers(inputs, state)
        return self.readout(hidden), seen

    def states(self, inputs: Tensor) -> dict[str, Tensor]:
        """Each layer's input, and the last layer's output as "hidden"."""
        hidden, seen = self._layers(inputs, None)
        return {"hidden": hidden} | {f"layer {i + 1} input": part for i, part in enumerate(seen)}

    def _layers(self, inputs: Tensor, state: Any) -> tuple[Tensor, tuple[Tensor, ...]]:
        before, steps, device = state[0].shape[1] if state else 0, inputs.shape[1], inputs.device
        rates = 100 ** -torch.linspace(0, 1, self.embedding.out_features // 2, device=device)
        angles = torch.arange(before, before + steps, device=device)[:, None] * rates
        hidden, seen = self.embedding(inputs) + torch.cat([angles.sin(), angles.cos()], dim=-1), []
        for depth, layer in enumerate(self.layers):
            seen.append(torch.cat([state[depth], hidden], dim=1) if state else hidden)
            hidden = _continued(layer, hidden, seen[-1]) if state else _whole(layer, hidden)
        return hidden, tuple(seen)


def _whole(layer: Any, hidden: Tensor) -> Tensor:
    # With `is_causal` torch wants a mask but never reads it. A whole one has steps² entries.
    return layer(hidden, hidden.new_zeros(1, 1), is_causal=True)


def _continued(layer: Any, hidden: Tensor, seen: Tensor) -> Tensor:
    """The same layer on the last steps only, which torch's own `forward` cannot do."""
    steps, total = hidden.shape[1], seen.shape[1]
    ahead = None
    if steps > 1:
        ahead = hidden.new_ones(steps, total, dtype=torch.bool).triu(total - steps + 1)
    query, keys = layer.norm1(hidden), layer.norm1(seen)
    hidden = hidden + layer.self_attn(query, keys, keys, attn_mask=ahead, need_weights=False)[0]
    return hidden + layer.linear2(layer.activation(layer.linear1(layer.norm2(hidden))))


@dataclass(kw_only=True, eq=False)
class Transformer(TorchModel):
    """A small causal transformer with two heads. `hidden_size` must be even."""

    name, length_groups, from_hidden = "transformer", 4, ("readout.weight",)

    hidden_size: int = 16
    layers: int = 2

    def _check_settings(self) -> None:
        super()._check_settings()
        self.layers = check_int("layers", self.layers, 1, 64)
        self.hidden_size = check_int("hidden_size", self.hidden_size, 2, 4096)
        if self.hidden_size % HEADS:
            raise ValueError(f"hidden_size must be even, got {self.hidden_size}")

    def _new_module(self, n_inputs: int, n_outputs: int) -> nn.Module:
        return TransformerNet(n_inputs, n_outputs, self.hidden_size, self.layers)
