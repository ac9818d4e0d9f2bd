"""Run a suite: do the jobs that its folder lacks, and bring the folder's results up to date."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tempo_bench.results import folder as results
from tempo_bench.results.rows import Row
from tempo_bench.runner import shipping
from tempo_bench.runner.execution import Outcome, execute
from tempo_bench.runner.jobs import Job, digest, exam_id
from tempo_bench.runner.plan import Run, plan
from tempo_bench.runner.pools import ClusterPool, Lost, Pool
from tempo_bench.runner.progress import Board
from tempo_bench.runner.staleness import Present
from tempo_bench.runner.store import Record, Store, row_of
from tempo_bench.suite import Condition, Suite
from tempo_bench.util import outputs
from tempo_env.recordings.task import RecordedTask
from tempo_env.tasks.base import BaseTask

Records = dict[str, Record]  # by the job's key


class Summary(NamedTuple):
    rows: list[Row]  # of this command
    reused: int  # jobs that were already stored
    replaced: int  # rows of earlier commands that had other settings, data or source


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

    Raises:
        ValueError: Before any job starts, if the suite is wrong, the folder holds someone else's
            results, or an input or a model's file would be overwritten.
    """
    runs = plan(suite, tasks or {})
    present = Present(runs, tasks or {})
    outputs.check_folder(folder, outputs.RESULTS, [*inputs, *present.model_inputs()])
    results.read_folder(folder, missing_ok=True)  # refuse a folder that is not ours before working
    if isinstance(pool, ClusterPool):
        shipping.pack(job for run in runs for job in (run.job, run.tuning) if job)

    store, records = Store(folder), Records()
    known = results.published_yardsticks()
    borrowed = [run for run in runs if not run.asked_for and _exam(run.job, 0) in known]
    runs = [run for run in runs if run.asked_for or _exam(run.job, 0) not in known]
    first = [run.job if run.yardstick else run.tuning for run in runs]
    try:
        stage = _Stage(runs, present, store, records)
        reused = stage.complete([job for job in first if job], "yardsticks and tuning", pool)
        runs = [_tuned(run, records) for run in runs]
        stage = _Stage(runs, present, store, records)
        reused += stage.complete([run.job for run in runs], "runs", pool)
    finally:
        rows = [
            row_of(head, records[run.job.key], index)
            for run in runs
            if run.job.key in records
            for index, head in _heads(run, present)
        ]
        rows += [known[_exam(run.job, 0)] | _names(run, run.tests[0]) for run in borrowed]
        # A model may have opened more files in `fit`, which were not known before.
        outputs.check_folder(folder, outputs.RESULTS, present.model_inputs())
        replaced = results.update_folder(folder, rows, present.outdates) if rows else 0
    return Summary(rows, reused, replaced)


class _Stage:
    """Jobs that can run side by side. Their records go into `store` and `records`."""

    def __init__(self, runs: list[Run], present: Present, store: Store, records: Records) -> None:
        self._present, self._store, self._records = present, store, records
        self._runs: dict[str, list[Run]] = defaultdict(list)  # one job may have several names
        for run in runs:
            self._runs[run.job.key].append(run)

    def complete(self, jobs: Sequence[Job], name: str, pool: Pool) -> int:
        """Get each job's record, and return how many were already stored."""
        new = {job.key: job for job in jobs if job.key not in self._records}
        stored = {key: record for key, job in new.items() if (record := self._store.get(job))}
        self._records.update(stored)
        missing = [job for key, job in new.items() if key not in stored]
        with Board(name, len(missing)) as board:
            for job, result in pool.run(execute, missing, lambda job: board.start(job.title)):
                outcome = Outcome({}, error=str(result)) if isinstance(result, Lost) else result
                self._records[job.key] = self._record(job, outcome)
                board.finish(job.title, self._records[job.key].get("error"))
        return len(stored)

    def _record(self, job: Job, outcome: Outcome) -> Record:
        error, reads = outcome.error, outcome.reads
        if (source := job.entrant.source) and reads:
            error = "; ".join(filter(None, [source.mismatch(reads), error])) or None
            reads = source.code | reads
        if error is not None:  # not stored, so that the next command tries again
            return {"error": error, "reads": reads}
        heads = [head for run in self._runs[job.key] for head in _heads(run, self._present)]
        return self._store.put(job, outcome.found | {"reads": reads, "heads": heads}, outcome.model)


def _tuned(run: Run, records: Records) -> Run:
    if run.tuning is None:
        return run
    tuning = records[run.tuning.key]
    if "error" in tuning:  # it must not quietly compete untuned
        records[run.job.key] = {"error": f"while tuning: {tuning['error']}"}
        return run
    return run._replace(job=replace(run.job, chosen=tuning["chosen"]))


def _exam(job: Job, index: int) -> str:
    return exam_id(job.tests[index], job.episodes)


def _names(run: Run, test: Condition) -> Row:
    return {
        "env": run.env, "condition": test.name, "trained_on": run.training.name,
        "axis": test.axis, "level": test.level, "conditions": test.values,
        "model": run.model, "yardstick": run.yardstick, "asked_for": run.asked_for,
        "tuned": run.tuned,
    }  # fmt: skip


def _heads(run: Run, present: Present) -> Iterator[tuple[int, Row]]:
    """The number of each of a run's tests, with what its row holds before the run."""
    job = run.job
    for index, (test, setup) in enumerate(zip(run.tests, job.tests, strict=True)):
        exam, task = _exam(job, index), setup.task
        head = _names(run, test) | {
            "seed": job.seed, "episodes": job.episodes,
            "presentations": 0 if run.yardstick else job.presentations,
            "settings": job.entrant.identity["settings"] | job.chosen,
            "label_names": list(task.label_names), "controls": list(task.conditions.controls),
            "exam": exam, "variant": digest([job.recipe, exam, job.identity["tempo"]]),
        }  # fmt: skip
        if run.env in present.task_ids:
            head["task_id"] = present.task_ids[run.env]
        if isinstance(task, RecordedTask):
            head |= {"units_per_reading": task.units.per_reading, "facts": task.facts()}
        yield index, head
