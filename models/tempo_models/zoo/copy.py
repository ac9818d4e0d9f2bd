"""The baseline that knows nothing."""

from dataclasses import dataclass

import numpy as np

from tempo_models.base.model import Model
from tempo_models.base.training_run import TrainingRun


@dataclass(kw_only=True, eq=False)
class Copy(Model):
    """Repeats the readings, and gives every category the same score."""

    name, learns = "copy", False

    def _fit(self, training: TrainingRun) -> None:
        """The layout is all that it needs."""

    def _advance(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        layout = self.layout
        outputs = np.full((*readings.shape[:2], layout.output_size), 1 / layout.categories, "f4")
        outputs[..., layout.predictions] = readings
        return outputs, np.zeros((len(readings), 0), np.float32)
