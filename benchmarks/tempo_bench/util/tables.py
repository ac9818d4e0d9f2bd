"""Tables as files. Users' text stays text in each format."""

import re
from pathlib import Path
from typing import Any

import pandas as pd
from tabulate import tabulate

from tempo_env.util.files import write_atomically

# What a spreadsheet would run. A plain number, such as the label -1, is left alone.
_FORMULA = re.compile(r"(?![+-]?\d*\.?\d+(e[+-]?\d+)?$)\s*[=+\-@]", re.IGNORECASE)
_MARKUP = re.compile(r"([\\`*<>|$&~]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[]))")


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write `as_csv` of a table, atomically."""
    write_atomically(path, as_csv(table))


def as_csv(table: pd.DataFrame) -> str:
    """A table as CSV. Text that a spreadsheet would run as a formula gets a quote before it."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    texts = {name: table[name].map(inert) for name in table.select_dtypes(exclude="number")}
    safe = table.copy()
    for name, column in texts.items():
        safe[name] = column
    return str(safe.rename(columns=inert).to_csv(index=False, lineterminator="\n"))


def as_text(table: pd.DataFrame, style: str = "simple") -> str:
    """A table of strings in one of tabulate's styles."""
    rows = [list(map(str, row)) for row in [table.columns, *table.itertuples(index=False)]]
    if style == "github":
        rows = [[_MARKUP.sub(r"\\\1", " ".join(cell.split())) for cell in row] for row in rows]
    return str(tabulate(rows[1:], rows[0], style, disable_numparse=True))


def exported(numbers: pd.DataFrame, shown: pd.DataFrame) -> dict[str, str]:
    """By suffix: the numbers as CSV, and the table as it is shown as Markdown and LaTeX."""
    return {
        ".csv": as_csv(numbers),
        ".md": as_text(shown, "github") + "\n",
        ".tex": as_text(shown, "latex_booktabs") + "\n",
    }
