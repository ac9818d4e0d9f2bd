import numpy as np
import pytest

import tempo_models
from helpers import STILL
from tempo_bench import evaluate
from tempo_bench.evaluation.adapter import adapt
from tempo_bench.evaluation.measures import closed_loop_error, measure
from tempo_bench.results.rows import Blocks, Measures
from tempo_bench.results.skills import ScoredRun, Yardstick
from tempo_bench.results.statistics import (
    SeedScores,
    interval,
    leave_each_block_out,
    mean_over_cells,
)
from tempo_env import Task, Wall, get_task, load_recordings, sample
from tempo_env.scoring.metrics import Tally


class Always:
    def __init__(self, task, label):
        self.action = np.eye(1 + task.n_categories)[1 + task.label_names.index(label)]

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return np.tile(self.action, (len(observation), 1)), None


def without_episode_noise(values, seeds=None):
    values = np.array(values, float)
    seeds = np.arange(len(values)) if seeds is None else np.array(seeds)
    return SeedScores(seeds, values, values[:, None].repeat(10, axis=1))


def test_the_interquartile_mean_drops_extreme_seeds_but_no_cell():
    cells = [without_episode_noise([-50, 1, 2, 3, 90]), without_episode_noise([10, 10], [1, 4])]
    found = interval(mean_over_cells(cells))
    assert found.low < found.value == 6 < found.high


def test_leaving_a_block_out_pools_the_others():
    blocks = [[1, 2, 3], [], [10], [4, 4]]
    found = leave_each_block_out(4, [2, np.nan, 10, 4], list(map(len, blocks)))
    assert found == pytest.approx(
        [np.concatenate(blocks[:i] + blocks[i + 1 :]).mean() for i in range(4)]
    )


def test_skill_runs_from_the_floor_to_the_yardstick_or_is_undefined():
    def skill(mse, copying_by_block):
        unused = {name: [1, 1] for name in Blocks.model_fields}
        blocks = Blocks(**unused | {"copy_mse": copying_by_block, "targets": [7, 7]})
        ideal = Measures.model_construct(
            mse=1, copy_mse=5, step_accuracy=1, copy_accuracy=1, blocks=blocks
        )
        return ScoredRun(0, 14, ideal.updated(mse=mse), Yardstick.of(ideal)).score(
            "prediction_skill"
        )

    assert [skill(mse, [4.9, 5.1]) for mse in (5, 2, 1)] == [0, 0.75, 1]
    assert np.isnan(skill(2, [0, 10]))


def measured(agent, task, episodes):
    return Measures(**measure(adapt(agent), task, episodes, traced=False))


def recordings(counts, lengths):
    """Series whose level gives their label away, the same for training and for the test."""
    generator, series, labels = np.random.default_rng(0), [], []
    for level, ((label, count), length) in enumerate(zip(counts.items(), lengths, strict=True)):
        series += list(generator.normal(level, 0.01, (count, length)))
        labels += [label] * count
    return load_recordings((series, labels), ([values + 0.001 for values in series], labels))


@pytest.mark.parametrize("rare", ["abnormal", "odd"])
def test_always_answering_the_common_label_earns_no_skill(rare):
    task = recordings({rare: 20, "normal": 980}, [6, 6])
    constant = measured(Always(task, "normal"), task, 1000)
    yardstick = measured(tempo_models.make("nearest-neighbour").fit(task), task, 1000)
    assert constant.copy_accuracy == constant.final_accuracy == 0.98
    assert (constant.balanced_accuracy, yardstick.balanced_accuracy) == (0.5, 1)
    assert ScoredRun(0, 1000, constant, Yardstick.of(yardstick)).score("category_skill") == 0


def test_the_floor_is_the_best_constant_answer_by_steps_at_any_batch_size():
    few_but_long = recordings({"a": 10, "b": 5, "c": 12}, [4, 30, 4])
    for task in (few_but_long, get_task("TempoObjects-v0", presentations=2)):
        agents = [Always(task, label) for label in task.label_names]
        scores = [evaluate(agent, task, 27, batch_size=4) for agent in agents]
        assert {one.copy_accuracy for one in scores} == {max(one.step_accuracy for one in scores)}
        assert [one.balanced_accuracy for one in scores] == pytest.approx([1 / 3] * 3)


def test_blocks_of_recordings_vary_as_random_samples_would():
    task = recordings({"a": 100, "b": 100}, [6, 6])
    blocks = measured(Always(task, "a"), task, 200).blocks.final_accuracy
    assert np.std(blocks, ddof=1) == pytest.approx(np.sqrt(0.5 * 0.5 / 20), rel=0.5)


def test_labels_that_tie_share_the_floor_in_every_block():
    task = recordings({"a": 15, "b": 15}, [6, 6])
    assert set(measured(Always(task, "a"), task, 30).blocks.copy_accuracy) == {0.5}


def test_recovery_and_accuracy_by_step_count_a_late_answer():
    task = Task({"a": Wall.from_levels([1]), "b": Wall.from_levels([2])}, steps=10, presentations=3)
    batch = sample(task, 40, seed=0)
    late = np.eye(3, dtype="f4")[1 + batch.labels[:, np.maximum(np.arange(30) - 3, 0)]]
    scores = Tally(task).add(batch, late).scores()
    assert (scores.recovery_steps, scores.final_accuracy) == (3, 1)
    assert (scores.accuracy_by_step == 1).tolist() == [False] * 3 + [True] * 7


def test_closed_loop_error_of_copying_a_ramp_grows_as_the_square():
    task = Task({"ramp": Wall([(0, 0), (1, 2.5)])}, steps=20, phase=0, **STILL)
    errors = closed_loop_error(adapt(tempo_models.make("copy")).bind(task), 3)
    assert errors == pytest.approx((np.arange(1, 11) / 20) ** 2, rel=1e-4)


def test_nan_in_closed_loop_is_an_error():
    class Fragile:
        def predict(self, observation, state=None, episode_start=None, deterministic=True):
            return np.where(observation == 0.125, np.nan, 0.125).repeat(3, axis=1), None

    with pytest.raises(ValueError, match="in closed loop"):
        closed_loop_error(adapt(Fragile()).bind(get_task("TempoWall-v0")), 3)
