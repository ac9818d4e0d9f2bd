"""Progress over many jobs: bars on a terminal, and otherwise a line as each one ends."""

from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn


class ProgressBoard:
    """A context in which `total` jobs start and finish, under the name of their `stage`."""

    def __init__(self, stage: str, total: int) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        title = TextColumn("{task.description}", markup=False)
        columns = title, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        live = self._console.is_terminal and total > 0
        self._bars = Progress(*columns, console=self._console, disable=not live, transient=True)
        self._all, self._total, self._done = self._bars.add_task(stage, total=total), total, 0
        self._running: dict[str, Any] = {}

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *error: Any) -> None:
        if not self._bars.disable:
            self._bars.stop()

    def start(self, title: str) -> None:
        """Show a job as running."""
        self._running[title] = self._bars.add_task(f"  {title}", total=None)

    def finish(self, title: str, error: str | None = None) -> None:
        """Count a job as ended. Its `error`, if it failed, is always printed."""
        self._done += 1
        self._bars.advance(self._all)
        if title in self._running:
            self._bars.remove_task(self._running.pop(title))
        if error or self._bars.disable:
            failure = f" FAILED: {error}" if error else ""
            self._console.print(f"[{self._done}/{self._total}] {title}{failure}", soft_wrap=True)
