"""The model "leaky". Its equations are in `cells/leaky.py`."""

import numpy as np

from tempo_models.cells import leaky
from tempo_models.training.recurrent import LogisticRecurrent


class Leaky(LogisticRecurrent):
    """Leaky integrators, each with its own resting level and time constant."""

    name, cell = "leaky", leaky.CELL

    @property
    def time_constants(self) -> np.ndarray:
        """Each unit's τ, in steps."""
        return 1 + np.exp(self.weights()["slowness"].values[:, 0])
