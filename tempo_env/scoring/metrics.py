"""Scores over whole episodes. They do not depend on how the episodes were batched."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tempo_env.compiled import inline, kernel
from tempo_env.episodes.batch import NO_LABEL, Batch
from tempo_env.scoring.rewards import all_finite, category_of, squared_error
from tempo_env.tasks.base import BaseTask
from tempo_env.tasks.layout import Layout

SETTLED = 4  # right answers in a row that count as having recovered from a switch

# An episode's sums. Of its `actions`, `steps` had a label and `targets` a next reading to predict.
# Of its `presentations`, `finals` had a label at any step.
EPISODE = np.dtype(
    [(name, "f8") for name in ("error", "copy_error", "copy_right")]
    + [(name, "i8") for name in ("actions", "steps", "targets", "right", "finals", "finals_right")]
    + [(name, "i8") for name in ("presentations", "switches", "recovery")]
)


_RATIOS = {
    "mse": ("error", "targets"),
    "step_accuracy": ("right", "steps"),
    "final_accuracy": ("finals_right", "finals"),
    "copy_mse": ("copy_error", "targets"),
    "copy_accuracy": ("copy_right", "steps"),
    "steps_used": ("actions", "presentations"),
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
    return math.fsum(recalls.tolist()) / (len(recalls) or math.nan)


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
        mse: Squared error of the predicted reading, pooled over all steps and sensors.
        step_accuracy: Share of right categories, over all steps at which an answer is due.
        final_accuracy: The same on each presentation's last such step.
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


class _Totals(NamedTuple):
    """What `_count` adds to."""

    episodes: Any  # EPISODE records
    steps_by_label: Any  # (episodes, labels)
    by_step: Any  # (steps seen, 2): right answers, and answers due
    confusion: Any


@inline
def _count_answers(
    layout: Layout, actions: Any, labels: Any, episode: int, totals: _Totals
) -> tuple[int, int]:
    """Add up one presentation's answers, at the steps where one is due.

    Returns its last label, and how many answers came before they settled on the right one.
    """
    sums, last_label, answer = totals.episodes[episode], NO_LABEL, 0
    answers, right, run, recovery = 0, 0, 0, -1
    for seen in range(np.uint64(len(labels))):
        label = labels[seen]
        if label == NO_LABEL:
            continue
        last_label, answer = label, category_of(layout, actions[seen])
        is_right = answer == label
        answers += 1
        right += is_right
        totals.steps_by_label[np.uint64(episode), np.uint64(label)] += 1
        totals.by_step[seen, 0] += is_right
        totals.by_step[seen, 1] += 1
        run = run + 1 if is_right else 0
        if recovery < 0 and run == SETTLED:
            recovery = answers - run
    sums.steps += answers
    sums.right += right
    sums.presentations += len(labels) > 0
    if last_label != NO_LABEL:
        sums.finals += 1
        sums.finals_right += answer == last_label
        totals.confusion[last_label, answer] += 1
    return last_label, answers - run if recovery < 0 else recovery


@inline
def _count_errors(actions: Any, signal: Any, targets: Any, sums: Any) -> None:
    """Add up one episode's squared errors, each as a mean over the channels."""
    channels = signal.shape[1]
    for channel in range(np.uint64(channels)):
        error, copy_error, count = 0.0, 0.0, 0
        for t in range(np.uint64(sums.actions)):
            target = targets[t, channel]
            if not np.isnan(target):
                error += squared_error(actions[t, channel], target)
                copy_error += squared_error(signal[t, channel], target)
                count += 1
        sums.error += error / channels
        sums.copy_error += copy_error / channels
        sums.targets = count


@kernel
def _count(
    layout: Layout,
    totals: _Totals,
    actions: Any,
    signal: Any,
    targets: Any,
    labels: Any,
    draws: Any,
) -> int:
    """Add up a batch. Returns the first episode with an action that is not finite, or −1."""
    for i in range(len(draws)):
        sums, before = totals.episodes[i], NO_LABEL
        for draw in draws[i]:
            start, end = sums.actions, sums.actions + draw.length
            if not all_finite(actions[i, start:end]):
                return i
            label, recovery = _count_answers(
                layout, actions[i, start:end], labels[i, start:end], i, totals
            )
            if NO_LABEL not in (before, label) and label != before:
                sums.switches += 1
                sums.recovery += recovery
            sums.actions, before = end, label
        _count_errors(actions[i], signal[i], targets[i], sums)
    return -1


class Tally:
    """Collects the scores on a task's episodes, batch by batch."""

    def __init__(self, task: BaseTask) -> None:
        self._layout = task.layout
        self._episodes: list[np.ndarray] = []
        self._steps_by_label: list[np.ndarray] = []
        self._by_step = np.zeros((task.longest // task.conditions.presentations, 2), np.int64)
        self._confusion = np.zeros((task.n_categories, task.n_categories), np.int64)

    def add(self, batch: Batch, actions: np.ndarray) -> "Tally":
        """Score the (n, longest, ·) `actions` given in the episodes of `batch`.

        Steps whose label is −1 count towards the errors of prediction, and towards nothing else.

        Returns:
            This tally.

        Raises:
            ValueError: If the batch is not of this task, or the actions do not fit it.
            NotFiniteError: If an action within an episode is not finite.
        """
        self._check_fits(batch)
        expected = (*batch.labels.shape, self._layout.output_size)
        if actions.shape[:2] != expected[:2] or actions.shape[2] < expected[2]:
            raise ValueError(f"actions must have shape {expected}, got {actions.shape}")
        steps_by_label = np.zeros((len(batch), self._layout.categories), np.int32)
        totals = _Totals(
            np.zeros(len(batch), EPISODE), steps_by_label, self._by_step, self._confusion
        )
        arrays: Any = actions, batch.signal, batch.channel_targets, batch.labels, batch.draws
        if (bad := _count(self._layout, totals, *map(np.ascontiguousarray, arrays))) >= 0:
            step = np.argmin(np.isfinite(actions[bad]).all(axis=1))
            episode = bad + sum(map(len, self._episodes))
            raise NotFiniteError(
                f"the agent's action must be finite, but at step {step} of episode {episode} "
                f"it was {actions[bad, step]}"
            )
        self._episodes.append(totals.episodes)
        self._steps_by_label.append(steps_by_label)
        return self

    def _check_fits(self, batch: Batch) -> None:
        """The kernel checks no index, so a batch of another task would corrupt memory."""
        channels, labels = batch.signal.shape[2], batch.labels.max(initial=0) + 1
        steps = batch.draws["length"].max(initial=0)
        is_too_large = labels > self._layout.categories or steps > len(self._by_step)
        if is_too_large or channels != self._layout.channels:
            raise ValueError(
                f"the batch is of another task: it has {channels} sensors, {labels} labels and "
                f"presentations of up to {steps} steps"
            )

    def scores(self) -> Scores:
        """The scores over all the episodes that were added."""
        episodes = np.concatenate(self._episodes)
        steps_by_label = np.sum([counts.sum(axis=0) for counts in self._steps_by_label], axis=0)
        answer = best_constant_answer(steps_by_label)
        episodes["copy_right"] = np.concatenate(
            [counts @ answer for counts in self._steps_by_label]
        )
        last_due = np.flatnonzero(self._by_step[:, 1]).max(initial=-1)
        right, due = self._by_step[: last_due + 1].T
        # Where labels tie, the sum of `copy_right` is rounded, and this share is not.
        floor = {"copy_accuracy": float(steps_by_label.max() / (steps_by_label.sum() or math.nan))}
        return Scores(
            **pooled(episodes) | floor,
            balanced_accuracy=balanced_accuracy(self._confusion),
            accuracy_by_step=right / np.where(due, due, np.nan),
            confusion=self._confusion.copy(),
            episodes=episodes,
        )
