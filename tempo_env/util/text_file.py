"""Text files as UTF-8, whatever they were saved as."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

MAX_BYTES = 2**31
_BLOCK = 2**18  # bytes that stay in cache while they are looked at
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?inf(inity)?", re.IGNORECASE)


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with a decimal point or a decimal comma."""
    return bool(_NUMBER.fullmatch(cell))


def read_utf8(path: Path) -> bytes:
    """A text file's content as UTF-8 with plain line ends."""
    content = _checked(path).read_bytes()
    if not content.isascii() or b"\0" in content:
        try:
            content = content.decode(json.detect_encoding(content)).encode()
        except UnicodeError as error:
            line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise ValueError(
                f"{path}, line {line}: this is not UTF-8 text; save it as CSV UTF-8"
            ) from None
    if b"\0" in content:
        raise ValueError(f"{path} is not a text file; save it as CSV UTF-8")
    if not content or content.isspace():
        raise ValueError(f"{path} is empty")
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _checked(path: Path) -> Path:
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_BYTES // 2**30} GiB")
    return path


def _blocks(file: BinaryIO) -> Iterator[bytes]:
    """The content in pieces that never part a carriage return from its line feed."""
    with file:
        while block := file.read(_BLOCK):
            yield block + file.read(1) if block.endswith(b"\r") else block


class TextFile:
    """Lines of UTF-8. An ASCII file is left on disk, where pandas can read it on all cores."""

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        self._path, self._content = _checked(path), content
        if not self._survey():
            self._content = read_utf8(path)
            self._survey()

    def _survey(self) -> bool:
        """Count the lines and bytes and look for spaces, unless the file needs converting."""
        self.lines, self.size, self.has_spaces = 0, 0, False
        for block in _blocks(self.open()):
            codes = np.frombuffer(block, np.int8)
            if self._content is None and (codes.min() <= 0 or _has_lone_return(block)):
                return False
            self.lines += int(np.count_nonzero(codes == 10))
            self.size += len(block)
            self.has_spaces = self.has_spaces or b" " in block
        return True

    def open(self) -> BinaryIO:
        """The content as a binary file of UTF-8."""
        return (
            self._path.open("rb", _BLOCK // 4)
            if self._content is None
            else io.BytesIO(self._content)
        )

    @property
    def source(self) -> Path | BinaryIO:
        """What to give pandas: the path if the file needed no converting, else the content."""
        return self._path if self._content is None else self.open()


def _has_lone_return(block: bytes) -> bool:
    return b"\r" in block and block.count(b"\r") > block.count(b"\r\n")
