"""The scan as a torch module."""

from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from tempo_models.engine.cell import TENSOR_NAMES, Cell, Weights
from tempo_models.engine.runs import Scan


class _ScanFunction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, scan: Scan, lengths: Any, inputs: Tensor, state: Tensor | None, *weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        first = None if state is None else state.numpy()
        run = scan.forward(inputs.numpy(), first, lengths, keep=True)
        ctx.scan, ctx.run = scan, run
        ctx.save_for_backward(*weights)
        ctx.set_materialize_grads(False)
        return torch.from_numpy(run.outputs), torch.from_numpy(run.state)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_outputs: Tensor | None, d_last: Tensor | None) -> Any:
        _ = ctx.saved_tensors  # raises if the weights were changed since the forward pass
        by_inputs, by_state = ctx.needs_input_grad[2:4]
        d_unused_state = np.zeros_like(ctx.run.state) if by_state else None
        d_weights, d_inputs, d_first = ctx.scan.backward(
            ctx.run,
            np.zeros_like(ctx.run.outputs) if d_outputs is None else d_outputs.numpy(),
            d_unused_state if d_last is None else d_last.numpy(),
            by_inputs=by_inputs,
        )
        pairs = zip((d_inputs, d_first, *d_weights), ctx.needs_input_grad[2:], strict=True)
        return None, None, *(torch.from_numpy(d) if needed else None for d, needed in pairs)


class ScanModule(nn.Module):
    """A recurrent layer with a linear readout, for float32 on the CPU.

    `forward` maps (batch, time, n_inputs) to (batch, time, n_outputs). `unroll` also takes and
    returns the state, and skips the steps past each episode's length. The first weights are drawn
    from `source`, or else from torch's global generator.
    """

    def __init__(
        self,
        cell: Cell,
        n_inputs: int,
        n_outputs: int,
        hidden_size: int,
        constant: float = 1.0,
        source: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        assert cell.initial_weights is not None, "this cell cannot be trained through time"
        self.cell, self.constant = cell, float(constant)
        generator = np.random.default_rng(int(torch.randint(2**62, (), generator=source)))
        initial = cell.initial_weights(generator, n_inputs, hidden_size)
        readout = generator.uniform(-1, 1, (n_outputs, 1 + hidden_size)) / hidden_size**0.5
        unit_parameter = (
            np.zeros(hidden_size) if initial.unit_parameter is None else initial.unit_parameter
        )
        # The attributes have the names in TENSOR_NAMES, so that a state_dict matches a model file.
        self.sums = _parameter(np.column_stack([initial.input, initial.bias, initial.recurrent]))
        self.readout = _parameter(readout * 0.1)
        self.own = _parameter(unit_parameter).requires_grad_(cell.unit_parameter is not None)
        self._shapes = Weights(self.sums.shape, self.readout.shape, self.own.shape)

    def scan(self) -> Scan:
        """The same network for NumPy arrays. It shares the weights' memory."""
        parts = (self.sums, self.readout, self.own)
        if any(p.dtype != torch.float32 or not p.is_cpu or not p.is_contiguous() for p in parts):
            raise ValueError("a compiled cell needs contiguous float32 weights on the CPU")
        for name, part, shape in zip(TENSOR_NAMES, parts, self._shapes, strict=True):
            if part.shape != shape:  # the kernels do not check bounds
                raise ValueError(f"{name} must have shape {tuple(shape)}, got {tuple(part.shape)}")
        return Scan(self.cell, Weights(*(part.detach().numpy() for part in parts)), self.constant)

    def share(self, weights: Weights) -> "ScanModule":
        """Use these arrays as the parameters, without copying them."""
        for name, values in zip(TENSOR_NAMES, weights, strict=True):
            getattr(self, name).data = torch.from_numpy(values)
        return self

    def unroll(
        self, inputs: Tensor, state: Tensor | None = None, lengths: Any = None
    ) -> tuple[Tensor, Tensor]:
        """Outputs, and the (batch, carried, units) state at each episode's end."""
        outputs, state = _ScanFunction.apply(
            self.scan(), lengths, inputs, state, self.sums, self.readout, self.own
        )
        return outputs, state

    def unroller(self) -> Callable[..., Any]:
        """The trainer's `Unroll`, straight on the scan: autograd costs a small network a fifth."""
        scan, is_learnt = self.scan(), [p.requires_grad for p in self.parameters()]

        def unroll(inputs: np.ndarray, state: Any, lengths: np.ndarray, labels: Any) -> Any:
            run = scan.forward(inputs, state, lengths, keep=True)

            def backward(d_outputs: np.ndarray) -> list[Tensor]:
                d_weights, _, _ = scan.backward(run, d_outputs)
                return [torch.from_numpy(part) for part in compress(d_weights, is_learnt)]

            return run.outputs, run.state, backward

        return unroll

    def forward(self, inputs: Tensor) -> Tensor:
        """The outputs for whole episodes, from a state of zeros."""
        return self.unroll(inputs)[0]


def _parameter(values: np.ndarray) -> nn.Parameter:
    return nn.Parameter(torch.from_numpy(np.ascontiguousarray(values, np.float32)))
