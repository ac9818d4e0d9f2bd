import numpy as np
import pytest

import tempo_models
from helpers import STILL
from tempo_bench.measures import closed_loop_error
from tempo_bench.statistics import interquartile_mean, paired_difference, skill
from tempo_env import Task, Wall, get_task, sample
from tempo_env.metrics import Tally


def test_the_interquartile_mean_drops_extreme_seeds_but_no_cell():
    found = interquartile_mean([[-50, 1, 2, 3, 90], [10, 10, 10]])
    assert found.low < found.value == 6 < found.high and np.isnan(interquartile_mean([[1]]).low)


@pytest.mark.parametrize("seeds", [3, 5])
def test_its_interval_holds_the_truth_95_times_in_100(seeds):
    found = [
        interquartile_mean([row]) for row in np.random.default_rng(0).normal(size=(500, seeds))
    ]
    assert 0.92 < np.mean([one.low < 0 < one.high for one in found]) < 0.985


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


def test_nan_in_closed_loop_is_an_error():
    class Fragile:
        def predict(self, observation, state=None, episode_start=None, deterministic=True):
            return np.where(observation == 0.125, np.nan, 0.125).repeat(3, axis=1), None

    with pytest.raises(ValueError, match="in closed loop"):
        closed_loop_error(Fragile(), get_task("TempoWall-v0"), 3)
