"""Models that run on the compiled scan, however they were trained. Running one needs no torch."""

from dataclasses import dataclass

import numpy as np

from tempo_models.base.abilities import Matrix, Tensors, channel_names, output_names
from tempo_models.base.network_model import NetworkModel
from tempo_models.base.scaling import Scaling
from tempo_models.engine.cell import TENSOR_NAMES, Cell, Weights
from tempo_models.engine.runs import Scan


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

    def _network(self) -> Scan:
        return self._scan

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
