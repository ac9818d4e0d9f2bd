"""1-nearest-neighbour by Euclidean distance, the usual baseline for recorded series."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tempo_env.compiled import inline, kernel
from tempo_env.episodes.batch import NO_LABEL, Batch
from tempo_env.episodes.stream import Stream
from tempo_env.tasks.base import BaseTask
from tempo_env.util.checks import check_memory
from tempo_models.base.abilities import Tensors
from tempo_models.base.model import Model
from tempo_models.base.training_run import TrainingRun

MOST_DRAWN = 2000  # episodes kept of a task that draws them without end


class _Series(NamedTuple):
    """The kept episodes. The few that outlast `heads` go on in `tails`, one after another."""

    heads: Any  # (time, channels, series)
    labels: Any  # (time, series)
    tails: Any  # (steps, channels)
    tail_ends: Any  # (series,)


@inline
def _value(kept: _Series, step: int, channel: int, series: int) -> Any:
    """A series' reading at any step."""
    last = len(kept.heads) - 1
    if step <= last:
        return kept.heads[step, channel, series]
    start = kept.tail_ends[series - 1] if series else 0
    beyond = min(step - last, kept.tail_ends[series] - start)
    return kept.tails[start + beyond - 1, channel] if beyond else kept.heads[last, channel, series]


@kernel
def _follow(series: Any, readings: Any, lengths: Any, state: Any, outputs: Any) -> None:
    """A row of `state` is the number of steps seen, then the squared distance to each series."""
    kept = _Series(*series)  # numba is slow to tell the type of a named tuple that it is given
    last, channels = len(kept.heads) - 1, readings.shape[2]
    for i in range(len(lengths)):
        distances = state[i, 1:]
        for t in range(lengths[i]):
            now = max(int(state[i, 0]), 0)  # whatever a user has done to the state
            for channel in range(channels):
                reading = np.float64(readings[i, t, channel])
                if now <= last:  # without the test in `_value`, this loop is vectorised
                    values = kept.heads[now, channel]
                    for j in range(len(distances)):
                        distances[j] += (reading - values[j]) ** 2
                else:
                    for j in range(len(distances)):
                        distances[j] += (reading - _value(kept, now, channel, j)) ** 2
            best, least = 0, distances[0]
            for j in range(len(distances)):
                if distances[j] < least:
                    best, least = j, distances[j]
            for channel in range(channels):
                moved = readings[i, t, channel] + _value(kept, now + 1, channel, best)
                outputs[i, t, channel] = moved - _value(kept, now, channel, best)
            label = kept.labels[min(now, last), best]
            if label != NO_LABEL:
                outputs[i, t, channels + label] = 1
            state[i, 0] += 1


@dataclass(kw_only=True, eq=False)
class NearestNeighbour(Model):
    """Gives the label, and the next change, of the training series that is nearest so far.

    It keeps every series of the training file, as recorded; of other tasks, up to 2,000 episodes.
    A series that has ended holds its last value.
    """

    name, absorbs_validation = "nearest-neighbour", True
    episodes_at_once = 64  # each has a distance to every series

    def _fit(self, training: TrainingRun) -> None:
        task = training.task
        swapped = task.swapped()  # whose validation split shows each training item once, unaltered
        if count := swapped.for_split("validation").n_episodes:
            batches = list(Stream(swapped, training.seed, "validation").pieces(count))
        else:
            batches = [Stream(task, training.seed).take(min(training.episodes, MOST_DRAWN))]
        self._keep(batches, task)
        training.spend(training.episodes)
        training.validate(self.run)
        if task.held_out_share:
            self._keep(batches + training.validation, task)

    def _keep(self, batches: list[Batch], task: BaseTask) -> None:
        """Keep the episodes side by side up to the usual length, and what is left as tails."""
        rows = max(batch.labels.shape[1] for batch in batches)
        if task.conditions.presentations == 1:  # a tail has no labels of its own
            rows = min(rows, task.usual_length)
        steps = np.arange(rows)[:, None]
        size = 24 * rows * self.layout.channels * sum(map(len, batches))
        check_memory(self.name, size, "use fewer series")
        heads, labels, tails = [], [], []
        for batch in batches:
            at = np.arange(len(batch)), np.minimum(steps, batch.lengths - 1)
            heads.append(batch.signal[at])
            labels.append(batch.labels[at])
            tails.append(batch.inputs[:, rows:][batch.inside[:, rows:]])
        lengths = np.concatenate([batch.lengths for batch in batches])
        self._kept = _Series(
            heads=np.hstack(heads).transpose(0, 2, 1).copy(),
            labels=np.hstack(labels).astype("i2", order="C"),
            tails=np.concatenate(tails),
            tail_ends=np.maximum(lengths - rows, 0).cumsum(),
        )

    def _advance(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        count, steps, _ = readings.shape
        state = np.zeros((count, 1 + len(self._kept.tail_ends))) if state is None else state.copy()
        lengths = np.full(count, steps) if lengths is None else lengths
        outputs = np.zeros((count, steps, self.layout.output_size), np.float32)
        _follow(tuple(self._kept), readings.copy(), lengths, state, outputs)
        return outputs, state

    def _tensors(self) -> Tensors:
        heads, labels, tails, tail_ends = self._kept
        tensors = {"series": heads.reshape(len(heads), -1), "labels": labels}
        return tensors | ({"tails": tails, "tail_ends": tail_ends} if len(tails) else {})

    def _restore(self, tensors: Tensors) -> None:
        labels, channels = tensors["labels"], self.layout.channels
        self._kept = _Series(
            heads=tensors["series"].reshape(len(labels), channels, labels.shape[1]),
            labels=labels,
            tails=tensors.get("tails", np.empty(0, np.float32)).reshape(-1, channels),
            tail_ends=tensors.get("tail_ends", np.zeros(labels.shape[1], np.int64)),
        )
