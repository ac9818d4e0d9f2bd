"""How readings become a network's inputs, and its outputs an action.

The inputs are the current readings alone, each standardised. The first outputs are the changes to
the next readings, each in units of its channel's typical change.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from tempo_env.compiled import inline, kernel
from tempo_env.episodes.batch import Batch

# What a network's outputs are, and so how they become an action.
LOGITS = 0  # changes, then logits
SCORES = 1  # changes, then scores as they are
LOGISTIC = 2  # the sums of logistic units, for predictions and scores alike, as in the 2007 paper


class Scaling(NamedTuple):
    """Each channel's mean, standard deviation and root-mean-square change, as float64 arrays."""

    mean: np.ndarray
    spread: np.ndarray
    change: np.ndarray

    @classmethod
    def of(cls, batch: Batch) -> Self:
        """The scaling of some training episodes. A constant channel is only shifted."""
        columns = []
        for seen, targets in zip(
            batch.without_padding(batch.inputs).T,
            batch.without_padding(batch.channel_targets).T,
            strict=True,
        ):
            seen = seen.astype(np.float64)
            change = np.sqrt(np.mean(np.nan_to_num(targets - seen) ** 2))
            columns.append([seen.mean(), *(s if s > 1e-6 else 1.0 for s in (seen.std(), change))])
        return cls(*np.array(columns).T.copy())

    @classmethod
    def identity(cls, channels: int) -> Self:
        """The scaling that changes nothing."""
        return cls(np.zeros(channels), np.ones(channels), np.ones(channels))

    def as_json(self) -> dict[str, Any]:
        """Each part as a list, or as one number if there is one channel."""
        return {name: values.squeeze().tolist() for name, values in self._asdict().items()}

    @classmethod
    def from_json(cls, written: dict[str, Any]) -> Self:
        """The reverse of `as_json`."""
        return cls(**{name: np.array(part, np.float64, ndmin=1) for name, part in written.items()})

    def inputs(self, readings: np.ndarray) -> np.ndarray:
        """A network's inputs for (n, time, channels) readings."""
        inputs = np.empty(readings.shape, np.float32)
        encode(self.mean, self.spread, np.ascontiguousarray(readings), inputs)
        return inputs

    def actions(
        self, readings: np.ndarray, outputs: np.ndarray, lengths: np.ndarray | None, kind: int
    ) -> np.ndarray:
        """Turn a network's (n, time, outputs) into predictions and scores, in place."""
        lengths = np.full(len(readings), readings.shape[1]) if lengths is None else lengths
        decode(self.change, kind, np.ascontiguousarray(readings), lengths, outputs)
        return outputs


@inline
def scaled_change(change: float, reading: Any, following: Any) -> Any:
    """What a channel's output should be."""
    return (following - reading) * np.float32(1 / change)


@kernel
def encode(mean: Any, spread: Any, readings: Any, inputs: Any) -> None:
    """The kernel of `Scaling.inputs`."""
    for channel in range(readings.shape[2]):
        shift, gain = np.float32(mean[channel]), np.float32(1 / spread[channel])
        for i in range(readings.shape[0]):
            for t in range(readings.shape[1]):
                inputs[i, t, channel] = (readings[i, t, channel] - shift) * gain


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
def decode(change: Any, kind: int, readings: Any, lengths: Any, outputs: Any) -> None:
    """The kernel of `Scaling.actions`."""
    channels = readings.shape[2]
    for i in range(len(lengths)):
        for t in range(lengths[i]):
            output = outputs[i, t]
            if kind == LOGISTIC:
                for k in range(len(output)):
                    output[k] = 1 / (1 + np.exp(-output[k]))
                continue
            for channel in range(channels):
                output[channel] = readings[i, t, channel] + change[channel] * output[channel]
            if kind == LOGITS and len(output) > channels:
                _softmax(output[channels:])
