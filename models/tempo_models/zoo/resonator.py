"""A linear reservoir of damped oscillators, whose evidence is pooled over time.

It suits few, long series. Pooling the share of time above a threshold is ROCKET's idea (Dempster,
Petitjean and Webb 2020); here the filters are recurrent, so it answers at every step.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from tempo_env.compiled import kernel
from tempo_env.util.checks import check_float, check_int
from tempo_models.base.abilities import Matrix, Tensors, channel_names
from tempo_models.base.compiled_model import CompiledModel
from tempo_models.base.scaling import SCORES, Scaling
from tempo_models.base.sizing import Sized
from tempo_models.base.training_run import TrainingRun
from tempo_models.cells.reservoir import CELLS
from tempo_models.engine.cell import Cell, Weights
from tempo_models.training.ridge import Ridge

FASTEST = 2.0  # radians a step
ROWS = 256  # steps whose threshold units are held at a time


def oscillator_bank(
    generator: np.random.Generator, count: int, longest: int, channels: int
) -> np.ndarray:
    """The weights, from (readings, 1, units), of 2 × `channels` + 4 × `count` linear units.

    The first pairs hold each reading and its slow mean. Each oscillator filters the change of a
    random mixture of the readings twice, by y ← p·y + change for a complex p. A pair of units
    holds each y, the second stages first.
    """
    rates = np.geomspace(min(2 * np.pi / longest, FASTEST / 2), FASTEST, count)
    poles = np.exp(rates * (1j - 2 ** generator.uniform(-1, 1, count)))
    gains = (1 - abs(poles)) ** 2 / rates
    mixtures = generator.normal(size=(count, channels)) if channels > 1 else np.ones((count, 1))
    mixtures /= np.linalg.norm(mixtures, axis=1, keepdims=True)

    units = 2 * channels + 4 * count
    driven, recurrent = np.zeros((units, channels)), np.zeros((units, units))
    latest, slow = np.arange(2 * channels).reshape(channels, 2).T
    driven[latest], driven[slow] = np.eye(channels), rates[0] * np.eye(channels)
    recurrent[slow, slow] = 1 - rates[0]
    for i, (pole, drive) in enumerate(zip(poles, gains[:, None] * mixtures, strict=True)):
        turn = [[pole.real, -pole.imag], [pole.imag, pole.real]]
        second, first = 2 * (channels + i), 2 * (channels + count + i)
        for row, column in ((first, first), (second, first), (second, second)):
            recurrent[row : row + 2, column : column + 2] = turn
            driven[row], recurrent[row, latest] = drive, -drive
    return np.column_stack([driven, np.zeros(units), recurrent])


@kernel
def _count_firing(states: Any, mixing: Any, levels: Any, owners: Any, counts: Any) -> None:
    """Add 1 to counts[owner of a state] for each threshold unit that fires in that state."""
    for row in range(len(states)):
        for pair in range(len(levels)):
            x, y = states[row, 2 * pair], states[row, 2 * pair + 1]
            by_x, by_y, into = mixing[2 * pair], mixing[2 * pair + 1], counts[owners[row], pair]
            for j in range(levels.shape[1]):
                into[j] += np.float32(x * by_x[j] + y * by_y[j] > levels[pair, j])


@dataclass(kw_only=True, eq=False)
class Resonator(Sized, CompiledModel):
    """The prediction is a ridge readout of the oscillators. The category is a ridge readout of the
    share of steps so far in which each of many fixed threshold units has fired.

    Attributes:
        oscillators: Their periods run from about three steps to the longest training episode.
        thresholds: Units on each oscillator, at a random phase and a level met in training.
        ridge, pooled_ridge: The two readouts' penalties; the second on standardised shares.
    """

    name, output_kind, absorbs_validation, default_presentations = "resonator", SCORES, True, 5000
    is_one_network = False
    width_name = "oscillators"
    grid = [{}, {"pooled_ridge": 0.05}]

    oscillators: int = 64
    thresholds: int = 32
    ridge: float = 1e-5
    pooled_ridge: float = 1.0

    def _count_parameters(self) -> int:
        channels, categories, _ = self.layout
        units, shares = (
            2 * channels + 4 * self.oscillators,
            (channels + self.oscillators) * self.thresholds,
        )
        return channels * (1 + units) + categories * (1 + shares)

    def _check_settings(self) -> None:
        super()._check_settings()
        self.oscillators = check_int("oscillators", self.oscillators, 1, 512)
        self.thresholds = check_int("thresholds", self.thresholds, 1, 2**14 // self.oscillators)
        for name in ("ridge", "pooled_ridge"):
            setattr(self, name, check_float(name, getattr(self, name), 0, above=True))

    def _cell(self) -> tuple[Cell, float]:
        return CELLS["linear"], 1.0

    def _output_names(self) -> list[str]:
        return channel_names("prediction", self.layout.channels)

    def _draw(self, training: TrainingRun) -> None:
        generator, preview, channels = (
            training.generator(),
            training.preview(),
            self.layout.channels,
        )
        pairs = channels + self.oscillators
        sums = oscillator_bank(generator, self.oscillators, int(preview.lengths.max()), channels)
        weights = Weights(sums, np.zeros((channels, 1 + len(sums))), np.ones(len(sums)))
        self._install(weights, Scaling.of(preview))
        some = preview[: max(4, 2**15 // preview.labels.shape[1])]
        met = self._states(some.inputs, some.lengths)["hidden"][some.inside]
        angles = generator.uniform(0, 2 * np.pi, (pairs, self.thresholds))
        mixing = np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)
        rows = generator.integers(len(met), size=(pairs, 1, self.thresholds))
        # Just off the value met, so that rounding never decides on a signal without noise.
        self._levels = (met[rows, np.arange(2 * pairs).reshape(-1, 2, 1)] * mixing).sum(
            axis=1
        ) + 1e-4
        self._mixing = mixing.reshape(2 * pairs, -1)

    def _fit(self, training: TrainingRun) -> None:
        task = training.task
        if task.conditions.presentations > 1:
            raise ValueError("resonator pools over an episode, so that must be one presentation")
        self._draw(training)
        ridge, size = Ridge(self._scan.units, self.layout), 1 + self._levels.size
        sums = np.zeros((size, size)), np.zeros((size, task.n_categories))
        held = int(training.presentations * task.held_out_share)
        first = replace(training, presentations=training.presentations - held)
        self._learn(first, ridge, *sums)
        first.validate(self.run)
        if held:
            self._learn(replace(training, task=task.swapped(), presentations=held), ridge, *sums)

    def _learn(
        self, training: TrainingRun, ridge: Ridge, gram: np.ndarray, cross: np.ndarray
    ) -> None:
        """Add a training run's episodes to the sums of both regressions, and solve them."""
        for chunk in chain.from_iterable(training.rounds(ROWS)):
            for top in range(0, len(chunk), 4 * ROWS):
                batch = chunk[top : top + 4 * ROWS]
                counts = np.zeros((len(batch), *self._levels.shape), np.float32)
                for episodes, states in ridge.traced(self._scan, self.scaling, batch):
                    _count_firing(states, self._mixing, self._levels, episodes, counts)
                shares = counts.reshape(len(batch), -1) / batch.lengths[:, None]
                shares = np.column_stack([np.ones(len(batch)), shares])
                gram += shares.T @ shares
                cross += shares.T @ (batch.labels[batch.last][:, None] == np.arange(cross.shape[1]))
        self._scan.weights.readout[:] = ridge.solve(self.ridge)[self.layout.predictions]
        count = gram[0, 0]
        spread = np.sqrt(np.maximum(np.diag(gram) / count - (gram[0] / count) ** 2, 0)) + 1e-3
        penalty = np.diag(np.append(0, self.pooled_ridge * count * spread[1:] ** 2))
        self._pooled = np.linalg.solve(gram + penalty, cross).T.copy()

    def _evidence(self, states: np.ndarray) -> Iterator[np.ndarray]:
        for top in range(0, len(states), ROWS):
            part = states[top : top + ROWS]
            fired = np.zeros((len(part), *self._levels.shape), np.float32)
            _count_firing(part, self._mixing, self._levels, np.arange(len(part)), fired)
            yield self._pooled[:, 0] + fired.reshape(len(part), -1) @ self._pooled[:, 1:].T

    def _advance(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The readout is linear, so its output for the shares is the mean of each step's."""
        (n, steps), categories, units = readings.shape[:2], len(self._pooled), self._scan.units
        kind = [("units", "f4", (1, units)), ("seen", "i8"), ("sums", "f8", (categories,))]
        state = np.zeros(n, kind) if state is None else state.copy()
        run = self._scan.forward(self.scaling.inputs(readings), state["units"], lengths, trace=True)
        inside, evidence = np.arange(steps) < run.lengths[:, None], np.zeros((n, steps, categories))
        evidence[inside] = np.concatenate(list(self._evidence(run.trace[inside, 0])))
        sums = state["sums"][:, None] + evidence.cumsum(axis=1)
        scores = sums / (1 + state["seen"][:, None] + np.arange(steps))[..., None]
        state["units"], state["sums"] = run.state, sums[:, -1]
        state["seen"] += run.lengths
        predictions = self.scaling.actions(readings, run.outputs, lengths, SCORES)
        return np.concatenate([predictions, scores], axis=2, dtype=np.float32), state

    @property
    def n_parameters(self) -> int:
        """How many numbers training sets: those of the two readouts."""
        return int(self._scan.weights.readout.size + self._pooled.size)

    def weights(self) -> dict[str, Matrix]:
        """Those of any compiled cell, the threshold units' mixing, and the pooled readout."""
        matrices = super().weights()
        units = matrices["input"].rows[: len(self._mixing)]
        thresholds = [f"t{j + 1}" for j in range(self.thresholds)]
        shares = ["bias", *(f"{t} on {unit}" for unit in units[::2] for t in thresholds)]
        return matrices | {
            "mixing": Matrix(self._mixing.T, thresholds, units),
            "pooled": Matrix(self._pooled, [f"score {name}" for name in self.label_names], shares),
        }

    def _tensors(self) -> Tensors:
        own = {"mixing": self._mixing, "levels": self._levels, "pooled": self._pooled}
        return super()._tensors() | own

    def _restore(self, tensors: Tensors) -> None:
        super()._restore(tensors)
        self._mixing, self._levels, self._pooled = (
            tensors[n] for n in ("mixing", "levels", "pooled")
        )
