"""The names that commands write in a folder, so that they can refuse to overwrite an input."""

from collections.abc import Iterable
from pathlib import Path

from filelock import BaseFileLock, FileLock

from tempo_env.util.files import check_not_inputs

MANIFEST, LOCK = ".exports.json", ".lock"
TABLES = ("leaderboard", "data", "scores", "comparisons", "claims")
TABLE_SUFFIXES = (".csv", ".md", ".tex")

# Glob patterns. A new report also removes the last one's exports, whichever command wrote those.
REPORT = (
    "report.html",
    MANIFEST,
    LOCK,
    *(f"tables/{name}{suffix}" for name in TABLES for suffix in TABLE_SUFFIXES),
    "figures/*.png",
    "figures/*.pdf",
)
RUN = "runs/" + "[0-9a-f]" * 16 + "*"
RESULTS = ("results.csv", "results.json.gz", "runs/rows.json.gz", RUN, *REPORT)
PAPERS = ("claims.csv", "networks/index.csv", f"networks/{RUN}", *REPORT)


def lock_of(folder: Path) -> BaseFileLock:
    """The lock that a command holds while it changes a folder that others may share."""
    return FileLock(folder.resolve() / LOCK, is_singleton=True)


def check_folder(folder: Path, patterns: Iterable[str], inputs: Iterable[Path] = ()) -> None:
    """Check that a command can write files with these names in `folder`.

    Raises:
        ValueError: If one of those files is among `inputs`, under any spelling or link.
        OSError: If the folder is a file, or one of the names is a folder.
    """
    folder = folder.resolve()
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; give a folder as --out")
    outputs = [path for pattern in patterns for path in folder.glob(pattern)]
    check_not_inputs(outputs, inputs)
    for path in outputs:
        if path.is_dir():
            raise IsADirectoryError(f"{path} is a folder, but Tempo writes a file of that name")
