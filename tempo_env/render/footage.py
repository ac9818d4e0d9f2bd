"""What the camera hands to the picture."""

from typing import NamedTuple

import numpy as np

REMEMBERED = 256  # the most readings that a frame shows


class Footage(NamedTuple):
    """An episode so far, with an entry for each reading.

    Attributes:
        track: The automaton's records.
        heights: The sensors' distance from the wall's base or the object's centre.
        ray_lengths, ray_tilts: Of each sensor's latest ray. The tilt is in turns.
        readings: (time, channels).
        actions: One fewer than the readings, since the latest is not answered yet.
    """

    track: np.ndarray
    heights: np.ndarray
    ray_lengths: np.ndarray
    ray_tilts: np.ndarray
    readings: np.ndarray
    actions: np.ndarray
