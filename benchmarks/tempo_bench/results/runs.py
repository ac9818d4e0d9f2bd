"""The schema of a stored run, `runs/KEY.json`, and reading one."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError

from tempo_bench.results import format1
from tempo_bench.results.reads import Reads
from tempo_bench.results.rows import (
    Heading,
    Json,
    Measures,
    Record,
    Row,
    Training,
    stored_as,
    with_yardstick_named,
)
from tempo_bench.util.names import digest, hash_of
from tempo_bench.util.outputs import RUN

FORMAT = 2

# What goes wrong when JSON of another shape is taken for a row or a run.
WRONG_SHAPE = ValidationError, KeyError, IndexError, TypeError, AttributeError

Headings = list[tuple[int, Heading]]  # each with the number of the test that completes it


class DamagedError(ValueError):
    """A file of a results folder is not as Tempo wrote it."""


class Choice(Record):
    """What a tuning job found.

    Attributes:
        chosen: The best settings in the model's grid.
        validation_losses: The loss of each candidate that could be trained, by its place there.
    """

    chosen: Json
    validation_losses: dict[int, float] = stored_as("shortfalls")


class StoredRun(Record):
    """A finished job. On disk, the fields of `choice` or `training` lie beside the others.

    Attributes:
        title: The job's name in progress messages.
        job: All that decides the outcome, as in `Job.identity`. Its hash is the file's name.
        choice: What a tuning job chose. None for any other job.
        training: How the training went. None for a tuning job.
        tests: The scores under each of the job's test conditions.
        headings: The rows that the run stands for. Format 1 has none.
        reads: For a user's model, the files that the run read.
        finished: When it was stored, in seconds since 1970. Format 1 does not say.
        model_file: The trained model's file, relative to the results folder.
        model_hash: A hash of that file. Format 1 has none.
    """

    title: str
    job: Json = stored_as("settings")
    choice: Choice | None = None
    training: Training | None = None
    tests: list[Measures] = Field(default_factory=list)
    headings: Headings = stored_as("heads", default_factory=list)
    reads: Reads = Field(default_factory=dict)
    finished: float | None = None
    model_file: str | None
    model_hash: str | None = None

    def row(self, heading: Heading, test: int) -> Row:
        """The row for the run's test of that number."""
        assert self.training is not None, "a tuning job has no rows"
        training = self.training
        if test > 0:
            training = training.updated(history=[])
        if heading.yardstick:  # it has one fold only, so this cannot be compared with a model's
            training = training.updated(validation_accuracy=None)
        return Row(
            **vars(heading),
            error="",
            training=training,
            measures=self.tests[test],
            reads=self.reads,
            model_file=self.model_file,
            model_hash=self.model_hash,
        )

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        """Check a run of today's format. Raises one of `WRONG_SHAPE`."""
        part = "choice" if "chosen" in stored else "training"
        headings = [(test, with_yardstick_named(one)) for test, one in stored.get("heads", [])]
        return cls.model_validate(stored | {part: stored, "heads": headings})

    def as_json(self) -> Json:
        """The run as one flat JSON object, with its format and a checksum."""
        values = super().as_json()
        choice, training = values.pop("choice", {}), values.pop("training", {})
        content = {"format": FORMAT, **values, **choice, **training}
        content = json.loads(json.dumps(content))  # the checksum is of what a reader will get
        return {**content, "checksum": digest(content)}


def format_of(content: Any, path: Path) -> int:
    """The results format of a file's content.

    Raises:
        DamagedError: If the content is something else.
        ValueError: If it is from a newer Tempo.
    """
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise DamagedError(f"{path} is not a Tempo results file")
    if content["format"] > FORMAT:
        raise ValueError(
            f"{path} has results format {content['format']}, from a newer Tempo; this one reads "
            f"formats up to {FORMAT}, so upgrade Tempo"
        )
    return int(content["format"])


def read_run(path: Path) -> StoredRun:
    """A stored run of any format.

    Raises:
        DamagedError: If the file is not whole.
        ValueError: If it is from a newer Tempo.
    """
    damaged = DamagedError(f"{path} is damaged")
    try:
        stored = json.loads(path.read_bytes())
        has_checksum = "checksum" in stored or "finished" in stored  # format 1 has neither
        if has_checksum and stored.pop("checksum") != digest(stored):
            raise damaged
        if format_of(stored, path) == 1:
            stored = format1.upgraded_run(stored)
        return StoredRun.from_json(stored)
    except (json.JSONDecodeError, UnicodeDecodeError, *WRONG_SHAPE):
        raise damaged from None


def run_files(folder: Path) -> list[Path]:
    """The stored runs of a results folder."""
    return sorted(folder.glob(f"{RUN}.json"))


def model_fault(folder: Path, run: StoredRun | Row) -> str | None:
    """What is wrong with the model file that a run or a row names, if anything."""
    if not run.model_file:
        return None
    path = folder / run.model_file
    if not path.is_file():
        return f"{path} is missing"
    if run.model_hash and run.model_hash != hash_of(path.read_bytes()):
        return f"{path} is damaged"
    return None
