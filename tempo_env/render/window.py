"""The window of "human" mode."""

import numpy as np
import pygame


class Window:
    """A window for frames of one `shape`, shown at no more than `fps` a second."""

    def __init__(self, shape: tuple[int, ...], fps: int) -> None:
        pygame.display.init()
        self._window = pygame.Window("Tempo", (shape[1], shape[0]))
        self._clock, self._fps = pygame.time.Clock(), fps

    def show(self, frame: np.ndarray) -> None:
        """Show an RGB frame, and wait until the next is due."""
        pygame.event.pump()
        pygame.surfarray.blit_array(self._window.get_surface(), frame.swapaxes(0, 1))
        self._window.flip()
        self._clock.tick(self._fps)

    def close(self) -> None:
        """Close the window."""
        self._window.destroy()
