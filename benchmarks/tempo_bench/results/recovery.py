"""Rows from the stored runs alone, for a folder that has lost its results file and the spare."""

import csv
import logging
import re
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path

from tempo_bench.results.files import published_yardsticks
from tempo_bench.results.format1 import names_in_title
from tempo_bench.results.merging import superseded
from tempo_bench.results.reads import disagree
from tempo_bench.results.rows import IDEAL, NEAREST, YARDSTICKS, Heading, Json, Row
from tempo_bench.results.runs import DamagedError, Headings, StoredRun, read_run, run_files
from tempo_bench.util.names import describe, digest
from tempo_env.tasks.conditions import Conditions
from tempo_models.base import storage

log = logging.getLogger(__name__)

# The names of test conditions, by model, env, training condition, seed and mse.
ConditionNames = dict[tuple[str, str, str, int, float], list[str]]

_PLACE = ("env", "trained_on", "condition", "axis", "level", "conditions")


def rows_from_runs(folder: Path) -> list[Row]:
    """The rows that the runs in `folder` give, as if their commands were run again in order."""
    runs = _whole_runs(folder)
    tuned, names = any(run.choice for run in runs), _names_in_csv(folder)
    rows: list[Row] = []
    for run in runs:
        if run.tests:
            headings = run.headings or _headings_from_title(folder, run, tuned, names)
            newer = [run.row(heading, test) for test, heading in headings]
            rows, _ = superseded(rows, newer, partial(_is_outdated_by, newer[0]))
    return _with_yardsticks(rows)


def _whole_runs(folder: Path) -> list[StoredRun]:
    """A folder's runs, oldest first. Damaged ones are reported and left out."""
    dated = []
    for path in run_files(folder):
        try:
            run = read_run(path)
        except DamagedError as error:
            log.warning(f"{error}, so that run is left out; its tempo bench command does it again")
            continue
        dated.append((run.finished or path.stat().st_mtime, run))
    return [run for _, run in sorted(dated, key=lambda pair: pair[0])]


def _is_outdated_by(new: Row, old: Row) -> bool:
    """Whether a later run had other data for a row's env, or other files for its model."""
    if new.measured_against == NEAREST and new.task_id is None:
        # Format 1 has no hash of recordings, so the test series stand for the data.
        other_data = old.cell == new.cell and old.test_set_id != new.test_set_id
    else:
        other_data = old.env == new.env and old.task_id != new.task_id
    return other_data or (old.model == new.model and disagree(old.reads, new.reads))


def _with_yardsticks(rows: list[Row]) -> list[Row]:
    """The rows, with an ideal observer in each cell. It may be a published one, or shared."""
    own_ideals = [row for row in rows if row.model == IDEAL]
    ideals = published_yardsticks() | {row.test_set_id: row for row in own_ideals}
    needing = {
        (row.cell, row.test_set_id): row
        for row in rows
        if row.model != IDEAL and row.test_set_id in ideals
    }
    kept = [
        row
        for row in rows
        if row.model != IDEAL or row.asked_for or (row.cell, row.test_set_id) in needing
    ]
    served = {(row.cell, row.test_set_id) for row in own_ideals}
    for key, row in needing.items():
        if key not in served:
            place = {name: getattr(row, name) for name in _PLACE}
            kept.append(ideals[row.test_set_id].updated(**place, asked_for=False))
    return kept


def _names_in_csv(folder: Path) -> ConditionNames:
    """The names of the test conditions in `results.csv`, in order."""
    names: ConditionNames = defaultdict(list)
    with suppress(OSError, ValueError, KeyError, TypeError, csv.Error):
        for line in csv.DictReader((folder / "results.csv").read_text("utf-8").splitlines()):
            if line["mse"]:
                run = line["model"], line["env"], line["trained_on"], int(line["seed"])
                names[*run, float(line["mse"])].append(line["condition"])
    return names


def _headings_from_title(
    folder: Path, run: StoredRun, tuned: bool, names: ConditionNames
) -> Headings:
    """Format 1 stored a run's names only in its title, and did not name its test conditions."""
    assert run.training is not None
    job, (model, env, trained_on, has_seed) = run.job, names_in_title(run.title)
    is_yardstick = model in YARDSTICKS and not has_seed
    recipe = {name: job[name] for name in ("model", "chosen", "training", "presentations")}
    label_names = _label_names(folder, run)
    headings = []
    for index, (test, measures) in enumerate(zip(job["tests"], run.tests, strict=True)):
        if listed := names.get((model, env, trained_on, job["seed"], measures.mse)):
            condition = listed.pop(0)
        else:
            condition = _test_name(trained_on, job["training"]["conditions"], test["conditions"])
        axes = re.findall(r"(\w+)=", condition) if condition != trained_on else []
        test_set_id = digest([test, job["episodes"], job["test_seed"]])
        heading = Heading(
            env=env,
            trained_on=trained_on,
            condition=condition,
            axis=axes[-1] if axes else "",
            level=index,
            conditions=test["conditions"],
            model=model,
            measured_against=IDEAL if run.training.validation_accuracy is None else NEAREST,
            yardstick=is_yardstick,
            asked_for=model != IDEAL,
            tuned=tuned and not is_yardstick,
            seed=job["seed"],
            episodes=job["episodes"],
            presentations=0 if is_yardstick else job["presentations"],
            settings=job["model"]["settings"] | job["chosen"],
            label_names=label_names,
            controls=test["conditions"].get("controls", []),
            test_set_id=test_set_id,
            variant=digest([recipe, test_set_id, job["tempo"]]),
        )
        headings.append((index, heading))
    return headings


def _test_name(trained_on: str, training: Json, test: Json) -> str:
    """A name from how a test differs from the training. Each omits its default conditions."""
    complete = Conditions().as_json() | test
    given = sorted(training.keys() | test.keys())
    changes = {name: complete[name] for name in given if training.get(name) != test.get(name)}
    if not changes:
        return trained_on
    return describe(changes) if trained_on == "default" else f"{trained_on}, {describe(changes)}"


def _label_names(folder: Path, run: StoredRun) -> list[str]:
    """The labels in the run's model file, or else their numbers."""
    with suppress(ValueError, OSError):
        return list(storage.read(folder / (run.model_file or ""))[0]["task"]["label_names"])
    return [str(label) for label in range(len(run.tests[0].confusion))]
