"""A page of sections, figures and tables, written as one HTML file."""

import base64
import re
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from tempo_bench.runner.pools import Lost, Pool
from tempo_bench.util.drawing import Drawing, render
from tempo_bench.util.exports import replace_exports
from tempo_bench.util.outputs import TABLES
from tempo_bench.util.tables import exported
from tempo_env.util.files import write_atomically

_TEMPLATES = Environment(loader=PackageLoader("tempo_bench.report", "."), autoescape=True)
_INTERVAL = re.compile(r"(?<=\d) (?=\[[-\d.e]+, [-\d.e]+\]$)")  # goes under its estimate


class Page:
    """With a `folder`, each named figure and table is also exported there.

    They take the place of those that the folder's last page exported.
    """

    def __init__(self, title: str, lead: str, folder: Path | None = None) -> None:
        self._title, self._lead, self._folder = title, lead, folder
        self._blocks: list[dict[str, Any]] = []
        self._figures: list[Drawing] = []
        self._exports: dict[str, bytes] = {}  # by path in the folder

    def section(self, title: str, text: str = "") -> None:
        """Start a section, with a heading and perhaps a paragraph."""
        self._blocks.append({"kind": "section", "title": title, "text": text})

    def text(self, text: str) -> None:
        """Add a paragraph."""
        self._blocks.append({"kind": "text", "text": text})

    def figure(self, name: str, figure: Figure, caption: str) -> None:
        """Add a figure, which is exported as `figures/NAME.png` and `.pdf`."""
        kinds = ("png", "pdf") if self._folder else ("png",)
        self._figures.append(Drawing(len(self._blocks), name, figure, kinds))
        self._blocks.append({"kind": "figure", "text": caption, "width": figure.get_figwidth()})

    def table(self, shown: pd.DataFrame, caption: str = "", *, folded: bool = False) -> None:
        """Add a table of text. A `folded` one shows only its caption until it is opened."""
        cells = [[_INTERVAL.sub("\n", str(cell)) for cell in row] for row in shown.to_numpy()]
        block = {"kind": "table", "head": list(shown), "rows": cells, "text": caption}
        self._blocks.append(block | {"folded": folded})

    def export(self, name: str, numbers: pd.DataFrame, shown: pd.DataFrame) -> None:
        """Keep a table for `tables/`: `numbers` as CSV, and `shown` as Markdown and LaTeX."""
        assert name in TABLES, "list it there, so that no input of that name is overwritten"
        for suffix, text in exported(numbers, shown).items():
            self._exports[f"tables/{name}{suffix}"] = text.encode()

    def write(self, path: Path, pool: Pool | None = None) -> None:
        """Write the page and its exports. A `pool` shares out the figures, which are most work."""
        figures = sorted(self._figures, key=lambda drawing: -len(drawing.figure.axes))
        here = ((drawing, render(drawing)) for drawing in figures)
        done = pool.run(render, figures, lambda drawing: None) if pool else here
        for drawing, files in done:
            if isinstance(files, Lost):
                raise ChildProcessError(f"drawing {drawing.name}: {files}")
            self._blocks[drawing.place]["image"] = base64.b64encode(files["png"]).decode()
            for kind, content in files.items():
                self._exports[f"figures/{drawing.name}.{kind}"] = content
        page = _TEMPLATES.get_template("page.html").render(
            title=self._title,
            lead=self._lead,
            blocks=self._blocks,
            version=metadata.version("tempo-env"),
        )
        if self._folder:
            name = path.relative_to(self._folder).as_posix()
            replace_exports(self._folder, self._exports | {name: page.encode()})
        else:
            write_atomically(path, page)
