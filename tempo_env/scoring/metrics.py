"""Scores over whole episodes. They do not depend on how the episodes were batched."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tempo_env.compiled import kernel
from tempo_env.episodes.stream import Batch
from tempo_env.scoring.rewards import all_finite, category_of, squared_error
from tempo_env.tasks.task import Task

SETTLED = 4  # right answers in a row that count as having recovered from a switch

EPISODE = np.dtype(
    [(name, "f8") for name in ("error", "copy_error", "copy_right")]
    + [(name, "i8") for name in ("steps", "targets", "right", "finals", "finals_right")]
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


def balanced_accuracy(confusion: np.ndarray) -> float:
    """The mean over the labels that occur of the share of right answers for that label.

    Args:
        confusion: Counts of (label, answer).
    """
    shown = confusion.sum(axis=1)
    occurs = shown > 0
    recalls = confusion.diagonal()[occurs] / shown[occurs]
    return math.fsum(recalls.tolist()) / len(recalls)


def best_constant_answer(steps_by_label: np.ndarray) -> np.ndarray:
    """The probability of each label in the best answer that ignores the readings.

    It is 1 for the label with the most steps. Labels that tie share it equally, so that nothing
    depends on their order.
    """
    commonest = steps_by_label >= steps_by_label.max() * (1 - 1e-12)
    return np.asarray(commonest / (np.count_nonzero(commonest) or math.nan))


class NotFiniteError(ValueError):
    """A model gave NaN or infinity."""


@dataclass(frozen=True)
class Scores:
    """How an agent did.

    Attributes:
        mse: Squared error of the predicted reading, pooled over all steps.
        step_accuracy: Share of all steps with the right category.
        final_accuracy: The same on each presentation's last step.
        balanced_accuracy: The mean over labels of `final_accuracy` on that label. A constant answer
            gets 1 / K for K labels, however rare some of them are.
        copy_mse: The `mse` of repeating the last reading, on the same episodes.
        copy_accuracy: The `step_accuracy` of the best constant answer, which is the label that has
            the most steps in these episodes.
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
    balanced_accuracy: float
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
        self._draws: list[np.ndarray] = []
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
        self._draws.append(draws)
        return self

    def scores(self) -> Scores:
        """The scores over all the episodes that were added."""
        episodes = np.concatenate(self._episodes)
        labels = np.concatenate([draws["label"] for draws in self._draws])
        lengths = np.concatenate([draws["length"] for draws in self._draws])
        steps_by_label = np.bincount(labels.ravel(), lengths.ravel(), len(self._confusion))
        constant_answer = best_constant_answer(steps_by_label)
        episodes["copy_right"] = (constant_answer[labels] * lengths).sum(axis=1)
        right, seen = self._by_step[self._by_step[:, 1] > 0].T
        # Where labels tie, the sum of `copy_right` is rounded, and this share is not.
        floor = {"copy_accuracy": float(steps_by_label.max() / steps_by_label.sum())}
        return Scores(
            **pooled(episodes) | floor,
            balanced_accuracy=balanced_accuracy(self._confusion),
            accuracy_by_step=right / seen,
            confusion=self._confusion.copy(),
            episodes=episodes,
        )
