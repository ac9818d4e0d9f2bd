"""Scores of hand-made episodes."""

import math
from dataclasses import replace

import numpy as np
import pytest

from tempo_env import Batch, get_task
from tempo_env.episodes.batch import DRAW
from tempo_env.scoring.metrics import Tally

TASK = get_task("TempoWall-v0", steps=6, sensors=[0, 10])


def episode(labels, answers, presentations=1):
    """Readings rise by 0.1 and 0.2 a step. Predictions are 0.1 and 0.3 too high."""
    steps = len(labels)
    signal = np.outer(np.arange(steps + 1), [0.1, 0.2]).astype(np.float32)[None]
    draws = np.zeros((1, presentations), DRAW)
    draws["length"] = steps // presentations
    batch = Batch(signal, np.array([labels]), np.array([steps]), draws, has_channel_axis=True)
    actions = np.dstack([batch.targets + np.array([0.1, 0.3]), np.eye(2)[None, answers]])
    return batch, actions.astype(np.float32)


def test_answers_are_not_scored_where_none_is_due():
    scores = Tally(TASK).add(*episode([-1, 0, -1, 0, 0, -1], [1, 1, 1, 0, 0, 1])).scores()
    assert (scores.step_accuracy, scores.final_accuracy) == (2 / 3, 1)
    assert (scores.copy_accuracy, scores.steps_used) == (1, 6)
    np.testing.assert_equal(scores.accuracy_by_step, [np.nan, 0, np.nan, 1, 1])
    assert scores.confusion.tolist() == [[1, 0], [0, 0]]
    assert scores.mse == pytest.approx((0.1**2 + 0.3**2) / 2)
    assert scores.copy_mse == pytest.approx((0.1**2 + 0.2**2) / 2)


def test_recovery_counts_only_answers_that_were_due():
    labels, answers = [0] * 6 + [-1, -1, 1, 1, -1, 1], [0] * 9 + [1, 0, 1]
    assert Tally(TASK).add(*episode(labels, answers, 2)).scores().recovery_steps == 1


def test_a_presentation_without_a_label_has_steps_but_no_answer():
    tally = Tally(TASK).add(*episode([-1] * 6, [0] * 6))
    assert math.isnan(tally.scores().final_accuracy) and math.isnan(tally.scores().step_accuracy)
    scores = tally.add(*episode([1] * 4, [1] * 4)).scores()
    assert (scores.final_accuracy, scores.steps_used) == (1, 5)


def test_a_batch_of_another_task_is_refused():
    batch, actions = episode([0] * 6, [0] * 6)
    for other in (
        (replace(batch, signal=batch.signal[..., :1]), actions),
        (replace(batch, labels=batch.labels + 2), actions),
        episode([0] * 7, [0] * 7),
    ):
        with pytest.raises(ValueError, match="another task"):
            Tally(TASK).add(*other)
