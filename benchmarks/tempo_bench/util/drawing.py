"""What all figures share."""

import io
import math
import re
from typing import Any, NamedTuple

from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure

STYLE = {
    "font.size": 9, "axes.titlesize": 9, "axes.spines.top": False, "axes.spines.right": False,
    "legend.frameon": False, "legend.fontsize": 8, "lines.linewidth": 1.3, "pdf.fonttype": 42,
    "xtick.labelsize": 8, "ytick.labelsize": 8,
}  # fmt: skip
WIDTH = 11.0  # inches

_LONG_LIST = re.compile(r"\[(-?[\d.]+)(?:, -?[\d.]+){3,}, (-?[\d.]+)\]")  # five numbers or more


class Drawing(NamedTuple):
    """A figure, with its place on a page and the kinds of file that are wanted of it."""

    place: int
    name: str
    figure: Figure
    kinds: tuple[str, ...]


def render(drawing: Drawing) -> dict[str, bytes]:
    """The content of each of a drawing's files, by kind."""
    files = {kind: io.BytesIO() for kind in drawing.kinds}
    with rc_context(STYLE):  # type: ignore[arg-type]
        for kind, file in files.items():
            drawing.figure.savefig(file, format=kind, dpi=130)
            drawing.figure.set_layout_engine("none")  # it is laid out now
    return {kind: file.getvalue() for kind, file in files.items()}


def plain(text: object, most: int = 48) -> str:
    """Users' text as matplotlib must be given it, so that $x$ is not set as mathematics.

    Text of more than `most` characters is shortened: first a long list of numbers, such as the
    angles of many sensors, to its length and its ends, and then the text's end.
    """
    text = str(text)
    if len(text) > most:
        text = _LONG_LIST.sub(_length_and_ends, text)
    if len(text) > most:
        text = text[: most - 1] + "…"
    return text.replace("$", r"\$")


def _length_and_ends(numbers: re.Match[str]) -> str:
    length = numbers[0].count(",") + 1
    return f"{length} [{numbers[1]}…{numbers[2]}]"


def colour(index: int) -> tuple[float, ...]:
    """Ten strong colours, and then their pale twins."""
    return tuple(colormaps["tab20"](2 * (index % 10) + index // 10 % 2))


def panels(
    count: int, columns: int = 4, height: float = 2.4, *, solid: bool = False
) -> tuple[Figure, list[Any]]:
    """A figure as wide as a page, with `count` axes in rows. `solid` makes them 3-D."""
    rows = math.ceil(count / min(columns, count))
    columns = math.ceil(count / rows)
    width = min(WIDTH, 5.5 * columns)
    figure = Figure((width, height * rows + 0.4), layout="constrained")
    kind = "3d" if solid else None
    return figure, [figure.add_subplot(rows, columns, i + 1, projection=kind) for i in range(count)]


def shared_legend(figure: Figure) -> None:
    """One legend under all panels, with each label once."""
    found = {line.get_label(): line for axes in figure.axes for line in axes.get_lines()}
    named = {str(k): line for k, line in found.items() if not str(k).startswith("_child")}
    columns = min(len(named), int(figure.get_figwidth() / 1.6))
    figure.legend(named.values(), named, loc="outside lower center", ncols=max(1, columns))
