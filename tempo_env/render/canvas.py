"""Drawing at twice the size, for smooth edges, in the coordinates of the finished picture."""

from functools import cache, lru_cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

FINE = 2
PAPER, INK, FAINT = "#ffffff", "#22262b", "#c4c9cf"
SHAPE, AUTOMATON, RAY = "#d9dee4", "#0072b2", "#d55e00"
CATEGORIES = ("#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#8c6d31")


@cache
def _font() -> Any:
    return ImageFont.load_default(12 * FINE)


@lru_cache(maxsize=256)
def _lettering(text: str) -> Image.Image:
    mask = Image.new("L", (int(_font().getlength(text)) + 2, 16 * FINE))
    ImageDraw.Draw(mask).text((0, 0), text, 255, _font())
    return mask


class Canvas:
    """Points are complex numbers: x + iy, with y down."""

    def __init__(self, width: int, height: int) -> None:
        self._image = Image.new("RGB", (width * FINE, height * FINE), PAPER)
        self._pen = ImageDraw.Draw(self._image)

    def line(self, points: Any, colour: str, width: float = 1) -> None:
        if len(flat := _flat(points)) > 2:
            self._pen.line(flat, colour, round(width * FINE))

    def area(self, points: Any, colour: str) -> None:
        self._pen.polygon(_flat(points), colour)

    def dots(self, points: Any, colour: str, radius: float) -> None:
        flat = _flat(points)
        for centre in zip(flat[::2], flat[1::2], strict=True):
            self._pen.circle(centre, radius * FINE, colour)

    def text(self, corner: complex, text: str, colour: str = INK) -> float:
        """Write from a top left corner, and return the width that took."""
        mask = _lettering(text if len(text) <= 40 else text[:37] + "...")
        self._image.paste(colour, (int(corner.real * FINE), int(corner.imag * FINE)), mask)
        return mask.width / FINE

    def pixels(self) -> np.ndarray:
        return np.array(self._image.reduce(FINE))


def _flat(points: Any) -> list[float]:
    return list((np.array(points, complex, ndmin=1) * FINE).view(float).clip(-1e5, 1e5).tolist())
