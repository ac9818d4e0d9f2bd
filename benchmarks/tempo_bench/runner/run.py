"""Run a suite: do the jobs that its folder lacks, and bring the folder's results up to date."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tempo_bench.results.files import published_yardsticks
from tempo_bench.results.folder import read_folder, update_folder
from tempo_bench.results.rows import Heading, Json, Row
from tempo_bench.results.runs import Headings, StoredRun
from tempo_bench.runner import shipping
from tempo_bench.runner.job_runner import JobRunner
from tempo_bench.runner.jobs import Failure, Job
from tempo_bench.runner.plan import PlannedRun, plan, yardstick_of
from tempo_bench.runner.pools import ClusterPool, Pool
from tempo_bench.runner.staleness import CurrentInputs
from tempo_bench.suite import Condition, Suite
from tempo_bench.util import outputs
from tempo_bench.util.names import digest
from tempo_env.tasks.base import BaseTask


class Summary(NamedTuple):
    """What one command did.

    Attributes:
        rows: The suite's rows, without the folder's others.
        reused: How many jobs were already stored.
        replaced: How many rows of earlier commands had other settings, data or source, and left.
    """

    rows: list[Row]
    reused: int
    replaced: int


def run_suite(
    suite: Suite,
    folder: Path,
    pool: Pool,
    tasks: Mapping[str, BaseTask] | None = None,
    inputs: Sequence[Path] = (),
) -> Summary:
    """Run what `folder` lacks of a suite. If it is interrupted, the results get every finished run.

    Args:
        suite: What to run.
        folder: The results folder.
        pool: Where the jobs run.
        tasks: The suite's envs that are not registered, by name.
        inputs: The files that the suite and the tasks came from.

    Returns:
        The suite's rows, and how they relate to the folder's earlier ones.

    Raises:
        ValueError: Before any job starts, if the suite is wrong, the folder holds someone else's
            results, or an input or a model's file would be overwritten.
    """
    runs = plan(suite, tasks or {})
    current = CurrentInputs(runs, tasks or {})
    outputs.check_folder(folder, outputs.RESULTS, [*inputs, *current.model_inputs()])
    read_folder(folder, missing_ok=True)  # refuse a folder that is not ours before working
    if isinstance(pool, ClusterPool):
        shipping.pack(job for run in runs for job in (run.job, run.tuning) if job)

    runs, borrowed = _borrow_yardsticks(runs)
    runner = JobRunner(folder, pool)
    try:
        first = [run.job if run.yardstick else run.tuning for run in runs]
        runner.complete(filter(None, first), "yardsticks and tuning", _index(runs, current))
        runs = [_tuned(run, runner) for run in runs]
        runner.complete([run.job for run in runs], "runs", _index(runs, current))
    finally:
        rows = [row for run in runs for row in _rows(run, runner, current)] + borrowed
        # A model may have opened more files in `fit`, which were not known before.
        outputs.check_folder(folder, outputs.RESULTS, current.model_inputs())
        replaced = update_folder(folder, rows, current.outdates) if rows else 0
    return Summary(rows, runner.reused, replaced)


def _borrow_yardsticks(runs: list[PlannedRun]) -> tuple[list[PlannedRun], list[Row]]:
    """The runs that must be done, and published rows in place of the others.

    A yardstick that the suite does not list is borrowed if it is published for the very same test
    episodes: the same shapes, conditions, sensors and count.
    """
    published, needed, borrowed = published_yardsticks(), [], []
    for run in runs:
        row = None if run.asked_for else published.get(run.job.test_set_ids[0])
        if row is None:
            needed.append(run)
        else:
            borrowed.append(row.updated(**_names(run, run.tests[0])))
    return needed, borrowed


def _tuned(run: PlannedRun, runner: JobRunner) -> PlannedRun:
    """The run with the settings that its tuning chose."""
    if run.tuning is None:
        return run
    tuning = runner.results[run.tuning.key]
    if isinstance(tuning, Failure):  # it must not quietly compete untuned
        runner.results[run.job.key] = Failure(f"while tuning: {tuning.error}")
        return run
    assert tuning.choice is not None
    return replace(run, job=replace(run.job, chosen=tuning.choice.chosen))


def _rows(run: PlannedRun, runner: JobRunner, current: CurrentInputs) -> Iterator[Row]:
    """A row for each of a run's tests, or none if its job has not ended."""
    result = runner.results.get(run.job.key)
    for test, heading in _headings(run, current):
        if isinstance(result, StoredRun):
            yield result.row(heading, test)
        elif isinstance(result, Failure):
            yield Row.failed(heading, result.error, result.reads)


def _index(runs: list[PlannedRun], current: CurrentInputs) -> Callable[[Job], Headings]:
    """A function that gives a job's headings. One job may serve runs of several names."""
    by_key = defaultdict(list)
    for run in runs:
        by_key[run.job.key].append(run)
    return lambda job: [pair for run in by_key[job.key] for pair in _headings(run, current)]


def _headings(run: PlannedRun, current: CurrentInputs) -> Headings:
    job, headings = run.job, []
    for index, test in enumerate(run.tests):
        task, test_set_id = job.tests[index].task, job.test_set_ids[index]
        heading = Heading(
            **_names(run, test),
            measured_against=yardstick_of(task),
            seed=job.seed,
            episodes=job.episodes,
            presentations=0 if run.yardstick else job.presentations,
            settings=job.model.identity["settings"] | job.chosen,
            label_names=list(task.label_names),
            controls=list(task.conditions.controls),
            test_set_id=test_set_id,
            variant=digest([job.recipe, test_set_id, job.identity["tempo"]]),
            task_id=current.task_ids.get(run.env),
            units_per_reading=task.units_per_reading,
            facts=task.facts(),
        )
        headings.append((index, heading))
    return headings


def _names(run: PlannedRun, test: Condition) -> Json:
    """The fields of a heading that say where the suite puts a row."""
    return {
        "env": run.env,
        "trained_on": run.training.name,
        "condition": test.name,
        "axis": test.axis,
        "level": test.level,
        "conditions": test.values,
        "model": run.model,
        "yardstick": run.yardstick,
        "asked_for": run.asked_for,
        "tuned": run.tuned,
    }
