"""Models that run on the compiled scan, however they were trained. Running one needs no torch."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tempo_env.compiled import specialise
from tempo_env.compiled.simd.registers import scratch
from tempo_models.base.abilities import Matrix, Tensors, channel_names, output_names
from tempo_models.base.network_model import NetworkModel
from tempo_models.base.scaling import Scaling, decode, encode
from tempo_models.engine.cell import TENSOR_NAMES, Cell, Weights
from tempo_models.engine.runs import NO_TRACE, Scan
from tempo_models.engine.scan import forward_kernel


class _Stepper:
    """One step for a fixed number of episodes, with all set-up done beforehand."""

    def __init__(self, network: Scan, scaling: Scaling, kind: int, count: int) -> None:
        self.count, self._state_shape = count, (count, network.cell.carried, network.units)
        self._rest = network.rest
        self._output_shape = (count, 1, len(network.weights.readout))
        self._scratch = len(scratch(network.tape_layout.rows(2)))
        self._lengths, self._order = np.ones(count, np.int64), np.arange(count, dtype=np.uint64)

        flat, cube = np.empty(1, np.float32), np.empty((1, 1, 1), np.float32)  # examples of types
        fixed = network.weights, network.constant
        varying = cube, self._lengths, self._order, cube, cube, NO_TRACE, flat, False
        self._forward = partial(specialise(forward_kernel(network.cell), *fixed, *varying), *fixed)
        encoding, decoding = (scaling.mean, scaling.spread), (scaling.change, kind)
        self._encode = partial(specialise(encode, *encoding, cube, cube), *encoding)
        self._decode = partial(specialise(decode, *decoding, cube, self._lengths, cube), *decoding)

    def __call__(self, readings: np.ndarray, state: Any) -> tuple[np.ndarray, np.ndarray]:
        if state is None:
            state = np.full(self._state_shape, self._rest, np.float32)
        elif state.shape == self._state_shape:
            state = state.astype(np.float32, order="C")
        else:
            raise ValueError(f"state must have shape {self._state_shape}, got {state.shape}")
        readings = readings.copy()
        inputs = np.empty(readings.shape, np.float32)
        outputs = np.empty(self._output_shape, np.float32)
        tape = np.empty(self._scratch, np.float32)
        self._encode(readings, inputs)
        self._forward(inputs, self._lengths, self._order, state, outputs, NO_TRACE, tape, False)
        self._decode(readings, self._lengths, outputs)
        return outputs, state


@dataclass(kw_only=True, eq=False)
class CompiledModel(NetworkModel):
    """A cell, its weights and a scaling. Its state is (n, carried values, units)."""

    def _cell(self) -> tuple[Cell, float]:
        """The cell and its constant."""
        raise NotImplementedError

    def _input_names(self) -> list[str]:
        return channel_names("reading", self.layout.channels)

    def _output_names(self) -> list[str]:
        return output_names(self.layout.channels, self.label_names)

    def _install(self, weights: Weights, scaling: Scaling) -> None:
        cell, constant = self._cell()
        weights = Weights(*(np.ascontiguousarray(part, np.float32) for part in weights))
        units = len(weights.unit_parameter)
        expected = (
            (len(cell.gates) * units, len(self._input_names()) + 1 + units),
            (len(self._output_names()), 1 + units),
        )
        if (weights.gates.shape, weights.readout.shape) != expected:
            raise ValueError(f"the weights of this {self.name} model must have shapes {expected}")
        self._scan, self.record.scaling = Scan(cell, weights, float(constant), self.rest), scaling
        self._stepper: _Stepper | None = None

    def _network(self) -> Scan:
        return self._scan

    def _advance(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        # The stepper shares the stored weights, so it cannot run a network derived from them.
        if readings.shape[1] > 1 or self._network() is not self._scan:
            return super()._advance(readings, state, lengths)
        stepper = self._stepper
        if stepper is None or stepper.count != len(readings):
            stepper = _Stepper(self._scan, self.scaling, self.output_kind, len(readings))
            self._stepper = stepper
        return stepper(readings, state)

    def weights(self) -> dict[str, Matrix]:
        """By name: input, bias, recurrent, readout, readout_bias, and any per-unit parameter."""
        inputs, outputs = self._input_names(), self._output_names()
        cell, (gates, readout, unit_parameter) = self._scan.cell, self._scan.weights
        rows = units = [f"h{unit + 1}" for unit in range(len(unit_parameter))]
        if len(cell.gates) > 1:
            rows = [f"{gate} {unit}" for gate in cell.gates for unit in units]
        matrices = {
            "input": Matrix(gates[:, : len(inputs)], rows, inputs),
            "bias": Matrix(gates[:, len(inputs), None], rows, ["bias"]),
            "recurrent": Matrix(gates[:, len(inputs) + 1 :], rows, units),
            "readout": Matrix(readout[:, 1:], outputs, units),
            "readout_bias": Matrix(readout[:, :1], outputs, ["bias"]),
        }
        if name := cell.unit_parameter:
            matrices[name] = Matrix(unit_parameter[:, None], units, [name])
        return matrices

    def _tensors(self) -> Tensors:
        return dict(zip(TENSOR_NAMES, self._scan.weights, strict=True))

    def _restore(self, tensors: Tensors) -> None:
        self._install(Weights(*(tensors[name] for name in TENSOR_NAMES)), self.scaling)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_stepper": None}
