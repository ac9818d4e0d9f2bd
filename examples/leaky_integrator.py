"""A module with state: tempo bench --model examples/leaky_integrator.py:LeakyIntegrator"""

import torch
from torch import Tensor, nn


class LeakyIntegrator(nn.Module):
    """Running means of some features of the reading, each with a learnt time constant."""

    def __init__(self, n_inputs: int, n_outputs: int, hidden_size: int = 32) -> None:
        super().__init__()
        self.features = nn.Linear(n_inputs, hidden_size)
        self.rate = nn.Parameter(torch.linspace(-4, 2, hidden_size))
        self.readout = nn.Sequential(
            nn.Linear(hidden_size, hidden_size), nn.Tanh(), nn.Linear(hidden_size, n_outputs)
        )

    def forward(self, inputs: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The outputs, and the (batch, hidden_size) means that the next call goes on from."""
        features, rate, means = self.features(inputs).tanh(), self.rate.sigmoid(), []
        state = torch.zeros_like(features[:, 0]) if state is None else state
        for feature in features.unbind(1):
            state = state + rate * (feature - state)
            means.append(state)
        return self.readout(torch.stack(means, dim=1)), state
