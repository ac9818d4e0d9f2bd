"""What can be done without memory."""

from dataclasses import dataclass

import numpy as np

from tempo_env.util.checks import check_int
from tempo_models.base.model import Matrix, Model, Tensors
from tempo_models.base.training_run import TrainingRun


@dataclass(kw_only=True, eq=False)
class Copy(Model):
    """Repeats the reading, and gives every category the same score."""

    name, learns = "copy", False

    def _fit(self, training: TrainingRun) -> None:
        """The record holds all that it needs: the number of categories."""

    def _advance(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        categories = len(self.label_names)
        actions = np.full((*readings.shape, 1 + categories), 1 / categories, np.float32)
        actions[..., 0] = readings
        return actions, np.zeros((len(readings), 0), np.float32)


@dataclass(kw_only=True, eq=False)
class Memoryless(Model):
    """A table, by the current reading, of the mean change and of each category's share.

    Attributes:
        bins: Equal bins between 0 and 1. Readings of exactly 0 and 1 get a bin each besides.
    """

    name = "memoryless"
    grid = [{}, {"bins": 128}]

    bins: int = 512

    def _check_settings(self) -> None:
        self.bins = check_int("bins", self.bins, 1, 100_000)

    def _bin(self, readings: np.ndarray) -> np.ndarray:
        return np.ceil(readings.clip(0, 1) * np.float32(self.bins)).astype(np.intp) + (
            readings >= 1
        )

    def _fit(self, training: TrainingRun) -> None:
        size, categories = self.bins + 2, training.task.n_categories
        changes, scored, counts = np.zeros(size), np.zeros(size), np.zeros(size * categories)
        for batch in training.batches():
            inside = batch.labels >= 0
            bins = self._bin(batch.readings[:, :-1][inside])
            change = (batch.targets - batch.readings[:, :-1])[inside]
            changes += np.bincount(bins, np.nan_to_num(change), size)
            scored += np.bincount(bins, ~np.isnan(change), size)
            counts += np.bincount(bins * categories + batch.labels[inside], minlength=len(counts))
            if training.check_is_due():
                tallies = counts.reshape(size, categories)
                filled = np.flatnonzero(tallies.sum(axis=1))
                shares = tallies[filled].T / tallies[filled].sum(axis=1)
                means = [(changes / np.maximum(scored, 1))[filled], *shares]
                table = [np.interp(np.arange(size), filled, column) for column in means]
                self._table = np.column_stack(table).astype(np.float32)
                training.validate(self.run)

    def _advance(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        actions = self._table[self._bin(readings)]
        actions[..., 0] += readings
        return actions, np.zeros((len(readings), 0), np.float32)

    def weights(self) -> dict[str, Matrix]:
        columns = ["change", *(f"score {name}" for name in self.label_names)]
        return {
            "table": Matrix(self._table, [f"bin {i}" for i in range(len(self._table))], columns)
        }

    def _tensors(self) -> Tensors:
        return {"table": self._table}

    def _restore(self, tensors: Tensors) -> None:
        self._table = tensors["table"]
