"""What every way of training is given: a budget of episodes, validation and a progress report."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tempo_env.episodes.batch import Batch, concatenate
from tempo_env.episodes.stream import Stream
from tempo_env.scoring.metrics import Scores, Tally
from tempo_env.tasks.base import BaseTask

OBJECTIVES = {"both": (1.0, 1.0), "prediction": (1.0, 0.0), "category": (0.0, 1.0)}

CHECKS = 10  # points on a learning curve
VALIDATION_EPISODES = 256
VALIDATION_STEPS = 2**19  # at most, so that long episodes cost no more than short ones

Callback = Callable[[dict[str, float]], Any]
Runner = Callable[[np.ndarray, np.ndarray], np.ndarray]


def validation_loss(scores: Scores, objective: str = "both") -> float:
    """Both errors as shares of the trivial baseline's, added. Lower is better."""
    prediction, category = OBJECTIVES[objective]
    chance_error = 1 - 1 / len(scores.confusion)
    errors = scores.mse / (scores.copy_mse or 1), (1 - scores.step_accuracy) / (chance_error or 1)
    return float(np.nansum([prediction * errors[0], category * errors[1]]))  # NaN: no targets


@dataclass
class TrainingRun:
    """One training run's data. It never touches the test split."""

    task: BaseTask
    presentations: int
    seed: int
    report: Callable[[int], Any]
    callback: Callback | None = None
    history: list[dict[str, float]] = field(default_factory=list)
    done: int = 0

    @property
    def episodes(self) -> int:
        """The budget in episodes, rounded up."""
        return -(-self.presentations // self.task.conditions.presentations)

    def generator(self) -> np.random.Generator:
        """Random numbers for the first weights."""
        return np.random.default_rng(self.seed)

    def preview(self) -> Batch:
        """The first training episodes, to take scales from. An unusually long one is cut short."""
        pieces = Stream(self.task, self.seed).pieces(min(self.episodes, self._sample_size))
        return concatenate(piece.cut_off(self.task.usual_length) for piece in pieces)

    def batches(self, multiple: int = 1) -> Iterator[Batch]:
        """The training episodes, in chunks of a `multiple` of episodes that fit in cache."""
        for batch in Stream(self.task, self.seed).chunks(
            self.episodes, multiple, self._chunk_steps
        ):
            self.spend(len(batch))
            yield batch

    def rounds(self, multiple: int = 1) -> Iterator[list[Batch]]:
        """The same episodes, a `multiple` of them at a time, each time in `Stream.pieces`."""
        stream = Stream(self.task, self.seed)
        for count in stream.chunk_sizes(self.episodes, multiple, self._chunk_steps):
            self.spend(count)
            yield list(stream.pieces(count))

    @property
    def _chunk_steps(self) -> int:
        return min(2**17, self.episodes * self.task.usual_length // CHECKS)

    def spend(self, episodes: int) -> None:
        """Count episodes against the budget, and report them."""
        self.done += episodes
        self.report(episodes * self.task.conditions.presentations)

    def check_is_due(self) -> bool:
        """Whether enough of the budget has gone by for the next point of the learning curve."""
        per_episode = self.task.conditions.presentations
        before = self.history[-1]["presentations"] // per_episode if self.history else 0
        return self.done * CHECKS // self.episodes > before * CHECKS // self.episodes

    def validate(self, run: Runner) -> Scores:
        """Score a model on the validation episodes, and add that to the learning curve."""
        return self.note((batch, run(batch.inputs, batch.lengths)) for batch in self.validation)

    def note(self, played: Iterable[tuple[Batch, np.ndarray]]) -> Scores:
        """The same, for validation batches with the actions that were given in them."""
        tally = Tally(self.task.for_split("validation"))
        for batch, actions in played:
            tally.add(batch, actions)
        scores = tally.scores()
        point = {name: getattr(scores, name) for name in ("mse", "step_accuracy", "final_accuracy")}
        self.history.append(
            {"presentations": self.done * self.task.conditions.presentations} | point
        )
        if self.callback:
            self.callback(dict(self.history[-1]))
        return scores

    @property
    def _sample_size(self) -> int:
        return min(VALIDATION_EPISODES, max(4, VALIDATION_STEPS // self.task.usual_length))

    @cached_property
    def validation(self) -> list[Batch]:
        """The validation episodes, in order."""
        count = self.task.for_split("validation").n_episodes or self._sample_size
        return list(Stream(self.task, self.seed, "validation").pieces(count))
