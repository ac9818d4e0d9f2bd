"""Keeping a command's output file away from its inputs."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from tempo_bench.runner.user_code.watching import FileLog, watching
from tempo_env.util.files import check_not_inputs
from tempo_models.plugins.sources import code_files, is_file_spec, named_files


class Guard:
    """Raises a ValueError as soon as it knows that `out` is one of the command's inputs.

    Args:
        out: The file that the command will write.
        inputs: The files on the command line, with None for an option that was not given.
        model: What names the model or its class. For "file.py:Class", its files are inputs too.
        settings: The model's settings, which may name files.
    """

    def __init__(
        self,
        out: Path,
        *inputs: Path | None,
        model: str | None = None,
        settings: dict[str, Any] | None = None,
    ) -> None:
        self._out, self._log = out, None
        files = [path for path in inputs if path]
        if model and is_file_spec(model):
            files += code_files(model) + named_files(model, settings or {})
            self._log = FileLog()
        check_not_inputs([out], files)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Run the user's code in this block. The files that it reads are checked at the end."""
        with watching(self._log) if self._log else nullcontext():
            yield
        if self._log:
            check_not_inputs([self._out], map(Path, self._log.read))
