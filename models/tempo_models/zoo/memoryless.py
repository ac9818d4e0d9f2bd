"""What can be done without memory."""

from dataclasses import dataclass

import numpy as np

from tempo_env.episodes.batch import NO_LABEL
from tempo_env.util.checks import check_int
from tempo_models.base.abilities import Matrix, Tensors, channel_names
from tempo_models.base.model import Model
from tempo_models.base.training_run import TrainingRun


def _halving_planes(points: np.ndarray, depth: int) -> np.ndarray:
    """A tree of planes, each of which halves its points across their widest direction.

    Row n is node n's (normal, offset). The root is node 1, and n has the children 2n and 2n + 1.
    """
    planes, waiting = np.zeros((2**depth, points.shape[1] + 1), np.float32), [(1, points)]
    while waiting:
        node, own = waiting.pop()
        if node < len(planes) and len(own) > 1:
            normal = np.linalg.eigh(np.cov(own.T))[1][:, -1]
            along = own @ normal
            planes[node] = *normal, np.median(along)
            is_above = along > planes[node, -1]
            waiting += [(2 * node, own[~is_above]), (2 * node + 1, own[is_above])]
    return planes


@dataclass(kw_only=True, eq=False)
class Memoryless(Model):
    """A table, by the current readings, of the mean changes and of each category's share.

    Attributes:
        bins: For one sensor, equal bins between 0 and 1; readings of exactly 0 and 1 get a bin
            each besides. For several, the space of readings is halved until it has this many
            equally likely cells, or the next power of two.
    """

    name = "memoryless"
    grid = [{}, {"bins": 128}]

    bins: int = 512

    def _check_settings(self) -> None:
        self.bins = check_int("bins", self.bins, 1, 100_000)

    def _cells(self, readings: np.ndarray) -> np.ndarray:
        """The row of the table for each of (..., channels) readings."""
        if self.layout.channels == 1:
            reading = readings[..., 0]
            bins = np.ceil(reading.clip(0, 1) * np.float32(self.bins)).astype(np.intp)
            return bins + (reading >= 1)
        nodes = np.ones(readings.shape[:-1], np.intp)
        for _ in range(len(self._planes).bit_length() - 1):
            planes = self._planes.take(nodes, axis=0)
            along = np.einsum("...c,...c->...", planes[..., :-1], readings)
            nodes = 2 * nodes + (along > planes[..., -1])
        return nodes - len(self._planes)

    def _fit(self, training: TrainingRun) -> None:
        size, (channels, categories, _) = self.bins + 2, self.layout
        if channels > 1:
            preview = training.preview()
            depth = (self.bins - 1).bit_length()
            self._planes, size = _halving_planes(preview.inputs[preview.inside], depth), 2**depth
        changes, scored = np.zeros((2, channels, size))
        answers = np.zeros((categories, size))
        for batch in training.batches():
            seen, labels = batch.without_padding(batch.inputs), batch.labels[batch.inside]
            cells = self._cells(seen)
            targets = batch.without_padding(batch.channel_targets)
            for channel, change in enumerate((targets - seen).T):
                is_known = ~np.isnan(change)
                changes[channel] += np.bincount(cells, np.where(is_known, change, 0), size)
                scored[channel] += np.bincount(cells, is_known, size)
            places = (labels - NO_LABEL) * size + cells  # row 0 is for steps without a label
            answers += np.bincount(places, minlength=size + answers.size).reshape(-1, size)[1:]
            if training.check_is_due():
                met = answers.sum(axis=0)
                means = np.vstack([changes / np.maximum(scored, 1), answers / np.maximum(met, 1)])
                filled = np.flatnonzero(met)  # a cell that was never met takes after its neighbours
                table = [np.interp(np.arange(size), filled, row[filled]) for row in means]
                self._table = np.column_stack(table).astype(np.float32)
                training.validate(self.run)

    def _advance(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        outputs = self._table.take(self._cells(readings), axis=0)
        outputs[..., self.layout.predictions] += readings
        return outputs, np.zeros((len(readings), 0), np.float32)

    def weights(self) -> dict[str, Matrix]:
        """The table, with a row for each bin."""
        columns = channel_names("change", self.layout.channels)
        columns += [f"score {name}" for name in self.label_names]
        rows = [f"bin {i}" for i in range(len(self._table))]
        return {"table": Matrix(self._table, rows, columns)}

    def _tensors(self) -> Tensors:
        return {"table": self._table} | (
            {"planes": self._planes} if self.layout.channels > 1 else {}
        )

    def _restore(self, tensors: Tensors) -> None:
        self._table = tensors["table"]
        if self.layout.channels > 1:
            self._planes = tensors["planes"]
