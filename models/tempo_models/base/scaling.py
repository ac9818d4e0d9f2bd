"""How readings become a network's input, and its outputs an action.

The input is the current reading alone, standardised. The first output is the change to the next
reading, in units of the typical change.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from tempo_env.compiled import inline, kernel
from tempo_env.episodes.stream import Batch

# What the outputs after the first are, and so how they become scores.
LOGITS, SCORES, PAPER = range(3)  # PAPER: every output, the first too, is a logistic unit's sum


class Scaling(NamedTuple):
    mean: float = 0.0
    spread: float = 1.0
    change: float = 1.0

    @classmethod
    def of(cls, batch: Batch) -> Self:
        inside = batch.labels >= 0
        readings = batch.readings.astype(np.float64)
        seen = readings[:, :-1][inside]
        changes = np.nan_to_num(batch.targets[inside] - seen)
        spread, change = float(seen.std()), float(np.sqrt(np.mean(changes**2)))
        return cls(float(seen.mean()), *(size if size > 1e-6 else 1.0 for size in (spread, change)))

    def inputs(self, readings: np.ndarray) -> np.ndarray:
        """(n, time, 1) inputs for (n, time) readings."""
        inputs = np.empty((*readings.shape, 1), np.float32)
        encode(self.mean, self.spread, np.ascontiguousarray(readings), inputs)
        return inputs

    def actions(
        self, readings: np.ndarray, outputs: np.ndarray, lengths: np.ndarray | None, kind: int
    ) -> np.ndarray:
        """Turn (n, time, 1 + K) outputs into actions, in place."""
        lengths = np.full(len(readings), readings.shape[1]) if lengths is None else lengths
        decode(self.change, kind, np.ascontiguousarray(readings), lengths, outputs)
        return outputs


@inline
def scaled_change(change: float, reading: Any, following: Any) -> Any:
    """What the first output should be."""
    return (following - reading) * np.float32(1 / change)


@kernel
def encode(mean: float, spread: float, readings: Any, inputs: Any) -> None:
    for i in range(readings.shape[0]):
        for t in range(readings.shape[1]):
            inputs[i, t, 0] = (readings[i, t] - np.float32(mean)) * np.float32(1 / spread)


@inline
def _softmax(scores: Any) -> None:
    highest, total = scores[0], np.float32(0)
    for score in scores:
        highest = max(highest, score)
    for k in range(len(scores)):
        scores[k] = np.exp(scores[k] - highest)
        total += scores[k]
    for k in range(len(scores)):
        scores[k] /= total


@kernel
def decode(change: float, kind: int, readings: Any, lengths: Any, outputs: Any) -> None:
    for i in range(len(lengths)):
        for t in range(lengths[i]):
            output = outputs[i, t]
            if kind == PAPER:
                for k in range(len(output)):
                    output[k] = 1 / (1 + np.exp(-output[k]))
                continue
            output[0] = readings[i, t] + change * output[0]
            if kind == LOGITS:
                _softmax(output[1:])
