"""`sensors` as a suite's condition, and as an axis that it sweeps or tests along."""

import pytest

import tempo_models
from suites import InProcess, suite
from tempo_bench import evaluate
from tempo_bench.report import charts, summary
from tempo_bench.results.files import published_beside, published_yardsticks
from tempo_bench.runner.plan import plan
from tempo_bench.runner.run import run_suite
from tempo_bench.suite import load_suite

THREE, NINE = [-20, 0, 20], list(range(-40, 41, 10))


def study(**keys):
    return [{"envs": ["TempoWall-v0"], "conditions": {"steps": 8}} | keys]


def test_a_sweep_trains_at_each_level_and_charts_them_in_the_given_order(tmp_path):
    levels = [[0], THREE, NINE, [-10, 10]]
    chosen = suite("memoryless", seeds=1, study=study(sweep={"sensors": levels}))
    rows = run_suite(chosen, tmp_path, InProcess()).rows
    assert [row.error for row in rows] == [""] * 8
    for row, sensors in zip(rows[1::2], levels, strict=True):
        assert row.condition == row.trained_on == f"steps=8, sensors={sensors}"
        model = tempo_models.make("memoryless").fit("TempoWall-v0", 20, steps=8, sensors=sensors)
        scores = evaluate(model, "TempoWall-v0", 20, steps=8, sensors=sensors)
        assert row.measures.mse == scores.mse

    runs = summary.runs_of(rows[::-1])
    assert (runs["yardstick_mse"] < runs["copy_mse"]).all()
    (axes,) = charts.along_axes(summary.by_cell(runs), charts.styles_of(runs), "mse").axes
    ticks = [label.get_text() for label in axes.get_xticklabels()]
    assert ticks == ["[0]", "[-20, 0, 20]", "9 [-40…40]", "[-10, 10]"]
    assert axes.get_xlabel() == "steps=8, sensors (trained at each)"


def test_a_model_may_be_tested_at_other_angles(tmp_path):
    keys = {"conditions": {"steps": 8, "sensors": THREE}, "test": {"sensors": [THREE, [-5, 0, 5]]}}
    rows = run_suite(suite("memoryless", seeds=1, study=study(**keys)), tmp_path, InProcess()).rows
    same, narrower = rows[2:]
    assert same.model_file == narrower.model_file
    assert same.test_set_id != narrower.test_set_id and same.measures.mse != narrower.measures.mse


@pytest.mark.parametrize(
    "keys",
    [
        {"test": {"sensors": [[10], THREE]}},
        {"conditions": {"sensors": THREE}, "test": {"sensors": [[0]]}},
        {"sweep": {"sensors": [THREE, [0]]}, "test": {"sensors": [[-5, 0, 5]]}},
    ],
)
def test_a_test_with_another_number_of_sensors_is_refused_at_planning(keys):
    with pytest.raises(ValueError, match=r"sensor\(s\), but its training has .* use sweep"):
        plan(suite("copy", study=study(**keys)), {})


def test_published_runs_of_one_straight_sensor_are_not_borrowed_for_others():
    def narrowed(conditions):
        return load_suite("regularities").narrowed(["TempoOrder-v0"], ["copy"], conditions, seeds=1)

    def borrowable(conditions):
        runs = plan(narrowed(conditions), {})
        return {run.job.test_set_ids[0] in published_yardsticks() for run in runs}

    assert borrowable({}) == {True}
    assert borrowable({"sensors": [10]}) == borrowable({"sensors": THREE}) == {False}

    # Even under a published condition's name, a row with other sensors meets no published run.
    test_set_id = plan(narrowed({"sensors": THREE}), {})[0].job.test_set_ids[0]
    row = next(iter(published_yardsticks().values())).updated(model="mine")
    assert published_beside([row]) and not published_beside([row.updated(test_set_id=test_set_id)])
