"""1-nearest-neighbour by Euclidean distance, the usual baseline for recorded series."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tempo_env.checks import fits_in_memory
from tempo_env.compiled import kernel
from tempo_env.recordings.task import RecordedTask
from tempo_env.sampling import Batch, Stream
from tempo_models.model import Model, Tensors
from tempo_models.training.course import Course

MOST_DRAWN = 2000  # episodes kept of a task that is not recorded


@kernel
def _follow(kept: Any, labels: Any, readings: Any, lengths: Any, state: Any, actions: Any) -> None:
    """`kept` is (time, series). A row of `state` is the steps seen, then the squared distances."""
    last = len(kept) - 1
    for i in range(len(lengths)):
        distances = state[i, 1:]
        for t in range(lengths[i]):
            now = min(int(state[i, 0]), last)
            for j in range(len(distances)):
                distances[j] += (np.float64(readings[i, t]) - kept[now, j]) ** 2
            best = 0
            for j in range(len(distances)):
                if distances[j] < distances[best]:
                    best = j
            actions[i, t, 0] = readings[i, t] + kept[min(now + 1, last), best] - kept[now, best]
            actions[i, t, 1 + labels[now, best]] = 1
            state[i, 0] += 1


@dataclass(kw_only=True, eq=False)
class NearestNeighbour(Model):
    """Gives the label, and the next change, of the training series that is nearest so far.

    It keeps every series of the training file, as recorded; of other tasks, up to 2,000 episodes.
    A series that has ended holds its last value.
    """

    name, absorbs_validation = "nearest-neighbour", True

    def _fit(self, course: Course) -> None:
        task = course.task
        if isinstance(task, RecordedTask):
            count = len(task.parts["train"])
            batch = Stream(task.swapped(), course.seed, "validation").take(count)
        else:
            batch = Stream(task, course.seed).take(min(course.episodes, MOST_DRAWN))
        self._keep([batch])
        course.spend(course.episodes)
        course.validate(self.run)
        if task.recorded:
            self._keep([batch, course.validation])

    def _keep(self, batches: list[Batch]) -> None:
        steps = np.arange(max(batch.labels.shape[1] for batch in batches))[:, None]
        fits_in_memory(self.name, 24 * len(steps) * sum(map(len, batches)), "use fewer series")
        places = [(np.arange(len(b)), np.minimum(steps, b.lengths - 1)) for b in batches]
        pairs = list(zip(batches, places, strict=True))
        self._kept = np.hstack([batch.readings[at] for batch, at in pairs]).copy()
        self._labels = np.hstack([batch.labels[at] for batch, at in pairs]).astype("i2", order="C")

    def _advance(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        shape = len(readings), 1 + self._kept.shape[1]
        state = np.zeros(shape) if state is None else np.array(state, np.float64, order="C")
        if state.shape != shape:
            raise ValueError(f"state must have shape {shape}, got {state.shape}")
        lengths = np.full(len(readings), readings.shape[1]) if lengths is None else lengths
        actions = np.zeros((*readings.shape, 1 + len(self.label_names)), np.float32)
        _follow(self._kept, self._labels, readings.copy(), lengths, state, actions)
        return actions, state

    def _tensors(self) -> Tensors:
        return {"series": self._kept, "labels": self._labels}

    def _restore(self, tensors: Tensors) -> None:
        self._kept, self._labels = tensors["series"], tensors["labels"]
