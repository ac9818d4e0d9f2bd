"""Loading a user's model in a process, apart from other users' models and their modules."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import ModuleType
from typing import Any

from tempo_bench.results.reads import MISSING, REWRITTEN, WRITTEN, Reads
from tempo_bench.runner.user_code.source import Source
from tempo_bench.runner.user_code.watching import FileLog, is_the_users, watching
from tempo_models.plugins.sources import class_from_file
from tempo_models.registry import from_class

MOST_LOADERS = 32  # that a process keeps


class Loader:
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


_loaders: dict[tuple[str, bool], Loader] = {}


def loader_of(source: Source) -> Loader:
    """This process's loader for a source."""
    key = source.token, source.copies is not None
    loader = _loaders.pop(key) if key in _loaders else Loader(source)
    _loaders[key] = loader  # last, as the most recently used
    if len(_loaders) > MOST_LOADERS:
        del _loaders[next(iter(_loaders))]
    return loader
