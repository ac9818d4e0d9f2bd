"""Whole episodes as arrays, and ways to group and cut them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

NO_LABEL = -1  # the label of a step at which no answer is due, and of padding

DRAW = np.dtype(
    [(name, "i4") for name in ("label", "shape", "steps", "length")]
    + [(name, "f4") for name in ("phase", "scale", "distance", "size")]
)


@dataclass(frozen=True)
class Batch:
    """Episodes padded to the longest. Step t sees `readings[:, t]` and must predict the next.

    Attributes:
        signal: (n, longest + 1, channels) float32 readings, 0 past an episode's last target.
        labels: (n, longest) int64, each step's right answer. It is −1 where no answer is due, as
            past an episode's end.
        lengths: (n,) steps in each episode.
        draws: (n, presentations) records of what was drawn: `label`, `shape`, `steps`, `length`
            (its actions), `phase`, `scale`, `distance` and `size` (1 for walls).
        scored: (n, longest), false where the next reading is unknown. None if all are known.
        has_channel_axis: Whether `readings` keeps the last axis of `signal`.
    """

    signal: NDArray[np.float32]
    labels: NDArray[np.int64]
    lengths: NDArray[np.int64]
    draws: NDArray[np.void]
    scored: NDArray[np.bool_] | None = None
    has_channel_axis: bool = False

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, episodes: slice | NDArray[Any] | list[int]) -> "Batch":
        """Some of the episodes, padded to the longest of them."""
        lengths = self.lengths[episodes]
        if lengths.ndim != 1:
            raise TypeError(f"index a Batch with a slice or a list of episodes, got {episodes!r}")
        longest = lengths.max(initial=0)
        signal, labels = self.signal[episodes, : longest + 1], self.labels[episodes, :longest]
        scored = None if self.scored is None else self.scored[episodes, :longest]
        return Batch(signal, labels, lengths, self.draws[episodes], scored, self.has_channel_axis)

    @property
    def readings(self) -> NDArray[np.float32]:
        """(n, longest + 1), or with `sensors` (n, longest + 1, channels)."""
        return self.signal if self.has_channel_axis else self.signal[..., 0]

    @property
    def inputs(self) -> NDArray[np.float32]:
        """(n, longest, channels), the readings that each step sees."""
        return self.signal[:, :-1]

    @property
    def targets(self) -> NDArray[np.float32]:
        """`channel_targets`, with a channel axis only if `readings` has one."""
        return self.channel_targets if self.has_channel_axis else self.channel_targets[..., 0]

    @cached_property
    def channel_targets(self) -> NDArray[np.float32]:
        """(n, longest, channels), each step's next readings; NaN where they are unknown."""
        following = self.signal[:, 1:]
        if self.scored is None:
            return np.ascontiguousarray(following)
        return np.where(self.scored[..., None], following, np.float32(np.nan))

    @cached_property
    def inside(self) -> NDArray[np.bool_]:
        """(n, longest), true on an episode's own steps and false on padding."""
        return np.arange(self.labels.shape[1]) < self.lengths[:, None]

    @cached_property
    def last(self) -> NDArray[np.bool_]:
        """(n, longest), true on each presentation's last step."""
        last = np.zeros(self.labels.shape, bool)
        np.put_along_axis(last, np.cumsum(self.draws["length"], axis=1) - 1, True, axis=1)
        return last

    def without_padding(self, values: np.ndarray) -> np.ndarray:
        """(n, longest, k) values as (steps, k), for the episodes' own steps in order."""
        flat = values.reshape(-1, values.shape[2])
        return flat.compress(self.inside.ravel(), axis=0)

    def cut_off(self, steps: int | NDArray[np.int64]) -> "Batch":
        """The same episodes, ended after `steps` steps: one number for all, or one for each."""
        lengths, planned = np.minimum(self.lengths, steps), self.draws["length"]
        draws = self.draws.copy()
        draws["length"] = np.clip(lengths[:, None] - (planned.cumsum(axis=1) - planned), 0, planned)
        batch = replace(self, lengths=lengths, draws=draws)[:]
        is_read = np.arange(batch.signal.shape[1]) <= lengths[:, None]
        labels = np.where(batch.inside, batch.labels, NO_LABEL)
        return replace(batch, signal=batch.signal * is_read[..., None], labels=labels)


def by_length(lengths: NDArray[np.int64], steps: int) -> Iterator[NDArray[np.intp]]:
    """Indices in groups of like length, longest first, that each pad to about `steps` steps."""
    waiting = np.argsort(-lengths, kind="stable")
    while len(waiting):
        rows, waiting = np.split(waiting, [max(1, steps // lengths[waiting[0]])])
        yield rows


def concatenate(parts: Iterable[Batch]) -> Batch:
    """The episodes of several batches of one task, as one batch."""
    batches = list(parts)
    longest = max(batch.labels.shape[1] for batch in batches)

    def stacked(name: str, padding: Any) -> Any:
        padded = []
        for batch in batches:
            array = getattr(batch, name)
            widths = [(0, 0)] * array.ndim
            widths[1] = (0, longest - batch.labels.shape[1])
            padded.append(np.pad(array, widths, constant_values=padding))
        return np.concatenate(padded)

    return Batch(
        signal=stacked("signal", 0),
        labels=stacked("labels", NO_LABEL),
        lengths=np.concatenate([batch.lengths for batch in batches]),
        draws=np.concatenate([batch.draws for batch in batches]),
        scored=None if batches[0].scored is None else stacked("scored", False),
        has_channel_axis=batches[0].has_channel_axis,
    )
