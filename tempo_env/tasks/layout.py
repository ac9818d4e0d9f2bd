"""Where readings, predictions, scores and commands lie in observations and actions."""

from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box


class Layout(NamedTuple):
    """The parts of an observation and of an action, with their lengths.

    ::

        observation   | readings (C)    | last commands (M) | share of the budget left (1) |
        action        | predictions (C) | scores (K)        | commands (M)                 |

    Without controls, the observation is the readings alone. The properties that are slices index
    the last axis, as in `actions[..., layout.scores]`.

    Attributes:
        channels: C, the number of sensors.
        categories: K, the number of labels.
        controls: M, the number of controls that the action sets.

    Example:
        >>> layout = Layout(channels=3, categories=2)
        >>> layout.scores, layout.action_size
        (slice(3, 5, None), 5)
    """

    channels: int
    categories: int
    controls: int = 0

    @property
    def readings(self) -> slice:
        """The readings in an observation."""
        return slice(0, self.channels)

    @property
    def last_commands(self) -> slice:
        """The previous action's commands in an observation."""
        return slice(self.channels, self.channels + self.controls)

    @property
    def observation_size(self) -> int:
        """The length of an observation."""
        return self.last_commands.stop + (1 if self.controls else 0)

    @property
    def predictions(self) -> slice:
        """The predicted next readings in an action."""
        return slice(0, self.channels)

    @property
    def scores(self) -> slice:
        """The category scores in an action."""
        return slice(self.channels, self.output_size)

    @property
    def commands(self) -> slice:
        """The controls' commands in an action."""
        return slice(self.output_size, self.action_size)

    @property
    def output_size(self) -> int:
        """The length of an action without its commands, which is what a network outputs."""
        return self.channels + self.categories

    @property
    def action_size(self) -> int:
        """The length of an action."""
        return self.output_size + self.controls

    @property
    def observation_space(self) -> Box:
        """Readings and the budget run from 0 to 1, and commands from −1 to 1."""
        low = np.zeros(self.observation_size, np.float32)
        low[self.last_commands] = -1
        return Box(low, np.ones_like(low))

    @property
    def action_space(self) -> Box:
        """Every part runs from −1 to 1."""
        return Box(-1, 1, (self.action_size,), np.float32)
