"""The `.ts` format of sktime and aeon: `@` settings, `@data`, then `values:label` on each line."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from tempo_env.recordings.series import Recordings
from tempo_env.util.delimited_file import DelimitedFile
from tempo_env.util.text_file import is_number, read_utf8

_STAMPED = re.compile(r"\(([^()]*),([^(),]*)\)")


def read_ts(path: Path) -> Recordings:
    """The series of a `.ts` file, with their labels if it has any."""
    lines = [line.strip() for line in read_utf8(path).decode().split("\n")]
    settings, start = _settings(path, lines)
    numbers, labels, rows = [], [], list[str]()
    for number, line in enumerate(lines[start:], start + 1):
        if line and not line.startswith(("#", "%")):
            try:
                values, label = _values_and_label(line, settings)
            except ValueError as error:
                raise ValueError(f"{path}, line {number}: {error}") from None
            numbers.append(number)
            labels.append(label)
            rows += [""] * (number - 1 - len(rows)) + [f"-,{values}"]  # keeps its line number
    if not numbers:
        raise ValueError(f"{path} holds no series after @data")
    _, series = DelimitedFile(path, "\n".join(rows).encode()).rows(numbers[0], [0])
    return Recordings.checked(
        series, labels if any(labels) else None, str(path), lambda i: f"line {numbers[i]}"
    )


def _values_and_label(line: str, settings: dict[str, str]) -> tuple[str, str]:
    """A line's values in order of time, and its label or "".

    aeon ends each channel with a colon, whether or not a label follows.
    """
    stamps = []
    if settings.get("timestamps") == "true":
        stamps = [stamp.strip(" \"'") for stamp, _ in _STAMPED.findall(line)]
        line = _STAMPED.sub(r"\2", line)
    values, _, label = line.partition(":")
    declared = settings.get("classlabel", settings.get("targetlabel"))
    if ":" in label or (label and declared == "false") or (declared is None and "," in label):
        raise ValueError("Tempo reads one channel, and this has several")
    if stamps:
        cells = values.split(",")
        if len(cells) != len(stamps):
            raise ValueError("each value needs a timestamp, as in (0,1.5),(1,2.5)")
        values = ",".join(cells[i] for i in _order_in_time(stamps))
    return values, label.strip()


def _order_in_time(stamps: list[str]) -> np.ndarray:
    """The order of timestamps that are all numbers, all ISO dates or all durations."""
    if is_number(stamps[0]):
        times = pd.Index(pd.to_numeric(stamps, errors="coerce"))
    elif re.match(r"\d{4}-", stamps[0]):
        times = pd.to_datetime(stamps, format="ISO8601", utc=True, errors="coerce")
    else:
        times = pd.to_timedelta(stamps, errors="coerce")
    if times.hasnans:
        raise ValueError(
            "the timestamps must be all numbers, all ISO dates or all durations, but one is "
            f"{stamps[times.isna().argmax()]!r}"
        )
    if times.has_duplicates:
        raise ValueError(f"the series has the time {stamps[times.duplicated().argmax()]} twice")
    return times.argsort()


def _settings(path: Path, lines: list[str]) -> tuple[dict[str, str], int]:
    """The first word of each setting, and the number of the `@data` line."""
    settings: dict[str, str] = {}
    for number, line in enumerate(lines, 1):
        name, value = [*line.lower().split(), "", ""][:2]
        if (name, value) == ("@univariate", "false") or (name == "@dimensions" and value != "1"):
            raise ValueError(
                f"{path}, line {number}: it is multivariate, and Tempo reads one channel"
            )
        if (name, value) == ("@targetlabel", "true"):
            raise ValueError(
                f"{path}, line {number}: it is for regression, and Tempo needs classes"
            )
        if name == "@data":
            return settings, number
        settings[name.removeprefix("@")] = value
    raise ValueError(f"{path} has no @data line, so it is not a .ts file")
