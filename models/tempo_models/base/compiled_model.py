"""Models that run on the compiled scan, however they were trained. Running one needs no torch."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from tempo_env.compiled import specialise
from tempo_models.base.model import Matrix, Model, Tensors
from tempo_models.base.scaling import LOGITS, Scaling, decode, encode
from tempo_models.engine import scan
from tempo_models.engine.cell import Cell
from tempo_models.engine.lanes import LANES
from tempo_models.engine.runs import NO_TRACE, Scan
from tempo_models.engine.scan import Weights


class _Stepper:
    """One step for a fixed number of episodes, with all set-up done beforehand."""

    def __init__(self, network: Scan, scaling: Scaling, kind: int, count: int) -> None:
        self.count, self.state_shape = count, (count, network.cell.carried, network.units)
        self._rest = network.rest
        self._output_shape = (count, 1, len(network.weights.readout))
        self._scratch = (network.tape_rows(2) + 1) * LANES
        self._schedule = np.ones(count, np.int64), np.arange(count, dtype=np.uint64)
        flat, table, cube = (np.empty((1,) * ndim, np.float32) for ndim in (1, 2, 3))
        fixed = network.weights, network.constant
        forward = scan.kernels(network.cell).forward
        forward = specialise(
            forward, *fixed, cube, *self._schedule, cube, cube, NO_TRACE, flat, False
        )
        self._forward = partial(forward, *fixed)
        self._encode = partial(specialise(encode, *scaling[:2], table, cube), *scaling[:2])
        reverse = specialise(decode, scaling.change, kind, table, self._schedule[0], cube)
        self._decode = partial(reverse, scaling.change, kind)

    def __call__(self, readings: np.ndarray, state: Any) -> tuple[np.ndarray, np.ndarray]:
        if state is None:
            state = np.full(self.state_shape, self._rest, np.float32)
        elif state.shape == self.state_shape:
            state = state.astype(np.float32, order="C")
        else:
            raise ValueError(f"state must have shape {self.state_shape}, got {state.shape}")
        readings, (lengths, order) = readings.copy(), self._schedule
        inputs = np.empty((self.count, 1, 1), np.float32)
        outputs, tape = (
            np.empty(self._output_shape, np.float32),
            np.empty(self._scratch, np.float32),
        )
        self._encode(readings, inputs)
        self._forward(inputs, lengths, order, state, outputs, NO_TRACE, tape, False)
        self._decode(readings, lengths, outputs)
        return outputs[:, 0], state


@dataclass(kw_only=True, eq=False)
class CompiledModel(Model):
    """A cell, its weights and a scaling. Its state is (n, carried values, units)."""

    output_kind: ClassVar[int] = LOGITS

    def _cell(self) -> tuple[Cell, float]:
        """The cell and its constant."""
        raise NotImplementedError

    def _install(self, weights: Weights, scaling: Scaling) -> None:
        cell, constant = self._cell()
        weights = Weights(*(np.ascontiguousarray(part, np.float32) for part in weights))
        units, rows = len(weights.own), len(cell.gates) * len(weights.own)
        expected = (
            (rows, len(self._input_names()) + 1 + units),
            (len(self._output_names()), 1 + units),
        )
        if (weights.sums.shape, weights.readout.shape) != expected:
            raise ValueError(f"the weights of this {self.name} model must have shapes {expected}")
        self._network, self.scaling = Scan(cell, weights, float(constant), self.rest), scaling
        self._stepper: _Stepper | None = None
        self.record["scaling"] = scaling._asdict()

    def _running(self) -> Scan:
        """The network as it runs."""
        return self._network

    def _input_names(self) -> list[str]:
        return ["reading"]

    def _output_names(self) -> list[str]:
        return ["prediction", *(f"score {name}" for name in self.label_names)]

    def _advance(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        run = self._running().forward(self.scaling.inputs(readings), state, lengths)
        return self.scaling.actions(readings, run.outputs, lengths, self.output_kind), run.state

    def _step(
        self, readings: np.ndarray, state: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        stepper = self._stepper
        if stepper is None or stepper.count != len(readings):
            stepper = _Stepper(self._network, self.scaling, self.output_kind, len(readings))
            self._stepper = stepper
        return stepper(readings, state)

    def _states(self, readings: np.ndarray, lengths: np.ndarray | None) -> Tensors:
        trace = (
            self._running().forward(self.scaling.inputs(readings), None, lengths, trace=True).trace
        )
        return {name: trace[:, :, i] for i, name in enumerate(self._network.cell.values)}

    @property
    def state_size(self) -> int:
        return self._network.cell.carried * self._network.units

    def transition(self, states: np.ndarray, readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        seen = np.array(readings, np.float32).reshape(-1, 1)
        before = states.reshape(len(seen), -1, self._network.units)
        run = self._running().forward(self._inputs(seen), before)
        actions = self.scaling.actions(seen, run.outputs, None, self.output_kind)
        return run.state.reshape(states.shape), actions[:, 0, 0]

    def _inputs(self, readings: np.ndarray) -> np.ndarray:
        return self.scaling.inputs(readings)

    def weights(self) -> dict[str, Matrix]:
        """By name: input, bias, recurrent, readout, readout_bias, and any per-unit parameter."""
        inputs, outputs = self._input_names(), self._output_names()
        cell, (sums, readout, own) = self._network.cell, self._network.weights
        units = [f"h{unit + 1}" for unit in range(len(own))]
        rows = (
            [f"{gate} {unit}" for gate in cell.gates for unit in units] if cell.gates[1:] else units
        )
        matrices = {
            "input": Matrix(sums[:, : len(inputs)], rows, inputs),
            "bias": Matrix(sums[:, len(inputs), None], rows, ["bias"]),
            "recurrent": Matrix(sums[:, len(inputs) + 1 :], rows, units),
            "readout": Matrix(readout[:, 1:], outputs, units),
            "readout_bias": Matrix(readout[:, :1], outputs, ["bias"]),
        }
        return matrices | ({cell.own: Matrix(own[:, None], units, [cell.own])} if cell.own else {})

    def _tensors(self) -> Tensors:
        return dict(self._network.weights._asdict())

    def _restore(self, tensors: Tensors) -> None:
        weights = Weights(*(tensors[name] for name in Weights._fields))
        self._install(weights, Scaling(**self.record["scaling"]))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_stepper": None}
