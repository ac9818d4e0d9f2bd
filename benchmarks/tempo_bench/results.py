"""Results as rows, one for each run under each test condition: kept and merged."""

import gzip
import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from tempo_bench.folders import PUBLISHED
from tempo_bench.rows import CELL, COLUMNS, FORMAT, Row, frame, upgraded
from tempo_bench.store import checked_format
from tempo_bench.tables import write_csv
from tempo_env.files import write_atomically

FILE = "results.json.gz"


def read(path: Path) -> list[Row]:
    try:
        content = checked_format(json.loads(gzip.decompress(path.read_bytes())), path)
        return [upgraded(row, content["format"]) for row in content["rows"]]
    except (gzip.BadGzipFile, EOFError, zlib.error, json.JSONDecodeError, KeyError):
        raise ValueError(f"{path} is damaged, or not a Tempo results file") from None


def read_folder(folder: Path, *, missing_ok: bool = False) -> list[Row]:
    if (folder / FILE).exists():
        return read(folder / FILE)
    if not missing_ok:
        raise FileNotFoundError(f"{folder} has no {FILE}; give a folder that tempo bench wrote")
    if (folder / "results.csv").exists():
        raise ValueError(
            f"{folder} has a results.csv that Tempo did not write; choose another folder"
        )
    return []


def update_folder(folder: Path, rows: list[Row]) -> int:
    """Add rows to a folder's results, and return how many with other settings they displace."""
    variants = {_slot(row): row["variant"] for row in rows}
    old = read_folder(folder, missing_ok=True)
    kept = [row for row in old if variants.get(_slot(row), row["variant"]) == row["variant"]]
    wanted = {row["exam"] for row in kept + rows if not row["yardstick"]}
    kept += [
        row | {"asked_for": False} for row in old if row["yardstick"] and row["exam"] in wanted
    ]
    merged = _distinct(kept + rows)
    content = json.dumps({"format": FORMAT, "rows": merged}, separators=(",", ":"))
    write_atomically(folder / FILE, gzip.compress(content.encode(), mtime=0))
    table = frame(merged)
    write_csv(folder / "results.csv", table[table["asked_for"]].reindex(columns=COLUMNS))
    return sum(
        row["asked_for"] and variants.get(_slot(row), row["variant"]) != row["variant"]
        for row in old
    )


@cache
def _published() -> list[Row]:
    return [row for path in sorted(PUBLISHED.glob("*.json.gz")) for row in read(path)]


def published_yardsticks() -> dict[str, Row]:
    return {row["exam"]: row for row in _published() if row["yardstick"]}


def published(rows: list[Row]) -> list[Row]:
    """The published runs that share test episodes, training, budget and tuning with `rows`."""

    def terms(row: Row) -> tuple[Any, ...]:
        return *_cell(row), row["exam"], row["presentations"], row["tuned"]

    wanted = set(map(terms, rows))
    own = {_slot(row) for row in rows if row["asked_for"]}
    return [
        row | {"published": True}
        for row in _published()
        if terms(row) in wanted and _slot(row) not in own
    ]


def read_source(source: str) -> list[Row]:
    """The rows of a results folder, or of a suite's published run."""
    if not Path(source).exists() and (path := PUBLISHED / f"{Path(source).name}.json.gz").exists():
        return read(path)
    return read_folder(Path(source))


def merge(sources: Mapping[str, list[Row]]) -> list[Row]:
    """Rows from several places. What shares a name but not its settings is told apart.

    So are the models of a cell that had different budgets.
    """
    rows = _distinct(row | {"source": name} for name, part in sources.items() for row in part)
    _tell_apart(rows, "condition", _cell, "exam", ["episodes", "source"])
    entrants = [row for row in rows if not row["yardstick"]]
    _tell_apart(entrants, "model", _cell, "presentations", ["presentations"])
    _tell_apart(rows, "model", _slot, "variant", ["source"])
    return rows


def _tell_apart(
    rows: list[Row], name: str, group: Callable[[Row], Any], identity: str, marks: list[str]
) -> None:
    """Where a group has several identities, add to `name` the first of `marks` that differs too."""
    groups, clashes = defaultdict(list), dict[str, str]()
    for row in rows:
        groups[group(row)].append(row)
    for members in groups.values():
        if (count := len({row[identity] for row in members})) > 1:
            telling = (m for m in marks if len({row[m] for row in members}) == count)
            clashes |= dict.fromkeys((row[name] for row in members), next(telling, identity))
    for row in rows:
        if mark := clashes.get(row[name]):
            row[name] += f" ({row[mark]:,} {mark})" if type(row[mark]) is int else f" ({row[mark]})"


def _cell(row: Row) -> tuple[str, ...]:
    return tuple(row[name] for name in CELL)


def _slot(row: Row) -> tuple[str, ...]:
    return (*_cell(row), row["model"])


def _distinct(rows: Iterable[Row]) -> list[Row]:
    """Each run once. A later row stands for it, unless that one failed and the earlier did not."""
    found: dict[Any, Row] = {}
    for row in rows:
        key = (*_slot(row), row["variant"], row["seed"])
        before = found.get(key, row)
        best = before if (before["status"], row["status"]) == ("ok", "failed") else row
        found[key] = best | {"asked_for": before["asked_for"] or row["asked_for"]}
    return list(found.values())
