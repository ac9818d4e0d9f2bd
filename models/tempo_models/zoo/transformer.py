"""A small causal transformer of stock torch layers, plugged in the way an outside model is."""

from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from tempo_env.util.checks import check_int
from tempo_models.plugins.adapters import Replaying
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

    def forward(self, inputs: Tensor) -> Tensor:
        """The outputs for whole sequences."""
        return self.readout(self.states(inputs)["hidden"])

    def _embedded(self, inputs: Tensor, places: Tensor) -> Tensor:
        rates = 100 ** -torch.linspace(0, 1, self.embedding.out_features // 2, device=inputs.device)
        angles = places[..., None] * rates
        return self.embedding(inputs) + torch.cat([angles.sin(), angles.cos()], dim=-1)

    def states(self, inputs: Tensor) -> dict[str, Tensor]:
        """Each layer's input, and the last layer's output as "hidden"."""
        steps, device = inputs.shape[1], inputs.device
        hidden = self._embedded(inputs, torch.arange(steps, device=device))
        # With `is_causal` torch wants a mask but never reads it. A whole one has steps² entries.
        mask, states = nn.Transformer.generate_square_subsequent_mask(1, device), {}
        for depth, layer in enumerate(self.layers):
            states[f"layer {depth + 1} input"] = hidden
            hidden = layer(hidden, mask, is_causal=True)
        return {"hidden": hidden, **states}

    def extend(self, inputs: Tensor, past: Tensor, seen: Tensor) -> Tensor:
        """The outputs for one more step, (n, 1, ·), after `seen` steps of each episode.

        `past` is each layer's inputs, (n, time, layers, size). It has room for the new ones.
        """
        hidden, rows = self._embedded(inputs, seen[:, None]), torch.arange(len(seen))
        ahead = torch.arange(past.shape[1], device=seen.device) > seen[:, None]
        for depth, layer in enumerate(cast(Any, self.layers)):
            past[rows, seen, depth] = hidden[:, 0]
            query, keys = layer.norm1(hidden), layer.norm1(past[:, :, depth])
            hidden = hidden + layer.self_attn(query, keys, keys, ahead, need_weights=False)[0]
            hidden = hidden + layer.linear2(layer.activation(layer.linear1(layer.norm2(hidden))))
        return self.readout(hidden)


class _Caching(Replaying):
    """Keeps each layer's inputs, so that a step need not replay the past.

    A row of the state is (1 + time, layers, size): the number of steps seen, then their inputs.
    """

    @torch.no_grad()
    def advance(self, inputs: np.ndarray, state: Any, lengths: Any) -> tuple[np.ndarray, Any]:
        net = cast(TransformerNet, self.module)
        given = torch.from_numpy(inputs).to(self._device)
        if state is None:
            found = net.states(given)
            past = torch.stack([found[f"layer {i + 1} input"] for i in range(len(net.layers))], 2)
            state = np.pad(past.numpy(force=True), ((0, 0), (1, 0), (0, 0), (0, 0)))
            state[:, 0, 0, 0] = inputs.shape[1] if lengths is None else lengths
            return net.readout(found["hidden"]).numpy(force=True), state
        assert inputs.shape[1] == 1, "after the start, it goes a step at a time"
        seen = state[:, 0, 0, 0].astype(np.int64)
        state = np.concatenate([state[:, : 1 + seen.max()], np.zeros_like(state[:, :1])], axis=1)
        state[:, 0, 0, 0] += 1
        past, counts = (torch.from_numpy(x).to(self._device) for x in (state[:, 1:], seen))
        outputs = net.extend(given, past, counts)
        state[:, 1:] = past.numpy(force=True)
        return outputs.numpy(force=True), state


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

    def _new_adapter(self) -> Replaying:
        return _Caching(super()._new_adapter().module, self.layout.output_size, self.device)
