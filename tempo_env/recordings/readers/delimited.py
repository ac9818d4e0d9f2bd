"""UCR `.tsv` and `.txt` files, and wide and long CSV."""

import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from tempo_env.recordings.first_column import Expected, holds_labels
from tempo_env.recordings.series import Recordings, label_text
from tempo_env.util.delimited_file import MISSING, DelimitedFile
from tempo_env.util.text_file import is_number

ROLES = {
    "series": ("series", "series_id", "series id", "id", "name"),
    "label": ("label", "class", "target", "category"),
    "value": ("value",),
    "time": ("time", "timestamp", "t", "step"),
}
_ROLE_OF = {name: role for role, names in ROLES.items() for name in names}
_SUMMARIES = ("total", "sum", "mean", "average")
_TITLE_LINES = 10


def read_delimited(path: Path, expected: Expected | None = None) -> Recordings:
    """The series of a delimited file. Labels are optional if a model's `expected` is given."""
    file = DelimitedFile(path)
    header, rows = _split(file)
    if header is None:
        roles = _roles_without_header(file, rows, expected)
    else:
        roles = _roles(file, *header, needs_label=expected is None)
    if header is None and not roles and expected and expected.labelled is None:
        return _wide_of_numbers(file, rows[0][0], expected)
    width = len(rows[0][1] if header is None else header[1])
    if "value" in roles:
        return _long(file, rows[0][0], width, roles, [] if header is None else header[1])
    return _wide(file, rows[0][0], roles)


def _split(file: DelimitedFile) -> tuple[tuple[int, list[str]] | None, list[tuple[int, list[str]]]]:
    """The header, if any, and the first rows of data. What is above those is a title."""
    head, firsts = file.head, Counter(cells[0] for _, cells in file.head)
    header, start = None, 0
    for i, (line, cells) in enumerate(head[:_TITLE_LINES]):
        filled = [cell for cell in cells if cell not in MISSING]
        numbers = sum(map(is_number, filled))
        named = any(c.lower() in _ROLE_OF for c in cells) and firsts[cells[0]] == 1
        if len(filled) < 2 and not numbers and i == start and (header is None or not named):
            if header is None:
                start = i + 1
        elif (named and (not numbers or header is None)) or (
            not numbers and i == start and header is None
        ):
            header, start = (line, cells), i + 1
        elif numbers > 1:
            break
    if start == len(head):
        raise file.error_at(head[-1][0], "no rows of numbers follow")
    return header, head[start:]


def _roles(
    file: DelimitedFile, line: int, header: list[str], *, needs_label: bool
) -> dict[str, int]:
    """The column of each of the ROLES that a header names."""
    found = [(_ROLE_OF[c.lower()], i) for i, c in enumerate(header) if c.lower() in _ROLE_OF]
    roles = dict(found)
    if len(roles) < len(found):
        role = Counter(role for role, _ in found).most_common(1)[0][0]
        raise file.error_at(line, f"two columns could hold the {role}; rename one")
    for i in _row_numbers(header) if "value" not in roles else ():
        roles[f"row {i}" if "series" in roles else "series"] = i
    if needs_label and "label" not in roles:
        raise file.error_at(line, f"no column is named {' or '.join(ROLES['label'])}")
    if "value" in roles and "series" not in roles:
        raise file.error_at(line, "a long table needs a column named series beside value")
    if "value" not in roles and "time" in roles:
        raise file.error_at(line, "a long table needs a column named value beside time")
    if "value" not in roles:
        _check_steps(file, line, [c for i, c in enumerate(header) if c and i not in roles.values()])
    return roles


def _row_numbers(header: list[str]) -> list[int]:
    """The columns that hold an index, as pandas and R write one."""
    named = (re.fullmatch(r"Unnamed: \d+(\.\d+)?|index|level_\d+", name) for name in header)
    return [i for i, match in enumerate(named) if match or not any(header[: i + 1])]


def _check_steps(file: DelimitedFile, line: int, names: list[str]) -> None:
    """Where a wide table numbers its steps, refuse a column that is not one, or is out of place."""
    steps = [re.fullmatch(r"(\D*)(\d+)", name) for name in names]
    numbered = [step for step in steps if step]
    if mostly_numbered := 2 * len(numbered) > len(names):
        odd = [n for n, step in zip(names, steps, strict=True) if not step and not is_number(n)]
    else:
        odd = [name for name in names if not re.search(r"\d", name)]
    if 0 < 2 * len(odd) < len(names):
        raise file.error_at(
            line,
            f"the column {odd[0]!r} does not look like a step; remove it, or call it id if it "
            "names the series",
        )
    if not mostly_numbered:
        return
    for before, step in pairwise(numbered):
        falls = step[1] and step[1] == before[1] and int(step[2]) < int(before[2])
        if falls or (not step[1] and sorted(names) == names and len(step[2]) < len(before[2])):
            raise file.error_at(line, f"{step[0]} comes after {before[0]}; put the steps in order")


def _roles_without_header(
    file: DelimitedFile, rows: list[tuple[int, list[str]]], expected: Expected | None
) -> dict[str, int]:
    """No roles are returned if the first column holds numbers that may be samples."""
    (line, first), table = rows[0], [cells for _, cells in rows]
    starts = Counter(cells[0] for cells in table)
    told = expected is not None and expected.labelled is not None
    if (
        not told
        and len(first) <= 4
        and len(starts) < len(table)
        and all(len(c) == len(first) for c in table)
    ):
        steady = [
            i for i in range(1, len(first)) if len({(c[0], c[i]) for c in table}) == len(starts)
        ]
        if steady == [1] and len(first) == 3 and not is_number(first[1]):
            return {"series": 0, "label": 1, "value": 2}
        if steady or len(first) == 2:
            raise file.error_at(
                line, "this may be a long table; add a header such as series,label,time,value"
            )
    counting = [[str(i + one) for i in range(len(first) - 1)] for one in (0, 1)]
    if first[1:] in counting and starts[first[0]] == 1 and len(starts) < len(table):
        raise file.error_at(line, "this may be a header or a series; name the first column label")
    if expected is None or expected.labelled:
        return {"label": 0}
    if not all(is_number(cell) or cell in MISSING for cell in starts):
        known = not told and all(label_text(cell) in expected.labels for cell in starts)
        return {"label" if known else "series": 0}
    if first == [str(i) for i in range(len(first))]:
        raise file.error_at(line, "this may be a header or a series; name the columns, as in v1,v2")
    return {}


def _wide_of_numbers(file: DelimitedFile, first_line: int, expected: Expected) -> Recordings:
    """A table without a header, whose first column may hold labels or the first samples."""
    unlabelled = _wide(file, first_line, {})
    labelled = holds_labels(unlabelled.series, expected)
    if labelled is None:
        raise file.error_at(
            first_line,
            "the first column may hold labels or the first samples; give --labelled or "
            "--unlabelled (labelled=True or False in Python), or add a header such as "
            "label,v1,v2 or id,v1,v2 or v1,v2,v3",
        )
    if not labelled:
        return unlabelled
    names = expected.numeric_labels
    labels = [names[row[0]] for row in unlabelled.series]
    series = [row[1:] for row in unlabelled.series]
    return Recordings.checked(series, labels, str(file.path), lambda i: f"series {i + 1}")


def _wide(file: DelimitedFile, first_line: int, roles: dict[str, int]) -> Recordings:
    """Read a table with a series in each row."""
    table, values = file.rows(first_line, list(roles.values()))
    labels, names = (table[roles[r]].tolist() if r in roles else None for r in ("label", "series"))
    last = [cells[-1] for cells in (labels, names) if cells and cells.count(cells[-1]) == 1]
    if any(cell.lower() in _SUMMARIES for cell in last):
        raise file.error_at(
            table.index[-1], "this looks like a summary and not a series; remove it"
        )
    return Recordings.checked(
        values, labels, str(file.path), lambda i: f"line {table.index[i]}", names
    )


def _long(
    file: DelimitedFile, first_line: int, width: int, roles: dict[str, int], header: list[str]
) -> Recordings:
    """Read a table with a sample in each row."""
    first, counters = dict(file.head)[first_line], _row_numbers(header)
    counters += [roles["time"]] if "time" in roles else []
    numeric = {roles["value"], *(i for i in counters if i < len(first) and is_number(first[i]))}
    table = file.body(first_line, width, set(range(width)) - numeric)
    others = [] if "time" in roles else [i for i in range(len(header)) if i not in roles.values()]
    column = {role: table[i] for role, i in (roles | {str(i): i for i in others}).items()}

    def refuse(faulty: np.ndarray, cause: str, lines: pd.Index = table.index) -> None:
        if faulty.any():
            raise file.error_at(lines[np.argmax(faulty)], cause)

    if "" in column["series"].cat.categories:
        refuse((column["series"] == "").to_numpy(), "the series is not named")
    times = _times(column["time"]) if "time" in roles else table.index.to_numpy()
    refuse(pd.isna(times), "the time must be a number or an ISO date")
    series = column["series"].cat.codes.to_numpy()
    same = series[1:] == series[:-1]
    together = len(series) - np.count_nonzero(same) == len(set(series[_starts(same)].tolist()))
    if not together or (same & (times[1:] <= times[:-1])).any():
        order = np.lexsort((times, pd.factorize(series)[0]))
        column = {role: values.iloc[order] for role, values in column.items()}
        times, same = times[order], np.diff(series[order]) == 0
        twice = same & (times[1:] == times[:-1])
        refuse(twice, "its series has this time twice", column["value"].index[1:])
    lines, starts = column["value"].index, _starts(same)
    for i in others:
        cause = f"the column {header[i]!r} may order the samples; call it time, or remove it"
        refuse(same & _out_of_order(column[str(i)], same), cause, lines[1:])
    labels = None
    if "label" in roles:
        codes = column["label"].cat.codes.to_numpy()
        refuse(same & (codes[1:] != codes[:-1]), "its series had another label before", lines[1:])
        labels = column["label"].iloc[starts].tolist()
    values = column["value"].to_numpy(np.float64)
    rows = [values[first:end] for first, end in pairwise([*starts.tolist(), len(values)])]
    names = column["series"].iloc[starts].tolist()
    return Recordings.checked(
        rows, labels, str(file.path), lambda i: f"line {lines[starts[i]]}", names
    )


def _starts(same: np.ndarray) -> np.ndarray:
    return np.append(0, 1 + np.flatnonzero(~same))


def _out_of_order(column: pd.Series, same: np.ndarray) -> np.ndarray:
    """Where a column neither holds still within each series, nor rises as a time would."""
    times = column.to_numpy() if column.dtype != "category" else column.cat.codes.to_numpy()
    if not (same & (times[1:] != times[:-1])).any():
        return np.zeros_like(same)
    if column.dtype == "category":
        numbers = pd.to_numeric(column.cat.categories.str.replace(",", "."), errors="coerce")
        times = _times(column) if numbers.hasnans else numbers.to_numpy()[times]
    return ~(times[1:] > times[:-1])


def _times(column: pd.Series) -> np.ndarray:
    if column.dtype != "category":
        return column.to_numpy()
    dates = pd.to_datetime(column.cat.categories, format="ISO8601", utc=True, errors="coerce")
    return dates.tz_localize(None).to_numpy()[column.cat.codes]
