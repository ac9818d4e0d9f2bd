"""Results as rows, one for each run under each test condition: kept and merged."""

import gzip
import json
import logging
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Any

from tempo_bench.results.rows import CELL, COLUMNS, FORMAT, Row, frame, upgraded
from tempo_bench.runner.jobs import digest
from tempo_bench.runner.plan import IDEAL
from tempo_bench.runner.recovery import stored_rows
from tempo_bench.runner.store import DamagedError, checked_format, model_fault, record_files
from tempo_bench.runner.user_source import Reads, disagree, inputs_of
from tempo_bench.runner.watching import MISSING
from tempo_bench.util.exports import replace_exports
from tempo_bench.util.folders import PUBLISHED
from tempo_bench.util.outputs import lock_of
from tempo_bench.util.tables import write_csv
from tempo_env.util.files import write_atomically

log = logging.getLogger(__name__)

FILE = "results.json.gz"
SPARE = (
    "runs/rows.json.gz"  # a copy: the runs alone do not say which failed, or were asked for last
)


def read(path: Path) -> list[Row]:
    """The rows of a results file. Raises a ValueError if it is damaged or from a newer Tempo."""
    try:
        content = checked_format(json.loads(gzip.decompress(path.read_bytes())), path)
        stored = content["rows"]
    except (gzip.BadGzipFile, EOFError, zlib.error, json.JSONDecodeError, KeyError):
        raise DamagedError(f"{path} is damaged, or not a Tempo results file") from None
    return [upgraded(row, content["format"]) for row in stored]


def read_folder(folder: Path, *, missing_ok: bool = False) -> list[Row]:
    """The rows of a results folder. A missing or damaged results file is rebuilt from `runs/`.

    Args:
        folder: Where `tempo bench` wrote.
        missing_ok: Whether a folder without results is a new one, and gives no rows.

    Raises:
        FileNotFoundError: If the folder has no results.
        ValueError: If its results are not Tempo's, cannot be rebuilt, or are from a newer Tempo.
    """
    if _has_runs(folder):
        try:
            return read(folder / FILE)
        except (DamagedError, FileNotFoundError):
            return _rebuild(folder)
    if (folder / FILE).exists():
        return read(folder / FILE)
    if not missing_ok:
        raise FileNotFoundError(f"{folder} has no {FILE}; give a folder that tempo bench wrote")
    if (folder / "results.csv").exists():
        raise ValueError(
            f"{folder} has a results.csv that Tempo did not write; choose another folder"
        )
    return []


def upgrade_folder(folder: Path) -> None:
    """Rewrite a folder's results if their format is old, so that `results.csv` is corrected too."""
    with lock_of(folder):
        if json.loads(gzip.decompress((folder / FILE).read_bytes()))["format"] < FORMAT:
            _write(folder, read(folder / FILE))


def report_lost_models(folder: Path, rows: list[Row]) -> None:
    """Warn of each model file that these rows of `folder` name, and that is missing or damaged."""
    by_file = {row.get("model_file"): row for row in rows}
    for row in by_file.values():
        if fault := model_fault(folder, row):
            log.warning(f"{fault}; tempo bench trains it again when it next runs {row['model']}")


def _has_runs(folder: Path) -> bool:
    return (folder / SPARE).exists() or bool(record_files(folder))


def _rebuild(folder: Path) -> list[Row]:
    """The rows that `runs/` gives. They are written back, unless the folder is read-only."""
    fault = "damaged" if (folder / FILE).exists() else "missing"
    log.warning(f"{folder / FILE} is {fault}; rebuilding it from {folder / 'runs'}")
    writable = os.access(folder, os.W_OK)
    with lock_of(folder) if writable else nullcontext():
        try:
            rows = read(folder / SPARE)
        except (DamagedError, FileNotFoundError):
            rows = []
            for newer in stored_rows(folder):
                rows = _updated(rows, newer, partial(_outdated_by, newer))[0]
            rows = _with_yardsticks(rows)
        if rows and writable:
            _write(folder, rows)
    return rows


def _outdated_by(newer: list[Row], row: Row) -> bool:
    """Whether a later run had other data for this row's env, or other files for its model."""
    new = newer[0]
    other_data = row["env"] == new["env"] and row.get("task_id") != new.get("task_id")
    if "facts" in new and "task_id" not in new:  # Tempo 0.1: the test series stand for the data
        other_data = _cell(row) == _cell(new) and row["exam"] != new["exam"]
    other_files = disagree(row.get("reads", {}), new.get("reads", {}), listings=False)
    return other_data or (row["model"] == new["model"] and other_files)


def _with_yardsticks(rows: list[Row]) -> list[Row]:
    """The rows, with an ideal observer in each cell. It may be a published one, or shared."""
    ideals = published_yardsticks() | {row["exam"]: row for row in rows if row["model"] == IDEAL}
    place = (*CELL, "axis", "level", "conditions")
    entrants = [row for row in rows if row["model"] != IDEAL]
    cells = {(_cell(row), row["exam"]): row for row in entrants if row["exam"] in ideals}
    placed = {(_cell(row), row["exam"]) for row in rows if row["model"] == IDEAL}
    added = [
        ideals[row["exam"]] | {name: row[name] for name in place} | {"asked_for": False}
        for key, row in cells.items()
        if key not in placed
    ]
    wanted = [
        row
        for row in rows
        if row["model"] != IDEAL or row["asked_for"] or (_cell(row), row["exam"]) in cells
    ]
    return wanted + added


def update_folder(
    folder: Path, rows: list[Row], outdated: Callable[[Row], bool] = lambda row: False
) -> int:
    """Add rows to a folder's results, and return how many earlier rows they displace.

    An earlier row goes if it is `outdated`, or if a new row has its names and other settings. Its
    run stays in `runs/`.
    """
    with lock_of(folder):
        is_new = not (folder / FILE).exists() and not (folder / SPARE).exists()
        old = [] if is_new else read_folder(folder)
        merged, displaced = _updated(old, rows, outdated)
        if displaced:  # the report shows them, and the command may end before it writes another
            replace_exports(folder, {})
        _write(folder, merged)
    return sum(row["asked_for"] and row["status"] == "ok" for row in displaced)


def _updated(
    old: list[Row], new: list[Row], outdated: Callable[[Row], bool]
) -> tuple[list[Row], list[Row]]:
    """The rows after `new` ones join the `old`, and the old ones that are displaced."""
    variants = {_slot(row): row["variant"] for row in new}
    cells = {_cell(row): row for row in new}
    kept, displaced = [], []
    for row in old:
        same_settings = variants.get(_slot(row), row["variant"]) == row["variant"]
        cell = cells.get(_cell(row), row)  # a study may keep its name and change its conditions
        same_conditions = cell["exam"] == row["exam"] or cell["conditions"] == row["conditions"]
        if same_settings and same_conditions and not outdated(row):
            kept.append(row)
        else:
            displaced.append(row)
    wanted = {row["exam"] for row in kept + new if not row["yardstick"]}
    kept += [
        row | {"asked_for": False}
        for row in displaced
        if row["yardstick"] and row["exam"] in wanted and not outdated(row)
    ]
    return _distinct(kept + new), displaced


def _write(folder: Path, rows: list[Row]) -> None:
    text = json.dumps({"format": FORMAT, "rows": rows}, separators=(",", ":"))
    content = gzip.compress(text.encode(), mtime=0)
    write_atomically(folder / SPARE, content)
    write_atomically(folder / FILE, content)
    table = frame(rows)
    write_csv(folder / "results.csv", table[table["asked_for"]].reindex(columns=COLUMNS))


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
    rows = read_folder(Path(source))
    report_lost_models(Path(source), rows)
    return rows


def merge(sources: Mapping[str, list[Row]]) -> list[Row]:
    """Rows from several places. What shares a name but not its settings is told apart.

    So are the models of a cell that had different budgets.
    """
    rows = [row | {"source": name} for name, part in sources.items() for row in part]
    _add_reads_to_variants(rows)
    rows = _distinct(rows)
    _tell_apart(rows, "condition", _cell, "exam", ["episodes", "source"])
    entrants = [row for row in rows if not row["yardstick"]]
    _tell_apart(entrants, "model", _cell, "presentations", ["presentations"])
    _tell_apart(rows, "model", _slot, "variant", ["source"])
    return rows


def _add_reads_to_variants(rows: list[Row]) -> None:
    """A user's model that read other contents in another source is another variant."""
    reads: dict[Any, dict[str, Reads]] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        files = inputs_of(row.get("reads", {}), listings=False)
        present = {name: found for name, found in files.items() if found != MISSING}
        reads[_slot(row)][row["source"]] |= present
    for row in rows:
        by_source = reads[_slot(row)]
        if len({digest(files) for files in by_source.values()}) > 1:
            row["variant"] = digest([row["variant"], by_source[row["source"]]])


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
