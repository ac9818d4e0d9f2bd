"""The `runs/` of a results folder. Finished jobs are added to it one file at a time."""

import hashlib
import json
import logging
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tempo_bench.results.rows import FORMAT, Row
from tempo_bench.runner.jobs import Job, digest
from tempo_bench.util.outputs import RUN, lock_of
from tempo_env.util.files import write_atomically

log = logging.getLogger(__name__)

Record = dict[str, Any]


class DamagedError(ValueError):
    """A file of a results folder is not as Tempo wrote it."""


def checked_format(content: Any, path: Path) -> dict[str, Any]:
    """The content of a results file, unless it is something else or from a newer Tempo."""
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise DamagedError(f"{path} is not a Tempo results file")
    if content["format"] > FORMAT:
        raise ValueError(
            f"{path} has results format {content['format']}, from a newer Tempo; this one reads "
            f"formats up to {FORMAT}, so upgrade Tempo"
        )
    return content


def read_record(path: Path) -> Record:
    """A stored run. Raises DamagedError if the file is not whole."""
    try:
        record = json.loads(path.read_bytes())
        if "checksum" in record or "finished" in record:  # Tempo 0.1 wrote neither
            is_whole = record.pop("checksum") == digest(record)
        else:
            is_whole = {"title", "settings", "model_file"} <= record.keys()
    except (ValueError, TypeError, KeyError, AttributeError):
        is_whole = False
    if not is_whole:
        raise DamagedError(f"{path} is damaged")
    return checked_format(record, path)


def record_files(folder: Path) -> list[Path]:
    """The stored runs of a results folder."""
    return sorted(folder.glob(f"{RUN}.json"))


def model_fault(folder: Path, run: Record | Row) -> str | None:
    """What is wrong with the model file that a record or a row names, if anything."""
    if not run.get("model_file"):
        return None
    path = folder / run["model_file"]
    if not path.is_file():
        return f"{path} is missing"
    if run.get("model_hash") and run["model_hash"] != _hash(path.read_bytes()):
        return f"{path} is damaged"
    return None


def row_of(head: Row, record: Record, index: int) -> Row:
    """The row for a run's test number `index`. `head` holds what is known before the run."""
    row = head | {"status": "failed" if "error" in record else "ok"}
    row["error"] = record.get("error", "")
    if record.get("reads"):
        row["reads"] = record["reads"]
    if "error" in record:
        return row
    shared = ("parameters", "train_seconds", "train_cpu_seconds", "versions", "model_file")
    row |= {name: record[name] for name in shared} | record["tests"][index]
    row["history"] = record["history"] if index == 0 else []
    if record.get("model_hash"):
        row["model_hash"] = record["model_hash"]
    if "validation_accuracy" in record and not head["yardstick"]:  # it has one fold only
        row["validation_accuracy"] = record["validation_accuracy"]
    return row


class Store:
    """`runs/KEY.json` holds a job's settings and findings, and `runs/KEY.safetensors` its model.

    For a user's model, the names are `KEY-READS`, with a hash of the files that the run read.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / "runs").mkdir(parents=True, exist_ok=True)

    def get(self, job: Job) -> Record | None:
        """The stored outcome of a job, if it is whole and still holds. Damage is reported."""
        source = job.entrant.source
        for path in self._candidates(job):
            try:
                record = read_record(path)
            except DamagedError as error:
                log.warning(f"{error}; that run is done again")
                path.replace(path.with_suffix(".damaged"))
                continue
            if source and not source.is_current(record["reads"]):
                continue
            if fault := model_fault(self.folder, record):
                log.warning(f"{fault}; that model is trained again")
                continue
            return record
        return None

    def _candidates(self, job: Job) -> Iterator[Path]:
        if job.entrant.source:
            yield from sorted(self.folder.glob(f"runs/{job.key}-*.json"))
        elif (path := self.folder / "runs" / f"{job.key}.json").exists():
            yield path

    def put(self, job: Job, found: Record, model: bytes | None = None) -> Record:
        """Store a run unless another command got there first. Returns the one that is stored."""
        name = f"runs/{job.key}" + (f"-{digest(found['reads'])}" if job.entrant.source else "")
        path = self.folder / f"{name}.json"
        with lock_of(self.folder):
            if path.exists() and not model_fault(self.folder, earlier := read_record(path)):
                return earlier
            record = {"format": FORMAT, "title": job.title, "settings": job.identity, **found}
            record |= {"finished": time.time(), "model_file": None}
            if model is not None:
                suffix = "safetensors" if model[8:9] == b"{" else "model"
                record |= {"model_file": f"{name}.{suffix}", "model_hash": _hash(model)}
                write_atomically(self.folder / f"{name}.{suffix}", model)
            record = json.loads(json.dumps(record))  # as a later command will read it
            write_atomically(path, json.dumps(record | {"checksum": digest(record)}))
        return record


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
