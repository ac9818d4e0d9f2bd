import numpy as np
import pytest
from scipy import stats

import tempo_models
from helpers import STILL
from tempo_bench.measures import closed_loop_error
from tempo_bench.statistics import interquartile_mean, paired_difference, skill
from tempo_env import Task, Wall, sample
from tempo_env.metrics import Tally


def test_the_interquartile_mean_is_the_trimmed_mean():
    values = np.random.default_rng(0).normal(size=(3, 7))
    found = interquartile_mean(values)
    assert found.low < found.value == pytest.approx(stats.trim_mean(values.ravel(), 0.25))
    assert found.value < found.high and np.isnan(interquartile_mean([[1]]).low)


@pytest.mark.parametrize(("gap", "low", "high"), [(0, 0.005, 0.07), (5, 0.95, 1)])
def test_paired_comparisons_separate_only_what_differs(gap, low, high):
    generator, apart = np.random.default_rng(0), []
    for _ in range(400):
        pair = generator.normal(size=(2, 5, 1)) + generator.normal(size=(2, 1, 10))
        first, second = pair + 50 * generator.normal(size=10)  # hard episodes are hard for both
        found = paired_difference(first + gap, second)
        apart.append(not found.low <= 0 <= found.high)
    assert low <= np.mean(apart) <= high


def test_skill_runs_from_the_baseline_to_the_observer_or_is_undefined():
    ideal = {"mse": 1, "copy_mse": 5, "blocks": {"mse": [1, 1], "copy_mse": [4.9, 5.1]}}
    assert [skill({"mse": mse}, ideal, "mse", "copy_mse") for mse in (5, 2, 1)] == [0, 0.75, 1]
    ideal["blocks"]["copy_mse"] = [0, 10]
    assert np.isnan(skill({"mse": 2}, ideal, "mse", "copy_mse"))


def test_recovery_and_accuracy_by_step_count_a_late_answer():
    task = Task({"a": Wall.from_levels([1]), "b": Wall.from_levels([2])}, steps=10, presentations=3)
    batch = sample(task, 40, seed=0)
    late = np.eye(3, dtype="f4")[1 + batch.labels[:, np.maximum(np.arange(30) - 3, 0)]]
    scores = Tally(task).add(batch, late).scores()
    assert (scores.recovery_steps, scores.final_accuracy) == (3, 1)
    assert (scores.accuracy_by_step == 1).tolist() == [False] * 3 + [True] * 7


def test_closed_loop_error_of_copying_a_ramp_grows_as_the_square():
    task = Task({"ramp": Wall([(0, 0), (1, 2.5)])}, steps=20, phase=0, **STILL)
    errors = closed_loop_error(tempo_models.make("copy"), task, 3)
    assert errors == pytest.approx((np.arange(1, 11) / 20) ** 2, rel=1e-4)
