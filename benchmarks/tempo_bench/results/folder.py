"""A results folder: reading its rows, rebuilding them after damage, and adding to them."""

import logging
import os
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from tempo_bench.results.files import encoded, has_old_format, read_rows
from tempo_bench.results.merging import superseded
from tempo_bench.results.recovery import rows_from_runs
from tempo_bench.results.rows import Row
from tempo_bench.results.runs import DamagedError, model_fault, run_files
from tempo_bench.results.table import CSV_COLUMNS, frame
from tempo_bench.util.exports import replace_exports
from tempo_bench.util.folders import PUBLISHED
from tempo_bench.util.outputs import lock_of
from tempo_bench.util.tables import write_csv
from tempo_env.util.files import write_atomically

log = logging.getLogger(__name__)

FILE = "results.json.gz"
# A copy of FILE. The runs alone do not say which jobs failed, or which were asked for last.
SPARE = "runs/rows.json.gz"


def read_folder(folder: Path, *, missing_ok: bool = False) -> list[Row]:
    """The rows of a results folder. A missing or damaged results file is rebuilt from `runs/`.

    Args:
        folder: Where `tempo bench` wrote.
        missing_ok: Whether a folder without results is a new one, and gives no rows.

    Raises:
        FileNotFoundError: If the folder has no results.
        ValueError: If its results are not Tempo's, cannot be rebuilt, or are from a newer Tempo.
    """
    if (folder / SPARE).exists() or run_files(folder):
        try:
            return read_rows(folder / FILE)
        except (DamagedError, FileNotFoundError):
            return _rebuild(folder)
    if (folder / FILE).exists():
        return read_rows(folder / FILE)
    if not missing_ok:
        raise FileNotFoundError(f"{folder} has no {FILE}; give a folder that tempo bench wrote")
    if (folder / "results.csv").exists():
        raise ValueError(
            f"{folder} has a results.csv that Tempo did not write; choose another folder"
        )
    return []


def read_source(source: str) -> list[Row]:
    """The rows of a results folder, or of the published run of the suite with this name."""
    published = PUBLISHED / f"{Path(source).name}.json.gz"
    if not Path(source).exists() and published.exists():
        return read_rows(published)
    rows = read_folder(Path(source))
    report_lost_models(Path(source), rows)
    return rows


def report_lost_models(folder: Path, rows: list[Row]) -> None:
    """Warn of each model file that these rows of `folder` name, and that is missing or damaged."""
    by_file = {row.model_file: row for row in rows}
    for row in by_file.values():
        if fault := model_fault(folder, row):
            log.warning(f"{fault}; tempo bench trains it again when it next runs {row.model}")


def update_folder(folder: Path, rows: list[Row], is_outdated: Callable[[Row], bool]) -> int:
    """Add rows to a folder's results, and return how many earlier rows they displace.

    An earlier row goes if it `is_outdated`, or if a new row has its names and other settings. Its
    run stays in `runs/`.
    """
    with lock_of(folder):
        is_new = not (folder / FILE).exists() and not (folder / SPARE).exists()
        old = [] if is_new else read_folder(folder)
        merged, displaced = superseded(old, rows, is_outdated)
        if displaced:  # the report shows them, and the command may end before it writes another
            replace_exports(folder, {})
        _write(folder, merged)
    return sum(row.asked_for and row.status == "ok" for row in displaced)


def upgrade_folder(folder: Path) -> None:
    """Rewrite a folder's results if their format is old, so that `results.csv` is corrected too."""
    with lock_of(folder):
        if has_old_format(folder / FILE):
            _write(folder, read_rows(folder / FILE))


def _rebuild(folder: Path) -> list[Row]:
    """The rows that `runs/` gives. They are written back, unless the folder is read-only."""
    fault = "damaged" if (folder / FILE).exists() else "missing"
    log.warning(f"{folder / FILE} is {fault}; rebuilding it from {folder / 'runs'}")
    writable = os.access(folder, os.W_OK)
    with lock_of(folder) if writable else nullcontext():
        try:
            rows = read_rows(folder / SPARE)
        except (DamagedError, FileNotFoundError):
            rows = rows_from_runs(folder)
        if rows and writable:
            _write(folder, rows)
    return rows


def _write(folder: Path, rows: list[Row]) -> None:
    content = encoded(rows)
    write_atomically(folder / SPARE, content)
    write_atomically(folder / FILE, content)
    table = frame(rows)
    write_csv(folder / "results.csv", table.loc[table["asked_for"], CSV_COLUMNS])
