"""The window of "human" mode."""

import numpy as np
import pygame


class Window:
    def __init__(self, shape: tuple[int, ...], fps: int) -> None:
        pygame.display.init()
        self._window = pygame.Window("Tempo", (shape[1], shape[0]))
        self._clock, self._fps = pygame.time.Clock(), fps

    def show(self, frame: np.ndarray) -> None:
        pygame.event.pump()
        pygame.surfarray.blit_array(self._window.get_surface(), frame.swapaxes(0, 1))
        self._window.flip()
        self._clock.tick(self._fps)

    def close(self) -> None:
        self._window.destroy()
