"""1-nearest-neighbour by Euclidean distance, the usual baseline for recorded series."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tempo_env.compiled import inline, kernel
from tempo_env.episodes.stream import Batch, Stream
from tempo_env.recordings.task import RecordedTask
from tempo_env.tasks.task import Task
from tempo_env.util.checks import check_memory
from tempo_models.base.model import Model, Tensors
from tempo_models.base.training_run import TrainingRun

MOST_DRAWN = 2000  # episodes kept of a task that is not recorded
ROWS = 64  # episodes whose distances are held at a time


@inline
def _late_value(kept: Any, tails: Any, tail_ends: Any, step: int, series: int) -> Any:
    """A series' value at a step from the last row of `kept` on."""
    start = tail_ends[series - 1] if series else 0
    beyond = min(step - (len(kept) - 1), tail_ends[series] - start)
    return tails[start + beyond - 1] if beyond > 0 else kept[-1, series]


@kernel
def _follow(
    kept: Any,
    labels: Any,
    tails: Any,
    tail_ends: Any,
    readings: Any,
    lengths: Any,
    state: Any,
    actions: Any,
) -> None:
    """`kept` is (time, series). A row of `state` is the steps seen, then the squared distances.

    The few series that outlast `kept` go on in `tails`, one after another, up to their `tail_ends`.
    """
    last = len(kept) - 1
    for i in range(len(lengths)):
        distances = state[i, 1:]
        for t in range(lengths[i]):
            now, reading = int(state[i, 0]), np.float64(readings[i, t])
            if now <= last:
                for j in range(len(distances)):
                    distances[j] += (reading - kept[now, j]) ** 2
            else:
                for j in range(len(distances)):
                    distances[j] += (reading - _late_value(kept, tails, tail_ends, now, j)) ** 2
            best = 0
            for j in range(len(distances)):
                if distances[j] < distances[best]:
                    best = j
            if now < last:
                value, following = kept[now, best], kept[now + 1, best]
            else:
                value = _late_value(kept, tails, tail_ends, now, best)
                following = _late_value(kept, tails, tail_ends, now + 1, best)
            actions[i, t, 0] = readings[i, t] + following - value
            actions[i, t, 1 + labels[min(now, last), best]] = 1
            state[i, 0] += 1


@dataclass(kw_only=True, eq=False)
class NearestNeighbour(Model):
    """Gives the label, and the next change, of the training series that is nearest so far.

    It keeps every series of the training file, as recorded; of other tasks, up to 2,000 episodes.
    A series that has ended holds its last value.
    """

    name, absorbs_validation = "nearest-neighbour", True

    def _fit(self, training: TrainingRun) -> None:
        task = training.task
        if isinstance(task, RecordedTask):
            count = len(task.parts["train"])
            batches = list(Stream(task.swapped(), training.seed, "validation").pieces(count))
        else:
            batches = [Stream(task, training.seed).take(min(training.episodes, MOST_DRAWN))]
        self._keep(batches, task)
        training.spend(training.episodes)
        training.validate(self.run)
        if task.holds_out:
            self._keep(batches + training.validation, task)

    def _keep(self, batches: list[Batch], task: Task) -> None:
        """Keep the episodes side by side up to the usual length, and what is left as tails."""
        rows = max(batch.labels.shape[1] for batch in batches)
        if task.conditions.presentations == 1:  # a tail has no labels of its own
            rows = min(rows, task.usual_length)
        steps = np.arange(rows)[:, None]
        check_memory(self.name, 24 * rows * sum(map(len, batches)), "use fewer series")
        places = [(np.arange(len(b)), np.minimum(steps, b.lengths - 1)) for b in batches]
        pairs = list(zip(batches, places, strict=True))
        self._kept = np.hstack([batch.readings[at] for batch, at in pairs]).copy()
        self._labels = np.hstack([batch.labels[at] for batch, at in pairs]).astype("i2", order="C")
        self._tails = np.concatenate(
            [batch.readings[:, rows:-1][batch.labels[:, rows:] >= 0] for batch in batches]
        )
        lengths = np.concatenate([batch.lengths for batch in batches])
        self._tail_ends = np.maximum(lengths - rows, 0).cumsum()

    def _advance(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        shape = len(readings), 1 + self._kept.shape[1]
        state = np.zeros(shape) if state is None else np.array(state, np.float64, order="C")
        if state.shape != shape:
            raise ValueError(f"state must have shape {shape}, got {state.shape}")
        lengths = np.full(len(readings), readings.shape[1]) if lengths is None else lengths
        actions = np.zeros((*readings.shape, 1 + len(self.label_names)), np.float32)
        series = self._kept, self._labels, self._tails, self._tail_ends
        _follow(*series, readings.copy(), lengths, state, actions)
        return actions, state

    def run(self, readings: ArrayLike, lengths: ArrayLike | None = None) -> np.ndarray:
        """As `Model.run`, a few episodes at a time, since each has a distance to every series."""
        readings, lengths = self._sequences(readings, lengths)
        blocks = (slice(top, top + ROWS) for top in range(0, len(readings), ROWS))
        return np.concatenate(
            [
                self._advance(readings[rows], None, None if lengths is None else lengths[rows])[0]
                for rows in blocks
            ]
        )

    def _tensors(self) -> Tensors:
        tails = {"tails": self._tails, "tail_ends": self._tail_ends} if len(self._tails) else {}
        return {"series": self._kept, "labels": self._labels} | tails

    def _restore(self, tensors: Tensors) -> None:
        self._kept, self._labels = tensors["series"], tensors["labels"]
        self._tails = tensors.get("tails", np.empty(0, np.float32))
        self._tail_ends = tensors.get("tail_ends", np.zeros(self._kept.shape[1], np.int64))
