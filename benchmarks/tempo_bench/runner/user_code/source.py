"""A user's model file as one command finds it, with the fingerprints of the files it reads."""

import os
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from tempo_bench.results.reads import MISSING, REWRITTEN, WRITTEN, Reads, inputs_of
from tempo_bench.runner.user_code.watching import fingerprint
from tempo_models.plugins.sources import code_files, named_files, split_spec


@dataclass(eq=False)
class Source:
    """A class in a user's file, as one command found it.

    Attributes:
        folder, file_name, class_name: Where the class is.
        working_folder: The folder that the command was started in.
        token: Tells this source from any other in a worker that serves several commands.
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
