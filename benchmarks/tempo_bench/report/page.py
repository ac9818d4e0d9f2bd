"""A page of sections, figures and tables, written as one HTML file."""

import base64
import io
import re
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from tempo_bench.tables import export
from tempo_env.files import write_atomically

_TEMPLATES = Environment(loader=PackageLoader("tempo_bench.report", "."), autoescape=True)
_INTERVAL = re.compile(r"(?<=\d) (?=\[[-\d.e]+, [-\d.e]+\]$)")  # goes under its estimate


class Page:
    """With a `folder`, each named figure and table is also exported there."""

    def __init__(self, title: str, lead: str, folder: Path | None = None) -> None:
        self._title, self._lead, self._folder = title, lead, folder
        self._blocks: list[dict[str, Any]] = []

    def section(self, title: str, text: str = "") -> None:
        self._blocks.append({"kind": "section", "title": title, "text": text})

    def text(self, text: str) -> None:
        self._blocks.append({"kind": "text", "text": text})

    def figure(self, name: str, figure: Figure, caption: str) -> None:
        files = {kind: io.BytesIO() for kind in (("png", "pdf") if self._folder else ("png",))}
        for kind, file in files.items():
            figure.savefig(file, format=kind, dpi=130)
            figure.set_layout_engine("none")  # it is laid out now
            if self._folder:
                write_atomically(self._folder / "figures" / f"{name}.{kind}", file.getvalue())
        image, width = base64.b64encode(files["png"].getvalue()).decode(), figure.get_figwidth()
        self._blocks.append({"kind": "figure", "image": image, "text": caption, "width": width})

    def table(self, shown: pd.DataFrame, caption: str = "", *, folded: bool = False) -> None:
        cells = [[_INTERVAL.sub("\n", str(cell)) for cell in row] for row in shown.to_numpy()]
        block = {"kind": "table", "head": list(shown), "rows": cells, "text": caption}
        self._blocks.append(block | {"folded": folded})

    def export(self, name: str, numbers: pd.DataFrame, shown: pd.DataFrame) -> None:
        if self._folder:
            export(self._folder / "tables" / name, numbers, shown)

    def write(self, path: Path) -> None:
        page = _TEMPLATES.get_template("page.html").render(
            title=self._title,
            lead=self._lead,
            blocks=self._blocks,
            version=metadata.version("tempo-env"),
        )
        write_atomically(path, page)
