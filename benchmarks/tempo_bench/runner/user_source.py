"""A user's model file in a benchmark: running it, and knowing which files its scores rest on.

`Reads` maps a name for each such file to its fingerprint. A name is relative to the model's
folder, or starts with "./" if the code opens the file relative to the working folder.
"""

import os
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from tempo_bench.runner.watching import MISSING, FileLog, fingerprint, is_the_users, watching
from tempo_models.plugins.sources import class_from_file, code_files, named_files, split_spec
from tempo_models.registry import from_class

Reads = dict[str, str]

WRITTEN = "written"  # in place of a fingerprint: the code's own output, such as a log
REWRITTEN = "rewritten "  # before a fingerprint: the code read the file, and then wrote it
MOST_SESSIONS = 32  # that a process keeps loaded


@dataclass(eq=False)
class Source:
    """A class in a user's file, as one command found it.

    Attributes:
        code: The file and the neighbours that its import statements name.
        named: The other files that its strings and settings name. Compiled libraries such as
            safetensors open files unseen, so these count as read.
        loaded: What importing the file and building the agent read.
        expected: The fingerprint that each file had when this command first looked at it.
        copies: For a cluster, the content of each file by its absolute path here.
    """

    folder: str
    file_name: str
    class_name: str
    working_folder: str = field(default_factory=os.getcwd)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    code: Reads = field(default_factory=dict)
    named: Reads = field(default_factory=dict)
    loaded: Reads = field(default_factory=dict)
    expected: Reads = field(default_factory=dict)
    copies: dict[str, bytes] | None = None

    @classmethod
    def of(cls, spec: str, settings: dict[str, Any]) -> Self:
        """Look at the files of "file.py:Class", without running them."""
        file, class_name = split_spec(spec)
        source = cls(str(file.parent), file.name, class_name)
        source.code = source._fingerprints(code_files(spec))
        source.named = source._fingerprints(named_files(spec, settings))
        return source

    def _fingerprints(self, paths: list[Path]) -> Reads:
        names = [self.name_of(str(path)) for path in paths]
        return {name: self.expect(name) for name in names}

    def name_of(self, path: str) -> str:
        """The name for a path that is absolute, or relative to the working folder."""
        if not os.path.isabs(path):
            name = f"./{Path(path).as_posix()}"
        elif Path(path).drive == Path(self.folder).drive:
            name = Path(os.path.relpath(path, self.folder)).as_posix()
        else:
            name = Path(path).as_posix()
        return name + "/" * path.endswith("/")

    def path_of(self, name: str) -> str:
        """The absolute path of a name, on the machine that runs the command."""
        start = self.working_folder if name.startswith("./") and name != "./" else self.folder
        return os.path.normpath(os.path.join(start, name)) + "/" * name.endswith("/")

    def expect(self, name: str) -> str:
        """The fingerprint that this file must have in all runs of this command."""
        if name not in self.expected:
            self.expected[name] = fingerprint(self.path_of(name))
        return self.expected[name]

    def paths(self) -> list[Path]:
        """The files that are known to be this model's inputs."""
        return [Path(self.path_of(name)) for name in self.expected if not name.endswith("/")]

    def is_current(self, reads: Reads) -> bool:
        """Whether a stored run that read `reads` would read the same today."""
        needed = {name for name, found in (self.named | self.loaded).items() if found != WRITTEN}
        return needed <= reads.keys() and all(
            found == WRITTEN or found.removeprefix(REWRITTEN) == self.expect(name)
            for name, found in reads.items()
        )

    def mismatch(self, reads: Reads) -> str | None:
        """Why a run that has just read `reads` does not belong to this command, if it does not."""
        if self.copies is None:
            # A file may appear meanwhile as a cache that another run of the same model wrote.
            for name, found in inputs_of(reads, listings=False).items():
                if self.expect(name) not in (found, MISSING):
                    return f"{self.path_of(name)} changed during the command; run it again"
            return None
        not_read = dict.fromkeys(inputs_of(self.loaded), MISSING)
        for name, found in inputs_of(not_read | reads).items():
            if found != self.expect(name):
                return (
                    f"the worker does not have the same {self.path_of(name)} as this machine; "
                    "keep the file under 64 MB, name it in the model's code, and open it by a "
                    "path relative to __file__"
                )
        return None


def inputs_of(reads: Reads, *, listings: bool = True) -> Reads:
    """`reads` without the files that the code wrote itself and, if asked, without folders."""
    return {
        name: found
        for name, found in reads.items()
        if not found.startswith((WRITTEN, REWRITTEN)) and (listings or not name.endswith("/"))
    }


def disagree(first: Reads, second: Reads, *, listings: bool = True) -> bool:
    """Whether two runs read different contents from the same file."""
    others = inputs_of(second, listings=listings)
    return any(others.get(name, found) != found for name, found in inputs_of(first).items())


class Session:
    """A source's modules in one process, and all that they have read there.

    A module is imported once and may cache what it reads, so a later run rests on the files that
    an earlier run opened. Each source therefore has its own modules and one log for all its runs.
    """

    def __init__(self, source: Source) -> None:
        self._source, self._root = source, ""
        if source.copies is not None:
            self._unpack(source.copies)
        self._folder = self._here(source.folder)
        self._working_folder = self._here(source.working_folder)
        with chdir(self._working_folder):
            self._log = FileLog()
        self._modules: dict[str, ModuleType] = {}
        self._neighbours = {name.partition("/")[0].removesuffix(".py") for name in source.code}
        self._import_path = list(sys.path)
        self._class: type | None = None

    def _unpack(self, copies: dict[str, bytes]) -> None:
        """Mirror the command's machine under a temporary root, so that relative paths work."""
        self._temporary = tempfile.TemporaryDirectory(prefix="tempo-model-")
        self._root = os.path.realpath(self._temporary.name)
        Path(self._here(self._source.working_folder)).mkdir(parents=True, exist_ok=True)
        for original, content in copies.items():
            copy = Path(self._here(original))
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)

    def _here(self, path: str) -> str:
        return str(Path(self._root, *Path(path).parts[1:])) if self._root else path

    def _name_of(self, path: str) -> str:
        if self._root and path.startswith(self._root):
            path = Path(self._source.folder).drive + path.removeprefix(self._root)
        return self._source.name_of(path)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Run the source's code in this block. Afterwards the process has its own modules back."""
        hidden = _take_modules([name for name in list(sys.modules) if self._is_neighbour(name)])
        before, import_path = set(sys.modules), list(sys.path)
        sys.modules.update(self._modules)
        sys.path[:] = self._import_path
        try:
            with chdir(self._working_folder):
                try:
                    with watching(self._log):
                        yield
                finally:
                    self._working_folder = os.getcwd()
        finally:
            self._modules = _take_modules(list(sys.modules.keys() - before))
            sys.modules.update(hidden)
            self._import_path, sys.path[:] = list(sys.path), import_path

    def _is_neighbour(self, module: str) -> bool:
        top = module.partition(".")[0]
        return top.startswith("tempo_user_") or top in self._neighbours

    def make(self, settings: dict[str, Any]) -> Any:
        """A new agent. Call it inside `active`."""
        if self._class is None:
            file = os.path.join(self._folder, self._source.file_name)
            self._class = class_from_file(f"{file}:{self._source.class_name}")
        return from_class(self._class, **settings)

    def reads(self) -> Reads:
        """What the source has read so far, and the files of its own that it has left behind."""
        log, reads = self._log, {}
        for path in log.read.keys() | log.written:
            found = log.read.get(path, MISSING)
            exists = os.path.exists(os.path.join(log.working_folder, path))
            if found != MISSING and not exists and self._name_of(path) not in self._source.expected:
                continue  # a temporary file
            if path not in log.written:
                reads[self._name_of(path)] = found
            elif exists:
                reads[self._name_of(path)] = WRITTEN if found == MISSING else REWRITTEN + found
        # A file may be known by two names: from the model's folder, and from the working folder.
        source = self._source
        outputs = {source.path_of(name) for name, found in reads.items() if found == WRITTEN}
        named = {
            name: WRITTEN if source.path_of(name) in outputs else found
            for name, found in source.named.items()
        }
        return dict(sorted((named | reads).items()))


def _take_modules(names: list[str]) -> dict[str, ModuleType]:
    """Remove from `sys.modules` those of `names` that are the user's own plain Python."""
    taken, fixed_packages = {}, set()
    for name in names:
        attributes = getattr(sys.modules[name], "__dict__", {})
        file = attributes.get("__file__") or ""
        if not file and "__path__" in attributes:  # a folder without __init__.py
            file = next(iter(attributes["__path__"]), "")
        if file and os.path.isabs(file) and is_the_users(file):
            taken[name] = sys.modules[name]
            if file.endswith(tuple(EXTENSION_SUFFIXES)):  # cannot be imported a second time
                fixed_packages.add(name.partition(".")[0])
    return {
        name: sys.modules.pop(name)
        for name in taken
        if name.partition(".")[0] not in fixed_packages
    }


_sessions: dict[tuple[str, bool], Session] = {}


def session_of(source: Source) -> Session:
    """This process's session for a source."""
    key = source.token, source.copies is not None
    session = _sessions.pop(key) if key in _sessions else Session(source)
    _sessions[key] = session  # last, as the most recently used
    if len(_sessions) > MOST_SESSIONS:
        del _sessions[next(iter(_sessions))]
    return session
