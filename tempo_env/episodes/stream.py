"""The stream of episodes that a task, a seed and a split name."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tempo_env.dynamics.randomness import stream_key
from tempo_env.dynamics.world import pinned_by
from tempo_env.episodes.batch import Batch
from tempo_env.episodes.player import BYTES_PER_PRESENTATION, Player
from tempo_env.episodes.sources import EpisodeSource
from tempo_env.registry import TaskLike, get_task, split_for
from tempo_env.tasks.base import MAX_PADDING, BaseTask
from tempo_env.util.checks import check_int, check_memory
from tempo_env.util.locks import Lock

SMALL_BATCH = 2**12  # padded steps that cost less than starting another batch does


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
    """The endless sequence of episodes that a task, a seed and a split name.

    Threads may share a stream.

    Args:
        task: The task, as from `get_task`.
        seed: None draws a fresh one.
        split: "train", "validation" or "test".
        options: As in `reset`, for every episode.

    Raises:
        ValueError: If an argument is not allowed.
    """

    def __init__(
        self,
        task: BaseTask,
        seed: int | None,
        split: str = "train",
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.task = task = task.for_split(split)
        self._longest, self._usual_length = task.longest, task.usual_length
        seed = int(np.random.default_rng().integers(2**63)) if seed is None else seed
        self._source: EpisodeSource = Player(
            task, stream_key(seed, split), *pinned_by(task, options)
        )
        self._lock = Lock()

    def take(self, episodes: int) -> Batch:
        """The next `episodes` episodes, as a `Batch`.

        Raises:
            ValueError: If `episodes` is not a whole number of at least 1.
            MemoryError: If the episodes would not fit in memory.
        """
        episodes, conditions = check_int("episodes", episodes), self.task.conditions
        longest = self._longest
        if self._usual_length < longest:  # the few long episodes may not be among these
            longest = int(self.lengths(episodes).max())
        per_step = 8 + 4 * self.task.layout.channels  # bytes: a label and the readings
        size = episodes * (
            per_step * (longest + 1) + BYTES_PER_PRESENTATION * conditions.presentations
        )
        request = f"episodes={episodes:,} of up to {longest:,} steps"
        check_memory(request, size, "ask for fewer or shorter episodes at a time")
        with self._lock:
            return self._source.take(episodes)

    def skip(self, episodes: int) -> None:
        """Pass over the next `episodes` episodes, at no cost."""
        with self._lock:
            self._source.skip(check_int("episodes", episodes, 0))

    def lengths(self, episodes: int) -> NDArray[np.int64]:
        """The steps in each of the next `episodes` episodes, without taking them."""
        size = episodes * BYTES_PER_PRESENTATION * self.task.conditions.presentations
        check_memory(f"episodes={episodes:,}", size, "ask for fewer episodes at a time")
        with self._lock:
            return self._source.lengths(episodes)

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

    Returns:
        The episodes, padded to the longest.

    Raises:
        ValueError: If an argument is not allowed.
        MemoryError: If the episodes would not fit in memory.

    Example:
        >>> batch = sample("TempoWall-v0", 3, seed=0, steps=16)
        >>> batch.readings.shape, batch.labels.shape, batch.lengths.tolist()
        ((3, 17), (3, 16), [16, 16, 16])
    """
    return Stream(get_task(env, **conditions), seed, split_for(env, split), options).take(episodes)
