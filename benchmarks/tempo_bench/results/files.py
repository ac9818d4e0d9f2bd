"""Files of rows: reading and writing one, and those that are published with Tempo."""

import gzip
import json
import zlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tempo_bench.results import format1
from tempo_bench.results.rows import Json, Row
from tempo_bench.results.runs import FORMAT, WRONG_SHAPE, DamagedError, format_of
from tempo_bench.util.folders import PUBLISHED

_UNREADABLE = gzip.BadGzipFile, EOFError, zlib.error, json.JSONDecodeError, UnicodeDecodeError


def read_rows(path: Path) -> list[Row]:
    """The rows of a results file of any format, each checked against the schema.

    Raises:
        DamagedError: If the file is damaged, or is something else.
        ValueError: If it is from a newer Tempo.
    """
    try:
        return [Row.from_json(stored) for stored in _stored_rows(path)]
    except ValidationError as error:
        fault = error.errors()[0]
        field = ".".join(map(str, fault["loc"]))
        raise DamagedError(f"{path} is damaged: in a row's {field}: {fault['msg']}") from None
    except (*_UNREADABLE, *WRONG_SHAPE):
        raise DamagedError(f"{path} is damaged, or not a Tempo results file") from None


def _stored_rows(path: Path) -> list[Json]:
    """A file's rows as JSON of today's format, unchecked."""
    content = json.loads(gzip.decompress(path.read_bytes()))
    if format_of(content, path) == 1:
        return [format1.upgraded_row(stored) for stored in content["rows"]]
    return list(content["rows"])


def has_old_format(path: Path) -> bool:
    """Whether a results file that `read_rows` can read is of an earlier format."""
    return format_of(json.loads(gzip.decompress(path.read_bytes())), path) < FORMAT


def encoded(rows: Sequence[Row]) -> bytes:
    """The content of a results file. The same rows always give the same bytes."""
    content = {"format": FORMAT, "rows": [row.as_json() for row in rows]}
    return gzip.compress(json.dumps(content, separators=(",", ":")).encode(), mtime=0)


@cache
def _published_json() -> list[Json]:
    """Every command looks among these thousands of rows, so only those it takes are checked."""
    return [stored for path in sorted(PUBLISHED.glob("*.json.gz")) for stored in _stored_rows(path)]


def published_yardsticks() -> dict[str, Row]:
    """The ideal observer's published rows, by their `test_set_id`."""
    rows = [Row.from_json(stored) for stored in _published_json() if stored["yardstick"]]
    return {row.test_set_id: row for row in rows}


def published_beside(rows: Sequence[Row]) -> list[Row]:
    """The published runs that share test episodes, training, budget and tuning with `rows`."""

    def terms(row: Row) -> tuple[Any, ...]:
        return row.cell, row.test_set_id, row.presentations, row.tuned

    test_sets = {row.test_set_id for row in rows}
    near = [Row.from_json(stored) for stored in _published_json() if stored["exam"] in test_sets]
    wanted = set(map(terms, rows))
    own_slots = {row.slot for row in rows if row.asked_for}
    return [
        row.updated(published=True)
        for row in near
        if terms(row) in wanted and row.slot not in own_slots
    ]
