"""A torch module for Tempo: tempo bench --model examples/convolution.py:CausalConvolution"""

from torch import Tensor, nn


class CausalConvolution(nn.Module):
    """Dilated convolutions that see the last 64 readings. Padding on the left keeps them causal."""

    def __init__(self, n_inputs: int, n_outputs: int, width: int = 16) -> None:
        super().__init__()
        self.embedding = nn.Linear(n_inputs, width)
        self.layers = nn.ModuleList(nn.Conv1d(width, width, 2, dilation=2**i) for i in range(6))
        self.readout = nn.Linear(width, n_outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = self.embedding(inputs).transpose(1, 2)
        for i, layer in enumerate(self.layers):
            hidden = hidden + layer(nn.functional.pad(hidden, (2**i, 0))).relu()
        return self.readout(hidden.transpose(1, 2))
