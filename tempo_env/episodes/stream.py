"""Whole episodes as arrays, for supervised training and for scoring."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tempo_env.dynamics.randomness import stream_key
from tempo_env.dynamics.world import pack, pins
from tempo_env.episodes.player import PER_PRESENTATION, Player
from tempo_env.registry import TaskLike, get_task, split_for
from tempo_env.tasks.task import MAX_PADDING, Task
from tempo_env.util.checks import check_int, check_memory

SMALL_BATCH = 2**12  # padded steps that cost less than starting another batch does


@dataclass(frozen=True)
class Batch:
    """Episodes padded to the longest. Step t sees `readings[:, t]` and must predict the next.

    Attributes:
        readings: (n, longest + 1) float32, 0 past an episode's last target.
        labels: (n, longest) int64, −1 past an episode's end.
        lengths: (n,) steps in each episode.
        draws: (n, presentations) records of what was drawn: `label`, `shape`, `steps`, `length`
            (its actions), `phase`, `scale`, `distance` and `size` (1 for walls).
        scored: For recordings, (n, longest), false where the next reading was not recorded.
    """

    readings: NDArray[np.float32]
    labels: NDArray[np.int64]
    lengths: NDArray[np.int64]
    draws: NDArray[np.void]
    scored: NDArray[np.bool_] | None = None

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, episodes: slice | NDArray[Any] | list[int]) -> "Batch":
        """Some of the episodes, padded to the longest of them."""
        lengths = self.lengths[episodes]
        if lengths.ndim != 1:
            raise TypeError(f"index a Batch with a slice or a list of episodes, got {episodes!r}")
        longest = lengths.max(initial=0)
        readings, labels = self.readings[episodes, : longest + 1], self.labels[episodes, :longest]
        scored = None if self.scored is None else self.scored[episodes, :longest]
        return Batch(readings, labels, lengths, self.draws[episodes], scored)

    @cached_property
    def targets(self) -> NDArray[np.float32]:
        """(n, longest), each step's next reading; NaN where that was not recorded."""
        following = self.readings[:, 1:]
        if self.scored is None:
            return np.ascontiguousarray(following)
        return np.where(self.scored, following, np.float32(np.nan))

    @cached_property
    def last(self) -> NDArray[np.bool_]:
        """(n, longest), true on each presentation's last step."""
        last = np.zeros(self.labels.shape, bool)
        np.put_along_axis(last, np.cumsum(self.draws["length"], axis=1) - 1, True, axis=1)
        return last


def by_length(lengths: NDArray[np.int64], steps: int) -> Iterator[NDArray[np.intp]]:
    """Indices in groups of like length, longest first, that each pad to about `steps` steps."""
    waiting = np.argsort(-lengths, kind="stable")
    while len(waiting):
        rows, waiting = np.split(waiting, [max(1, steps // lengths[waiting[0]])])
        yield rows


def openings(batches: Iterable[Batch], steps: int) -> Batch:
    """The episodes of all these batches as one batch, each cut off after `steps` steps."""
    cut = [_opening(batch, steps) for batch in batches]
    longest = max(batch.labels.shape[1] for batch in cut)

    def stacked(name: str, padding: Any) -> Any:
        widths = [((0, 0), (0, longest - batch.labels.shape[1])) for batch in cut]
        arrays = [getattr(batch, name) for batch in cut]
        pairs = zip(arrays, widths, strict=True)
        return np.concatenate([np.pad(*pair, constant_values=padding) for pair in pairs])

    return Batch(
        readings=stacked("readings", 0),
        labels=stacked("labels", -1),
        lengths=np.concatenate([batch.lengths for batch in cut]),
        draws=np.concatenate([batch.draws for batch in cut]),
        scored=None if cut[0].scored is None else stacked("scored", False),
    )


def _opening(batch: Batch, steps: int) -> Batch:
    draws, planned = batch.draws.copy(), batch.draws["length"]
    starts = planned.cumsum(axis=1) - planned
    draws["length"] = np.clip(steps - starts, 0, planned)
    scored = None if batch.scored is None else batch.scored[:, :steps]
    readings, labels = batch.readings[:, : steps + 1], batch.labels[:, :steps]
    return Batch(readings, labels, np.minimum(batch.lengths, steps), draws, scored)


def _piece_sizes(lengths: NDArray[np.int64], multiple: int) -> Iterator[int]:
    """Cut a run of episodes wherever padding would dwarf them, but only at a `multiple`."""
    count = longest = total = 0
    for first in range(0, len(lengths), multiple):
        added = lengths[first : first + multiple].tolist()
        padded = (count + len(added)) * max(longest, *added)
        if count and padded > MAX_PADDING * (total + sum(added)) + SMALL_BATCH:
            yield count
            count = longest = total = 0
        count, longest, total = count + len(added), max(longest, *added), total + sum(added)
    yield count


class Stream:
    """The endless sequence of episodes that a task, a seed and a split name."""

    def __init__(
        self,
        task: Task,
        seed: int | None,
        split: str = "train",
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.task = task = task.for_split(split)
        self._longest, self._usual_length = task.longest, task.usual_length
        seed = int(np.random.default_rng().integers(2**63)) if seed is None else seed
        self._player = Player(pack(task), stream_key(seed, split), *pins(task, options))

    def take(self, episodes: int) -> Batch:
        """The next `episodes` episodes."""
        episodes, conditions = check_int("episodes", episodes), self.task.conditions
        longest = self._longest
        if self._usual_length < longest:  # the few long episodes may not be among these
            longest = int(self.lengths(episodes).max())
        size = episodes * (12 * longest + PER_PRESENTATION * conditions.presentations + 12)
        request = f"episodes={episodes:,} of up to {longest:,} steps"
        check_memory(request, size, "ask for fewer or shorter episodes at a time")
        return Batch(*self._player.play(episodes))

    def lengths(self, episodes: int) -> NDArray[np.int64]:
        """The steps in each of the next `episodes` episodes, without taking them."""
        size = episodes * PER_PRESENTATION * self.task.conditions.presentations
        check_memory(f"episodes={episodes:,}", size, "ask for fewer episodes at a time")
        return self._player.lengths(episodes)

    def pieces(self, episodes: int, multiple: int = 1) -> Iterator[Batch]:
        """The next `episodes` episodes in order, in memory that grows only with their own steps.

        That is one batch, unless a few of the task's episodes are far longer than the rest. Then
        each of those gets a batch with few others. Cuts fall only at a `multiple` of episodes.
        """
        if self._usual_length == self._longest:
            yield self.take(episodes)
        else:
            yield from map(self.take, _piece_sizes(self.lengths(episodes), multiple))

    def chunk_sizes(self, episodes: int, multiple: int, steps: int) -> Iterator[int]:
        """Divide `episodes` into counts that are a `multiple` and have about `steps` steps."""
        size = multiple * max(1, steps // (multiple * self._usual_length))
        return (min(size, episodes - done) for done in range(0, episodes, size))

    def chunks(self, episodes: int, multiple: int = 1, steps: int = 2**17) -> Iterator[Batch]:
        """The next `episodes` episodes, about `steps` steps and a `multiple` of them at a time."""
        for count in self.chunk_sizes(episodes, multiple, steps):
            yield from self.pieces(count, multiple)


def sample(
    env: TaskLike,
    episodes: int,
    *,
    seed: int | None = None,
    split: str | None = None,
    options: Mapping[str, Any] | None = None,
    **conditions: Any,
) -> Batch:
    """The first episodes that a single env gives after `reset(seed=seed)`, as arrays.

    An active env is sampled under its `fixed_controls`, which are neutral by default.

    Args:
        env: An env id, an env or a `Task`.
        episodes: How many.
        seed: None draws fresh episodes.
        split: "train", "validation" or "test": unrelated streams. `evaluate` scores on "test".
            The default is the env's own split, which is usually "train".
        options: As in `reset`, for every episode.
        **conditions: As in `gym.make`.

    Example:
        >>> batch = sample("TempoWall-v0", 3, seed=0, steps=16)
        >>> batch.readings.shape, batch.labels.shape, batch.lengths.tolist()
        ((3, 17), (3, 16), [16, 16, 16])
    """
    return Stream(get_task(env, **conditions), seed, split_for(env, split), options).take(episodes)
