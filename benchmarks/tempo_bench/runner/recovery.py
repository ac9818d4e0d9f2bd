"""Rows from the stored runs alone, for a folder that has lost its results file."""

import csv
import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tempo_bench.results.rows import Row, upgraded
from tempo_bench.runner.jobs import digest
from tempo_bench.runner.plan import IDEAL, YARDSTICKS
from tempo_bench.runner.store import DamagedError, Record, read_record, record_files, row_of
from tempo_bench.suite import describe
from tempo_env.tasks.conditions import Conditions
from tempo_models.base import storage

log = logging.getLogger(__name__)

Names = dict[tuple[str, str, str, int, float], list[str]]

_TITLE = re.compile(r"(?P<model>.+?), (?P<env>.+?), (?P<condition>.+?)(?P<seed>, seed \d+)?", re.S)


def stored_rows(folder: Path) -> list[list[Row]]:
    """The rows of each run in `folder`, oldest first. Damaged runs are reported and left out."""
    runs = []
    for path in record_files(folder):
        try:
            record = read_record(path)
        except DamagedError as error:
            log.warning(f"{error}, so that run is left out; its tempo bench command does it again")
            continue
        runs.append((record.get("finished", path.stat().st_mtime), record))

    records = [record for _, record in sorted(runs, key=lambda run: run[0]) if "tests" in record]
    tuned = len(records) < len(runs)  # the others are choices from a grid
    found, names = [], _names_in_csv(folder)
    for record in records:
        heads = record.get("heads") or list(_heads_from_title(folder, record, tuned, names))
        rows = [row_of(head, record, index) for index, head in heads]
        found.append([upgraded(row, record["format"]) for row in rows])
    return found


def _names_in_csv(folder: Path) -> Names:
    """The names of the test conditions in `results.csv`, in order, by run and by its error."""
    names: Names = defaultdict(list)
    with suppress(OSError, ValueError, KeyError, TypeError, csv.Error):
        for row in csv.DictReader((folder / "results.csv").read_text("utf-8").splitlines()):
            if row["mse"]:
                run = row["model"], row["env"], row["trained_on"], int(row["seed"])
                names[*run, float(row["mse"])].append(row["condition"])
    return names


def _heads_from_title(
    folder: Path, record: Record, tuned: bool, names: Names
) -> Iterator[tuple[int, Row]]:
    """Tempo 0.1 stored a run's names only in its title, and did not name its test conditions."""
    job, title = record["settings"], _TITLE.fullmatch(record["title"])
    assert title is not None
    yardstick = title["model"] in YARDSTICKS and not title["seed"]
    recipe = {name: job[name] for name in ("model", "chosen", "training", "presentations")}
    learnt = _learnt_task(folder, record)
    recorded = "validation_accuracy" in record
    for index, test in enumerate(job["tests"]):
        changes = _changes(job["training"]["conditions"], test["conditions"])
        condition = describe(changes) if changes else title["condition"]
        if changes and title["condition"] != "default":
            condition = f"{title['condition']}, {condition}"
        run = title["model"], title["env"], title["condition"], job["seed"]
        if listed := names.get((*run, record["tests"][index]["mse"])):
            condition = listed.pop(0)
        axes = re.findall(r"(\w+)=", condition) if condition != title["condition"] else []
        exam = digest([test, job["episodes"], job["test_seed"]])
        numbers = [str(label) for label in range(len(record["tests"][index]["confusion"]))]
        head = {
            "env": title["env"], "condition": condition, "trained_on": title["condition"],
            "axis": axes[-1] if axes else "", "level": index,
            "conditions": test["conditions"], "model": title["model"],
            "yardstick": yardstick, "asked_for": title["model"] != IDEAL,
            "tuned": tuned and not yardstick, "seed": job["seed"], "episodes": job["episodes"],
            "presentations": 0 if yardstick else job["presentations"],
            "settings": job["model"]["settings"] | job["chosen"],
            "label_names": learnt.get("label_names", numbers),
            "controls": test["conditions"].get("controls", []),
            "exam": exam, "variant": digest([recipe, exam, job["tempo"]]),
        }  # fmt: skip
        yield index, head | ({"facts": {}} if recorded else {})


def _changes(training: dict[str, Any], test: dict[str, Any]) -> dict[str, Any]:
    """The test's conditions that differ from the training's. Each omits its default values."""
    complete = Conditions().as_json() | test
    names = sorted(training.keys() | test.keys())
    return {name: complete[name] for name in names if training.get(name) != test.get(name)}


def _learnt_task(folder: Path, record: Record) -> dict[str, Any]:
    with suppress(ValueError, OSError):
        return dict(storage.read(folder / (record["model_file"] or ""))[0]["task"])
    return {}
