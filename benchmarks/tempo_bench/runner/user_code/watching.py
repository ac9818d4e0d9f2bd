"""Seeing which of the user's files a piece of Python code reads, through an audit hook.

Each file gets a fingerprint as it is opened. Python, installed packages and Tempo are not watched.
"""

import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from types import FrameType
from typing import Any

import tempo_bench
import tempo_env
import tempo_models
from tempo_bench.results.reads import CHANGED, MISSING
from tempo_bench.util.names import hash_of

# The audit events that name a file, and which of their arguments it is. "import" names only
# compiled extensions.
_PATH_ARGUMENT = {"open": 0, "os.listdir": 0, "os.scandir": 0, "os.rename": 1, "import": 1}
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_BYTECODE = f".{sys.implementation.cache_tag}.pyc"
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}
_NOT_THE_USERS = (
    *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "platstdlib")),
    *(package.__path__[0] + os.sep for package in (tempo_env, tempo_models, tempo_bench)),
    *("/proc/", "/sys/", "/dev/", "/etc/"),
    "<",  # code without a file, such as <frozen importlib._bootstrap>
)
# What these modules open is their own caches and indexes, whoever calls them.
_HOUSEKEEPING = (
    "numba", "tempo_env.compiled", "torch._dynamo", "torch._inductor", "matplotlib.font_manager",
    "importlib.metadata", "importlib_metadata", "zipimport", "linecache", "distributed",
)  # fmt: skip


class FileLog:
    """What watched code has opened.

    Attributes:
        read: The fingerprint of each file, by its path. A path is absolute, unless the code gave
            it relative to `working_folder`. A folder that was listed ends with a slash.
        written: The paths of the files that the code wrote.
    """

    def __init__(self) -> None:
        self.working_folder = os.getcwd()
        self.read: dict[str, str] = {}
        self.written: set[str] = set()

    def path_of(self, given: str) -> str:
        """The spelling of a path under which this log keeps it."""
        goes_up = ".." in Path(given).parts  # after a link, ".." cannot be dropped by its spelling
        absolute = os.path.realpath(given) if goes_up else os.path.abspath(given)
        if os.path.isabs(given) or os.getcwd() != self.working_folder:
            return absolute
        return os.path.relpath(absolute)

    def note_read(self, path: str) -> None:
        """Keep the fingerprint of a file that is being opened, unless the code wrote it."""
        if path not in self.written:
            found = fingerprint(path)
            if self.read.setdefault(path, found) != found:
                self.read[path] = CHANGED


def fingerprint(path: str) -> str:
    """A hash of a file's content or, if `path` ends with a slash, of a folder's file names."""
    try:
        if path.endswith("/"):
            return hash_of(os.fsencode("/".join(files_in(path))))
        if not os.path.isfile(path):
            return MISSING
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return MISSING


def files_in(folder: str) -> list[str]:
    """The sorted names of a folder's files, without the hidden ones."""
    with os.scandir(folder) as entries:
        return sorted(entry.name for entry in entries if entry.is_file() and entry.name[0] != ".")


@lru_cache(maxsize=8192)
def is_the_users(path: str) -> bool:
    """Whether an absolute path lies outside Python, installed packages, Tempo and the system."""
    return not path.startswith(_NOT_THE_USERS) and _PACKAGE_FOLDERS.isdisjoint(path.split(os.sep))


_logs: list[FileLog] = []


@contextmanager
def watching(log: FileLog) -> Iterator[None]:
    """Add to `log` the files that any thread of this process opens meanwhile."""
    _install_hook()
    _logs.append(log)
    try:
        yield
    finally:
        _logs.remove(log)


@cache
def _install_hook() -> None:
    sys.addaudithook(_hook)  # Python has no way to remove one


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if not _logs or event not in _PATH_ARGUMENT:
        return
    target = arguments[_PATH_ARGUMENT[event]]
    if isinstance(target, int) or (event == "import" and target is None):
        return  # a file that is already open, or an import that will open its file
    given, listing = os.fsdecode(target or "."), event in ("os.listdir", "os.scandir")
    if not is_the_users(os.path.abspath(given) + os.sep * listing):
        return
    if not _is_for_the_user(sys._getframe(1), listing):
        return

    log = _logs[-1]
    path = log.path_of(given)
    if listing:
        log.note_read(path + "/")
    elif _BYTECODE in given:
        if event == "open" and not arguments[2] & _WRITING:
            # Python then imports from the source file, which gets its fingerprint. Cached bytecode
            # would hide that file, and misses an edit that keeps its size and second.
            raise FileNotFoundError(given)
    elif event == "os.rename" or (event == "open" and arguments[2] & _WRITING):
        log.written.add(path)
    elif not os.path.isdir(given):
        log.note_read(path)


def _is_for_the_user(frame: FrameType | None, listing: bool) -> bool:
    """Whether a call opens a file for the user's code, and not for a library's own purposes."""
    while frame is not None and not is_the_users(frame.f_code.co_filename):
        module = str(frame.f_globals.get("__name__"))
        library_import = frame.f_code.co_name == "<module>" and module != "__main__"
        path_search = listing and "importlib" in module
        if library_import or path_search or module.startswith((__name__, *_HOUSEKEEPING)):
            return False
        if module.startswith("tempo_bench."):  # the frames beyond are a worker's own
            return True
        frame = frame.f_back
    return True
