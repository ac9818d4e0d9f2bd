"""The echo state network of the paper's section 3.2."""

import math
from dataclasses import dataclass

import numpy as np

from tempo_env.scoring.metrics import NotFiniteError
from tempo_env.util.checks import check_choice, check_float, check_int
from tempo_models.base.abilities import Matrix, Tensors
from tempo_models.base.compiled_model import CompiledModel
from tempo_models.base.scaling import SCORES, Scaling
from tempo_models.base.sizing import Sized
from tempo_models.base.training_run import TrainingRun, validation_loss
from tempo_models.cells.reservoir import CELLS
from tempo_models.engine.cell import Cell, Weights
from tempo_models.engine.runs import Scan
from tempo_models.training.ridge import Ridge


@dataclass(kw_only=True, eq=False)
class ESN(Sized, CompiledModel):
    """A fixed random reservoir with a linear readout that is fitted by ridge regression.

    Attributes:
        hidden_size: Units in the reservoir.
        activation: "tanh", "logistic" or "linear".
        spectral_radius: Of the recurrent weights.
        leak_rate: One for all units, or a range [low, high] that they span geometrically.
        input_scale: Input weights are drawn from U(−s, s), over the root of the number of sensors.
        bias_scale: Likewise the biases.
        feedback: Likewise the weights from the outputs back into the reservoir; 0 has none. What
            is fed back is always the network's own output. In training it comes from the readout
            fitted so far, since true labels would teach the readout to copy its feedback.
        ridge: The penalty on the readout's squared weights, beside the mean squared error.
    """

    name, output_kind = "esn", SCORES
    grid = [{}, {"input_scale": 0.3}]

    hidden_size: int = 200
    activation: str = "tanh"
    spectral_radius: float = 0.95
    leak_rate: float | tuple[float, float] = (0.03, 1.0)
    input_scale: float = 1.0
    bias_scale: float = 1.0
    feedback: float = 0.0
    ridge: float = 1e-7

    def _count_parameters(self) -> int:
        return self.layout.output_size * (1 + self.hidden_size)

    def _check_settings(self) -> None:
        super()._check_settings()
        self.hidden_size = check_int("hidden_size", self.hidden_size, 1, 8192)
        check_choice("activation", self.activation, CELLS)
        for name in ("spectral_radius", "input_scale", "bias_scale", "feedback"):
            setattr(self, name, check_float(name, getattr(self, name), 0))
        self.ridge = check_float("ridge", self.ridge, 0, above=True)
        rates = [
            check_float("leak_rate", r, 0, 1, above=True) for r in np.ravel(self.leak_rate).tolist()
        ]
        if len(rates) not in (1, 2) or rates[0] > rates[-1]:
            raise ValueError(f"leak_rate must be a number or a range [low, high], got {rates}")
        self.leak_rate = (rates[0], rates[1]) if len(rates) == 2 else rates[0]

    def _cell(self) -> tuple[Cell, float]:
        return CELLS[self.activation], 1.0

    def _draw_reservoir(self, training: TrainingRun) -> None:
        generator, units = training.generator(), self.hidden_size
        channels, outputs = self.layout.channels, self.layout.output_size
        recurrent = generator.normal(size=(units, units))
        recurrent *= self.spectral_radius / np.abs(np.linalg.eigvals(recurrent)).max()
        scales = [self.input_scale / channels**0.5] * channels + [self.bias_scale]
        drive = generator.uniform(-1, 1, (units, channels + 1)) * scales
        self._feedback = (generator.uniform(-1, 1, (units, outputs)) * self.feedback).astype("f4")
        rates = np.ravel(self.leak_rate)
        leaks = np.geomspace(rates[0], rates[-1], units)
        weights = Weights(np.hstack([drive, recurrent]), np.zeros((outputs, 1 + units)), leaks)
        self._install(weights, Scaling.of(training.preview()))

    def _fit(self, training: TrainingRun) -> None:
        self._draw_reservoir(training)
        readout = self._scan.weights.readout
        ridge = Ridge(self.hidden_size, self.layout)
        best, kept = math.inf, readout.copy()
        for batch in training.batches():
            ridge.add(self._network(), self.scaling, batch)
            if training.check_is_due():
                readout[:] = ridge.solve(self.ridge)
                if not np.isfinite(readout).all():
                    raise NotFiniteError(
                        "the reservoir diverged; lower spectral_radius or feedback"
                    )
                score = validation_loss(training.validate(self.run))
                # Without feedback, more data can only help. With it, each readout is a new system.
                if score <= best or not self.feedback:
                    best, kept = score, readout.copy()
        readout[:] = kept

    def _network(self) -> Scan:
        if not self.feedback:
            return self._scan
        # The readout is linear, so feeding it back is the same as adding to the recurrent weights.
        # That is done at each use, since training and lesions change the weights in place.
        (gates, readout, _), folded = self._scan.weights, self._folded.weights.gates
        folded[:, self.layout.channels :] = (
            gates[:, self.layout.channels :] + self._feedback @ readout
        )
        folded[:, : self.layout.channels] = gates[:, : self.layout.channels]
        return self._folded

    def _install(self, weights: Weights, scaling: Scaling) -> None:
        super()._install(weights, scaling)
        if self.feedback:
            own = self._scan.weights
            self._folded = self._scan._replace(weights=own._replace(gates=own.gates.copy()))

    @property
    def n_parameters(self) -> int:
        """How many numbers training sets: those of the readout."""
        return int(self._scan.weights.readout.size)

    def weights(self) -> dict[str, Matrix]:
        """Those of any compiled cell, the leak rates, and any feedback."""
        matrices = super().weights()
        units = matrices["input"].rows
        leak_rates = self._scan.weights.unit_parameter
        matrices["leak_rate"] = Matrix(leak_rates[:, None], units, ["leak_rate"])
        if self.feedback:
            matrices["feedback"] = Matrix(self._feedback, units, self._output_names())
        return matrices

    def _tensors(self) -> Tensors:
        return super()._tensors() | {"feedback": self._feedback}

    def _restore(self, tensors: Tensors) -> None:
        super()._restore(tensors)
        self._feedback = tensors["feedback"]
