"""The `runs/` of a results folder. Finished jobs are added to it one file at a time."""

import json
import logging
import time
from pathlib import Path

from tempo_bench.results.runs import DamagedError, Headings, StoredRun, model_fault, read_run
from tempo_bench.runner.jobs import Job, Outcome
from tempo_bench.util.names import digest, hash_of
from tempo_bench.util.outputs import lock_of
from tempo_env.util.files import write_atomically

log = logging.getLogger(__name__)


class Store:
    """`runs/KEY.json` holds a job's settings and findings, and `runs/KEY.safetensors` its model.

    For a user's model, the names are `KEY-READS`, with a hash of the files that the run read.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / "runs").mkdir(parents=True, exist_ok=True)

    def get(self, job: Job) -> StoredRun | None:
        """The stored run of a job, if it is whole and still holds. Damage is reported."""
        source = job.model.source
        for path in self._candidates(job):
            try:
                run = read_run(path)
            except DamagedError as error:
                log.warning(f"{error}; that run is done again")
                path.replace(path.with_suffix(".damaged"))
                continue
            if source and not source.is_current(run.reads):
                continue
            if fault := model_fault(self.folder, run):
                log.warning(f"{fault}; that model is trained again")
                continue
            return run
        return None

    def _candidates(self, job: Job) -> list[Path]:
        if job.model.source:
            return sorted(self.folder.glob(f"runs/{job.key}-*.json"))
        path = self.folder / "runs" / f"{job.key}.json"
        return [path] if path.exists() else []

    def put(self, job: Job, outcome: Outcome, headings: Headings) -> StoredRun:
        """Store a run unless another command got there first. Returns the one that is stored."""
        name = f"runs/{job.key}"
        if job.model.source:
            name += f"-{digest(outcome.reads)}"
        path = self.folder / f"{name}.json"
        with lock_of(self.folder):
            if path.exists() and not model_fault(self.folder, earlier := read_run(path)):
                return earlier
            model_file = model_hash = None
            if outcome.model is not None:
                # A safetensors file is a length of eight bytes, and then a JSON object.
                suffix = "safetensors" if outcome.model[8:9] == b"{" else "model"
                model_file, model_hash = f"{name}.{suffix}", hash_of(outcome.model)
                write_atomically(self.folder / model_file, outcome.model)
            content = StoredRun(
                title=job.title,
                job=job.identity,
                choice=outcome.choice,
                training=outcome.training,
                tests=outcome.tests,
                headings=headings,
                reads=outcome.reads,
                finished=time.time(),
                model_file=model_file,
                model_hash=model_hash,
            ).as_json()
            write_atomically(path, json.dumps(content))
        return StoredRun.from_json(content)  # as a later command will read it
