"""Delimited text as people save it: the lines above the data, and the data through pandas."""

import csv
import re
import warnings
from collections.abc import Collection, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tempo_env.util.text_file import TextFile, is_number

MAX_CELLS = 400_000_000
_CELLS_AT_ONCE = 2**16  # of uneven rows, which are held as strings until they are converted
HEAD = 40  # lines from which the separators and the header are read
_BLANK = ["", "?", "NaN", "nan"]  # missing even as a label
MISSING = [*_BLANK, "NAN", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"]


class _Unparsed(ValueError):
    """pandas could not split the rows, as when one is too long."""


class DelimitedFile:
    """A file of rows. `head` holds its first rows that are not blank, as (line number, cells)."""

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        self.path, self._text = path, TextFile(path, content)
        with self._text.open() as file:
            filled = (pair for pair in enumerate(file, 1) if pair[1].strip(b' \t\r\n\v\f,;"'))
            lines = [(n, text.decode().rstrip("\r\n")) for n, text in islice(filled, HEAD)]
        if not lines:
            raise ValueError(f"{path} is empty")
        data = [re.sub(r'"[^"]*"', "", text) for _, text in lines[len(lines) // 2 :]]
        self._separator = next((s for s in "\t;," if all(s in text for text in data)), None) or max(
            " \t;,", key=lambda s: sum(s in text.strip() for text in data)
        )
        for n, text in lines:
            if text.count('"') % 2 and re.search(rf'(^|{self._separator})"', text):
                raise self.error_at(
                    n, "a quoted cell runs over the line's end; remove its line break"
                )
        self.head = [(n, self._cells(text)) for n, text in lines]
        self._decimal = self._decimal_mark()

    def error_at(self, line: int, cause: str) -> ValueError:
        """The error to raise for a fault on a line of this file."""
        return ValueError(f"{self.path}, line {line}: {cause}")

    def _cells(self, text: str) -> list[str]:
        text = text.strip() if self._separator == " " else text
        try:
            cells = next(csv.reader([text], delimiter=self._separator, skipinitialspace=True))
        except csv.Error as error:
            raise ValueError(f"{self.path} is not a table of numbers: {error}") from None
        return [cell.strip() for cell in cells]

    def _decimal_mark(self) -> str:
        numbers = [(n, c) for n, cells in self.head for c in cells[:200] if is_number(c)]
        commas = [(n, cell) for n, cell in numbers if "," in cell]
        grouped = all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for _, cell in commas)
        if commas and grouped and self._separator != ";":
            raise self.error_at(
                commas[0][0], f"the comma in {commas[0][1]} may mark decimals or thousands"
            )
        points = any("." in cell for _, cell in numbers)
        return "," if commas or (self._separator == ";" and not points) else "."

    def rows(
        self, first_line: int, texts: Sequence[int]
    ) -> tuple[pd.DataFrame, np.ndarray | list[np.ndarray]]:
        """Rows of any lengths: the columns in `texts` by line number, and each row's numbers.

        A row may end in NaN that pads it. The widest row is mostly in the head, which saves a pass.
        """
        try:
            return self._rows(first_line, max(len(cells) for _, cells in self.head), texts)
        except _Unparsed:
            return self._rows(first_line, self._widest(), texts)

    def _rows(
        self, first_line: int, width: int, texts: Sequence[int]
    ) -> tuple[pd.DataFrame, np.ndarray | list[np.ndarray]]:
        if width * self._text.lines > self._text.size:  # most of a table would be padding
            return self._uneven_rows(first_line, texts)
        table = self.body(first_line, width, texts)
        return table[list(texts)], as_rows(table.drop(columns=list(texts)))

    def _uneven_rows(
        self, first_line: int, texts: Sequence[int]
    ) -> tuple[pd.DataFrame, list[np.ndarray]]:
        """Read row by row, which is slower for each value than a table is but needs no padding."""
        written: dict[int, list[str]] = {}
        rows: list[np.ndarray] = []
        waiting: dict[int, list[str]] = {}
        count = 0
        with self._text.open() as file:
            for line, text in islice(enumerate(file, 1), first_line - 1, None):
                cells = self._cells(text.decode().rstrip("\r\n"))
                cells += [""] * (max(texts, default=0) + 1 - len(cells))
                if all(cell in _BLANK for cell in cells):
                    continue
                written[line] = ["" if cells[i] in _BLANK else cells[i] for i in texts]
                waiting[line] = [cell for i, cell in enumerate(cells) if i not in texts]
                count += len(cells)
                if count > _CELLS_AT_ONCE:
                    rows += self._rows_of_numbers(waiting)
                    waiting, count = {}, 0
        rows += self._rows_of_numbers(waiting) if waiting else []
        table = pd.DataFrame(list(written.values()), list(written), list(texts), dtype=object)
        return pd.DataFrame({i: _stripped(table[i]) for i in texts}, table.index), rows

    def _rows_of_numbers(self, cells_by_line: dict[int, list[str]]) -> list[np.ndarray]:
        counts = [len(cells) for cells in cells_by_line.values()]
        lines = np.repeat(list(cells_by_line), counts)
        column = pd.Series(list(chain.from_iterable(cells_by_line.values())), lines, dtype=object)
        return np.split(self._numbers(column).to_numpy(), np.cumsum(counts)[:-1])

    def _widest(self) -> int:
        """At least as many cells as any row has."""
        with self._text.open() as file:
            if self._separator == " ":
                return max(len(line.split()) for line in file)
            lines = (np.frombuffer(line, "u1") == ord(self._separator) for line in file)
            return 1 + int(max(map(np.count_nonzero, lines)))

    def body(self, first_line: int, width: int, texts: Collection[int]) -> pd.DataFrame:
        """The rows from `first_line` on that are not blank, indexed by line number.

        The columns in `texts` are categories of strings, and the others are checked to be numbers.
        """
        if width * self._text.lines > MAX_CELLS:
            raise ValueError(
                f"{self.path} has over {MAX_CELLS:,} cells once its rows are padded to the widest"
            )
        if len(cells := dict(self.head)[first_line]) > width:
            if any(cells[width:]):
                raise self.error_at(
                    first_line, f"it has {len(cells)} cells, and {width} are expected"
                )
            width = len(cells)
        numeric = [column for column in range(width) if column not in texts]
        table = self._parsed(first_line, width, texts)
        table.index = table.index + first_line
        for column, kind in table.dtypes.items():
            if column in texts:
                table[column] = _stripped(table[column])
            elif kind.kind not in "fiu":
                table[column] = self._numbers(table[column])
        if not all("" in table[column].cat.categories for column in texts):
            return table
        blank = (table[list(texts)] == "").all(axis=1).to_numpy(copy=True)
        blank[blank] = table.loc[blank, numeric].isna().all(axis=1)
        return table[~blank] if blank.any() else table

    def _parsed(self, first_line: int, width: int, texts: Collection[int]) -> pd.DataFrame:
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                return pd.read_csv(
                    self._text.source, skiprows=first_line - 1, compression=None,
                    sep=r"\s+" if self._separator == " " else self._separator,
                    decimal=self._decimal, header=None, names=range(width),
                    dtype=dict.fromkeys(texts, object), keep_default_na=False,
                    na_values=_BLANK, skip_blank_lines=False,
                    skipinitialspace=self._text.has_spaces,
                )  # fmt: skip
        except pd.errors.ParserError as error:
            cause = str(error).rpartition("C error: ")[2].strip()
            cause = re.sub(r"row (\d+)", lambda row: f"line {int(row[1]) + 1}", cause)
            raise _Unparsed(f"{self.path}: {cause}") from None

    def _numbers(self, column: pd.Series) -> Any:
        texts = column.astype("string").str.strip()
        if self._decimal == ",":  # cells that pandas has read as numbers are not strings any more
            written = column.map(lambda cell: isinstance(cell, str))
            texts = texts.mask(written, texts.str.replace(".", "·").str.replace(",", "."))
        numbers = pd.to_numeric(texts, errors="coerce").astype(float)
        bad = numbers.isna() & texts.notna() & ~texts.isin(MISSING)
        if bad.any():
            place = bad.argmax()
            mark = " with a decimal comma" if self._decimal == "," else ""
            raise self.error_at(
                column.index[place], f"{column.iloc[place]!r:.40} is not a number{mark}"
            )
        return numbers


def as_rows(table: pd.DataFrame) -> np.ndarray:
    """The numbers, row after row in memory. A few columns at a time stay in cache on the way."""
    rows = np.empty(table.shape)
    for first in range(0, table.shape[1], 64):
        rows[:, first : first + 64] = table.iloc[:, first : first + 64].to_numpy(np.float64)
    return rows


def _stripped(column: pd.Series) -> pd.Series:
    """Text as categories. A long table repeats it for many rows, so only each run is looked at."""
    cells = column.to_numpy(object)
    # pandas mostly makes equal cells one object, and addresses compare fast. Where it has not, a
    # run is cut in two, which does no harm.
    identities = np.frombuffer(np.ascontiguousarray(cells).data, np.intp)
    starts = np.flatnonzero(np.append(True, identities[1:] != identities[:-1]))
    codes, written = pd.factorize(pd.Series(cells[starts]).fillna(""))
    merged, distinct = pd.factorize(written.astype(str).str.strip().str.normalize("NFC"))
    codes = np.repeat(
        merged[codes].astype(np.min_scalar_type(-1 - len(distinct))),
        np.diff(starts, append=len(cells)),
    )
    return pd.Series(pd.Categorical.from_codes(codes, distinct, validate=False), column.index)
