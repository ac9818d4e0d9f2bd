"""The `.ts` format of sktime and aeon: `@` settings, `@data`, then `values:label` on each line."""

import re
from pathlib import Path

from tempo_env.recordings.series import Recordings
from tempo_env.sheets import Sheet, as_rows
from tempo_env.text import read_utf8

_STAMPED = re.compile(r"\([^()]*,([^(),]*)\)")


def read_ts(path: Path) -> Recordings:
    lines = [line.strip() for line in read_utf8(path).decode().split("\n")]
    settings, start = _settings(path, lines)
    labelled = settings.get("classlabel") != "false"
    numbers, labels, rows = [], [], list[str]()
    for number, line in enumerate(lines[start:], start + 1):
        if line and not line.startswith(("#", "%")):
            if settings.get("timestamps") == "true":
                line = _STAMPED.sub(r"\1", line)
            values, *rest = line.split(":")
            if len(rest) != labelled:
                cause = (
                    "Tempo reads one channel, and this has several"
                    if rest
                    else "the label is missing"
                )
                raise ValueError(f"{path}, line {number}: {cause}")
            numbers.append(number)
            labels += rest
            rows += [""] * (number - 1 - len(rows)) + [f"-,{values}"]  # keeps its line number
    if not numbers:
        raise ValueError(f"{path} holds no series after @data")
    sheet = Sheet(path, "\n".join(rows).encode())
    table = sheet.ragged_body(numbers[0], [0]).drop(columns=0)
    return Recordings.checked(
        as_rows(table),
        labels if labelled else None,
        str(path),
        lambda i: f"line {numbers[i]}",
    )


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
