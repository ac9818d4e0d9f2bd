"""Smooth lines, dots and text on a picture."""

import os
from functools import cache, lru_cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

import pygame

INK, FAINT = "#22262b", "#c4c9cf"
SHAPE, AUTOMATON, RAY = "#d9dee4", "#0072b2", "#d55e00"
CATEGORIES = ("#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#8c6d31")
SENSORS = (RAY, "#332288", "#117733", "#aa3377")
OTHER_SENSORS = "#9aa1a9"
FINE = 4  # dots are drawn this many times too large, and then shrunk


@cache
def _font() -> Any:
    return ImageFont.load_default(12)


def _sprite(mask: Image.Image, colour: str) -> pygame.Surface:
    image = Image.new("RGBA", mask.size, colour)
    image.putalpha(mask)
    return pygame.image.frombytes(image.tobytes("raw", "BGRA"), image.size, "BGRA")


@lru_cache(maxsize=1024)
def _lettering(text: str, colour: str) -> pygame.Surface:
    mask = Image.new("L", (int(_font().getlength(text)) + 2, 16))
    ImageDraw.Draw(mask).text((0, 0), text, 255, _font())
    return _sprite(mask, colour)


@cache
def _dot(colour: str, radius: float) -> pygame.Surface:
    side = (2 * int(radius) + 3) * FINE
    mask = Image.new("L", (side, side))
    ImageDraw.Draw(mask).circle((side / 2 - 0.5,) * 2, radius * FINE, 255)
    return _sprite(mask.reduce(FINE), colour)


class Canvas:
    """A white RGB picture to draw on. Points are complex numbers: x + iy, with y down."""

    def __init__(self, width: int, height: int) -> None:
        self.pixels = np.full((height, width, 3), 255, np.uint8)
        self._surface = pygame.image.frombuffer(self.pixels.data, (width, height), "RGB")

    def line(self, points: Any, colour: str, width: int = 1) -> None:
        """Join the points with a smooth line."""
        if np.size(points) > 1:
            pygame.draw.aalines(self._surface, colour, False, _pairs(points))
            if width > 1:
                pygame.draw.lines(self._surface, colour, False, _pairs(points), width)

    def area(self, points: Any, colour: str) -> None:
        """Fill the polygon that has these corners."""
        pygame.draw.polygon(self._surface, colour, _pairs(points))

    def dots(self, points: Any, colour: str, radius: float) -> None:
        """Draw a dot at each point."""
        dot = _dot(colour, radius)
        corners = _pairs(points - (dot.get_width() / 2 - 1) * (1 + 1j))
        self._surface.fblits([(dot, corner) for corner in corners])

    def confine(self, top_left: complex, bottom_right: complex) -> None:
        """From now on, draw only inside this rectangle."""
        size = bottom_right - top_left
        self._surface.set_clip((top_left.real, top_left.imag, size.real + 1, size.imag + 1))

    def release(self) -> None:
        """Undo `confine`."""
        self._surface.set_clip(None)

    def text(self, corner: complex, text: str, colour: str = INK) -> float:
        """Write from a top left corner, and return the width that took."""
        sprite = _lettering(text if len(text) <= 40 else text[:37] + "...", colour)
        self._surface.blit(sprite, (corner.real, corner.imag))
        return sprite.get_width()


def _pairs(points: Any) -> Any:
    return np.array(points, complex, ndmin=1).view(float).reshape(-1, 2).clip(-1e4, 1e4).tolist()
