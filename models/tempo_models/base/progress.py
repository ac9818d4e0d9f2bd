"""The progress bar of `fit`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Report = Callable[[int], Any]


@contextmanager
def reporting(progress: bool | Report, description: str, total: int) -> Iterator[Report]:
    """Yield a function that takes the amount newly done. True draws a bar on a terminal."""
    if callable(progress):
        yield progress
    elif progress and (sys.stderr.isatty() or "ipykernel" in sys.modules):
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True) as bars:
            bar = bars.add_task(escape(description), total=total)
            yield lambda amount: bars.advance(bar, amount)
    else:
        yield lambda amount: None
