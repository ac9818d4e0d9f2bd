"""A graph in plain torch operations, for export and for any device."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from tempo_models.graphs.graph import BEFORE, CONSTANT, NOW, Instruction, Signal
from tempo_models.graphs.network import GraphNetwork
from tempo_models.graphs.program import Code, Function

_FUNCTIONS: dict[int, Any] = {
    Function.COPY: lambda x: x,
    Function.NEGATE: torch.neg,
    Function.LOGISTIC: torch.sigmoid,
    Function.TANH: torch.tanh,
    Function.EXP: torch.exp,
    Function.SILU: functional.silu,
    Function.GELU: lambda x: functional.gelu(x, approximate="tanh"),
    Function.SOFTPLUS: functional.softplus,
    Function.POSITIVE: lambda x: torch.where(x >= 0, x + 0.5, x.sigmoid()),
    Function.COS: torch.cos,
    Function.SIN: torch.sin,
}


def _selective_step(
    op: Instruction, before: Tensor, x: Tensor, step: Tensor, rates: Tensor, bc: Tensor
) -> Tensor:
    b, c = bc[:, None, : op.count], bc[:, None, op.count :]
    decay = torch.exp(-step[..., None] * _matrix(op, rates))
    state = decay * _matrix(op, before) + (step * x)[..., None] * b
    return torch.cat([state.flatten(1), (state * c).sum(2)], dim=1)


def _delta_rule(
    op: Instruction, before: Tensor, key: Tensor, value: Tensor, beta: Tensor, alpha: Tensor
) -> Tensor:
    state = alpha[..., None] * _matrix(op, before)
    change = beta * (value - (state * key[:, None]).sum(2))
    return (state + change[..., None] * key[:, None]).flatten(1)


def _normalise(op: Instruction, x: Tensor) -> Tensor:
    gain = torch.rsqrt(op.factor * x.square().sum(1, keepdim=True) + op.shift)
    return torch.cat([x * gain, gain], dim=1)


def _matrix(op: Instruction, flat: Tensor) -> Tensor:
    return flat.unflatten(1, (op.size, op.count))


# Each takes the instruction and its arguments, which are (batch, size) or, if constant, (1, size).
_OPERATIONS: dict[int, Any] = {
    Code.FUNCTION: lambda op, x: _FUNCTIONS[op.count](x),
    Code.ADD: lambda op, a, b: a + b,
    Code.MULTIPLY: lambda op, a, b: a * b,
    Code.MULTIPLY_ADD: lambda op, a, b, c: a * b + c,
    Code.MIX: lambda op, a, b, share: a + share * (b - a),
    Code.CENTRE: lambda op, x: x - x.mean(1, keepdim=True),
    Code.NORMALISE: _normalise,
    Code.SELECTIVE_STEP: _selective_step,
    Code.DELTA_RULE: _delta_rule,
    Code.RECALL: lambda op, state, query: (_matrix(op, state) * query[:, None]).sum(2),
}


class GraphModule(nn.Module):
    """A graph network as a torch module with state. It shares the network's weights.

    Attributes:
        weights: All parameters, as one vector.
    """

    def __init__(self, network: GraphNetwork) -> None:
        super().__init__()
        self._graph, self._outputs, self._state_size = (
            network.graph,
            network.outputs,
            network.state_size,
        )
        self.weights = nn.Parameter(torch.from_numpy(network.weights))

    def forward(self, inputs: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """(batch, time, n_outputs) for (batch, time, n_inputs), and the (batch, size) state."""
        state = inputs.new_zeros(inputs.shape[0], self._state_size) if state is None else state
        outputs = []
        for step_inputs in inputs.unbind(1):
            step_outputs, state = self._step(step_inputs, state)
            outputs.append(step_outputs)
        return torch.stack(outputs, dim=1), state

    def _step(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        # For each frame, the results so far with their first rows.
        results: dict[int, list[Any]] = {CONSTANT: [], NOW: [(0, inputs)], BEFORE: [(0, state)]}

        def read(signal: Signal) -> Tensor:
            first, end = signal.row, signal.row + signal.size
            parts = [
                values[:, max(first - row, 0) : end - row]
                for row, values in results[signal.frame]
                if row < end and first < row + values.shape[1]
            ]
            return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)

        for op in self._graph.instructions:
            result, *arguments = op.operands
            results[result.frame].append((result.row, self._apply_to(op, *map(read, arguments))))
        return read(self._outputs), torch.cat([read(part) for part in self._graph.next_state], 1)

    def _apply_to(self, op: Instruction, *arguments: Tensor) -> Tensor:
        if op.code == Code.FILL:
            return self.weights.new_full((1, op.size), op.shift)
        if op.code == Code.PARAMETER:
            return self.weights[None, op.offset : op.offset + op.size]
        if op.code == Code.LINEAR:
            matrix = self.weights[op.offset : op.offset + op.size * op.count].reshape(op.size, -1)
            return sum(arguments[1:], arguments[0] @ matrix.T)
        return _OPERATIONS[op.code](op, *arguments)
