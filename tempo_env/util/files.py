"""Writing files so that a crash leaves the old content or the new, never a part."""

import os
import tempfile
import uuid
from collections.abc import Iterable
from pathlib import Path


def write_atomically(path: str | os.PathLike[str], content: bytes | str) -> None:
    """Write `content` to `path`, creating its folder."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Raise now, and not after long work, if `write_atomically` could not write `path`."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give a file name")
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.parent).close()


def check_not_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise a ValueError if any of `outputs` is the same file as one of `inputs`.

    Files are compared by what they are on the disk, so links and other spellings are seen.
    """
    sources = {_file_id(path): path for path in inputs if os.path.isfile(path)}
    for output in outputs:
        real = os.path.realpath(output)  # also through "new/../", where "new" is yet to be made
        if os.path.isfile(real) and (source := sources.get(_file_id(real))):
            raise ValueError(
                f"writing {output} would overwrite the input {source}; give another --out"
            )


def _file_id(path: str | os.PathLike[str]) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino
