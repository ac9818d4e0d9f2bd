"""Scores over whole episodes. They do not depend on how the episodes were batched."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tempo_env.compiled import kernel
from tempo_env.sampling import Batch
from tempo_env.scoring import all_finite, category_of, squared_error
from tempo_env.task import Task

SETTLED = 4  # right answers in a row that count as having recovered from a switch

EPISODE = np.dtype(
    [(name, "f8") for name in ("error", "copy_error")]
    + [
        (name, "i8")
        for name in ("steps", "targets", "right", "copy_right", "finals", "finals_right")
    ]
    + [("switches", "i8"), ("recovery", "i8")]
)


_RATIOS = {
    "mse": ("error", "targets"),
    "step_accuracy": ("right", "steps"),
    "final_accuracy": ("finals_right", "finals"),
    "copy_mse": ("copy_error", "targets"),
    "copy_accuracy": ("copy_right", "steps"),
    "steps_used": ("steps", "finals"),
    "recovery_steps": ("recovery", "switches"),
}


def pooled(episodes: np.ndarray) -> dict[str, float]:
    """The scores that are single numbers, over some EPISODE records."""
    total = {name: math.fsum(episodes[name].tolist()) for name in EPISODE.names or ()}
    return {
        name: total[part] / total[whole] if total[whole] else math.nan
        for name, (part, whole) in _RATIOS.items()
    }


class NotFiniteError(ValueError):
    """A model gave NaN or infinity."""


@dataclass(frozen=True)
class Scores:
    """How an agent did.

    Attributes:
        mse: Squared error of the predicted reading, pooled over all steps.
        step_accuracy: Share of all steps with the right category.
        final_accuracy: The same on each presentation's last step.
        copy_mse: The `mse` of repeating the last reading, on the same episodes.
        copy_accuracy: The `step_accuracy` of guessing, which answers with the first category.
        steps_used: Mean actions in a presentation.
        recovery_steps: Mean steps from a change of label until the answer is right four times in a
            row, or until the presentation ends. NaN if no label changed.
        accuracy_by_step: Entry i is the accuracy with i + 1 readings of a presentation seen.
        confusion: Counts of (label, final answer).
        episodes: A record of sums for each episode, for paired tests.
    """

    mse: float
    step_accuracy: float
    final_accuracy: float
    copy_mse: float
    copy_accuracy: float
    steps_used: float
    recovery_steps: float = field(compare=False)
    accuracy_by_step: np.ndarray = field(repr=False, compare=False)
    confusion: np.ndarray = field(repr=False, compare=False)
    episodes: np.ndarray = field(repr=False, compare=False)


@kernel
def _count(
    actions: Any,
    readings: Any,
    targets: Any,
    draws: Any,
    episodes: Any,
    by_step: Any,
    confusion: Any,
) -> int:
    """Add up a batch. Returns the first episode with an action that is not finite, or −1."""
    for i in range(len(draws)):
        sums, t = episodes[i], 0
        for presentation in range(draws.shape[1]):
            label, steps = draws[i, presentation].label, draws[i, presentation].length
            if steps == 0:  # an answer ended the episode before it
                break
            run, recovery, answer = 0, -1, 0
            for seen in range(steps):
                if not all_finite(actions[i, t]):
                    return i
                if not np.isnan(targets[i, t]):
                    sums.error += squared_error(actions[i, t, 0], targets[i, t])
                    sums.copy_error += squared_error(readings[i, t], targets[i, t])
                    sums.targets += 1
                answer = category_of(actions[i, t], len(confusion))
                sums.right += answer == label
                by_step[seen, 0] += answer == label
                by_step[seen, 1] += 1
                run = run + 1 if answer == label else 0
                if recovery < 0 and (run == SETTLED or seen == steps - 1):
                    recovery = seen + 1 - run
                t += 1
            sums.steps += steps
            sums.copy_right += steps * (label == 0)
            sums.finals += 1
            sums.finals_right += answer == label
            confusion[label, answer] += 1
            if presentation > 0 and label != draws[i, presentation - 1].label:
                sums.switches += 1
                sums.recovery += recovery
    return -1


class Tally:
    """Collects scores batch by batch."""

    def __init__(self, task: Task) -> None:
        self._episodes: list[np.ndarray] = []
        self._by_step = np.zeros((task.longest // task.conditions.presentations, 2), np.int64)
        self._confusion = np.zeros((task.n_categories, task.n_categories), np.int64)

    def add(self, batch: Batch, actions: np.ndarray) -> "Tally":
        """Score the (n, longest, 1 + K) `actions` given in the episodes of `batch`."""
        expected = (*batch.labels.shape, 1 + len(self._confusion))
        if actions.shape[:2] != expected[:2] or actions.shape[2] < expected[2]:
            raise ValueError(f"actions must have shape {expected}, got {actions.shape}")
        episodes = np.zeros(len(batch), EPISODE)
        actions, readings, draws = map(np.ascontiguousarray, (actions, batch.readings, batch.draws))
        arrays = actions, readings, batch.targets, draws
        if (bad := _count(*arrays, episodes, self._by_step, self._confusion)) >= 0:
            step = np.argmin(np.isfinite(actions[bad]).all(axis=1))
            episode = bad + sum(map(len, self._episodes))
            raise NotFiniteError(
                f"the agent's action must be finite, but at step {step} of episode {episode} "
                f"it was {actions[bad, step]}"
            )
        self._episodes.append(episodes)
        return self

    def scores(self) -> Scores:
        episodes = np.concatenate(self._episodes)
        right, seen = self._by_step[self._by_step[:, 1] > 0].T
        return Scores(
            **pooled(episodes),
            accuracy_by_step=right / seen,
            confusion=self._confusion.copy(),
            episodes=episodes,
        )
