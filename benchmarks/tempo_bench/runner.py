"""Run a suite: do the jobs that its folder lacks, and bring the folder's results up to date."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tempo_bench import results
from tempo_bench.execution import Outcome, execute
from tempo_bench.jobs import Job, digest
from tempo_bench.measures import TEST_SEED
from tempo_bench.plan import Run, plan
from tempo_bench.pools import Lost, Pool
from tempo_bench.progress import Board
from tempo_bench.rows import Row
from tempo_bench.store import Store
from tempo_bench.suite import Condition, Suite
from tempo_env.recordings.task import RecordedTask
from tempo_env.task import Task

Records = dict[str, dict[str, Any]]


class Summary(NamedTuple):
    rows: list[Row]  # of this command
    reused: int  # jobs that were already stored
    replaced: int  # rows of earlier commands that had other settings


def run_suite(
    suite: Suite, folder: Path, pool: Pool, tasks: Mapping[str, Task] | None = None
) -> Summary:
    """If it is interrupted, the results still get every run that has ended."""
    runs = plan(suite, tasks or {})
    store, records = Store(folder), Records()
    results.read_folder(folder, missing_ok=True)  # refuse a folder that is not ours before working
    known = results.published_yardsticks()
    borrowed = [run for run in runs if not run.asked_for and _exam(run.job, 0) in known]
    runs = [run for run in runs if run.asked_for or _exam(run.job, 0) not in known]
    first = [run.job if run.yardstick else run.tuning for run in runs]
    try:
        reused = _complete(
            [job for job in first if job], "yardsticks and tuning", store, pool, records
        )
        runs = [_tuned(run, records) for run in runs]
        reused += _complete([run.job for run in runs], "runs", store, pool, records)
    finally:
        rows = [row for run in runs for row in _rows(run, records.get(run.job.key))]
        rows += [known[_exam(run.job, 0)] | _names(run, run.tests[0]) for run in borrowed]
        with store.lock:
            replaced = results.update_folder(folder, rows)
    return Summary(rows, reused, replaced)


def _complete(jobs: Sequence[Job], stage: str, store: Store, pool: Pool, records: Records) -> int:
    """Put each job's record in `records`, and return how many were already stored."""
    new = {job.key: job for job in jobs if job.key not in records}
    stored = {key: record for key in new if (record := store.get(key))}
    records.update(stored)
    missing = [job for key, job in new.items() if key not in stored]
    with Board(stage, len(missing)) as board:
        for job, result in pool.run(execute, missing, lambda job: board.start(job.title)):
            outcome = Outcome({}, error=str(result)) if isinstance(result, Lost) else result
            if outcome.error is None:
                record = {"title": job.title, "settings": job.identity} | outcome.found
                records[job.key] = store.put(job.key, record, outcome.model)
            else:  # not stored, so that the next command tries again
                records[job.key] = {"error": outcome.error}
            board.finish(job.title, outcome.error)
    return len(stored)


def _tuned(run: Run, records: Records) -> Run:
    if run.tuning is None:
        return run
    tuning = records[run.tuning.key]
    if "error" in tuning:  # it must not quietly compete untuned
        records[run.job.key] = {"error": f"while tuning: {tuning['error']}"}
        return run
    return run._replace(job=replace(run.job, chosen=tuning["chosen"]))


def _exam(job: Job, index: int) -> str:
    """Names the test episodes: runs that share it were scored on the very same ones."""
    return digest([job.tests[index].identity, job.episodes, TEST_SEED])


def _names(run: Run, test: Condition) -> Row:
    return {
        "env": run.env, "condition": test.name, "trained_on": run.training.name,
        "axis": test.axis, "level": test.level, "conditions": test.values,
        "model": run.model, "yardstick": run.yardstick, "asked_for": run.asked_for,
        "tuned": run.tuned,
    }  # fmt: skip


def _rows(run: Run, record: dict[str, Any] | None) -> Iterator[Row]:
    if record is None:
        return
    job, failed = run.job, "error" in record
    for index, (test, setup) in enumerate(zip(run.tests, job.tests, strict=True)):
        exam, task = _exam(job, index), setup.task
        row = _names(run, test) | {
            "seed": job.seed, "status": "failed" if failed else "ok",
            "error": record.get("error", ""), "episodes": job.episodes,
            "presentations": 0 if run.yardstick else job.presentations,
            "settings": job.entrant.identity["settings"] | job.chosen,
            "label_names": list(task.label_names), "controls": list(task.conditions.controls),
            "exam": exam, "variant": digest([job.recipe, exam, job.identity["tempo"]]),
        }  # fmt: skip
        if isinstance(task, RecordedTask):
            row |= {"units_per_reading": task.units.per_reading, "facts": task.facts()}
        if not failed:
            shared = ("parameters", "train_seconds", "train_cpu_seconds", "versions", "model_file")
            row |= {name: record[name] for name in shared} | record["tests"][index]
            row["history"] = record["history"] if index == 0 else []
            if "validation_accuracy" in record and not run.yardstick:  # it has one fold only
                row["validation_accuracy"] = record["validation_accuracy"]
        yield row
