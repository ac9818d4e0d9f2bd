"""The settings of training through time, the same for the zoo and for outside modules."""

from dataclasses import dataclass

from tempo_env.checks import number, one_of, whole
from tempo_models.model import Model
from tempo_models.training.course import OBJECTIVES


@dataclass(kw_only=True, eq=False)
class TrainedThroughTime(Model):
    """A model that Adam trains by back-propagation through time.

    Attributes:
        objective: "both", "prediction" or "category".
        learning_rate: The peak. The rate rises over the first 3% of the budget, then falls to 0.
        batch_size: Episodes per update.
        window: Longer episodes are cut into windows of this many steps, an update each.
    """

    objective: str = "both"
    learning_rate: float = 0.02
    batch_size: int = 64
    window: int = 256

    grid = [{}, {"learning_rate": 0.005}]

    def _check_settings(self) -> None:
        super()._check_settings()
        one_of("objective", self.objective, OBJECTIVES)
        self.learning_rate = number("learning_rate", self.learning_rate, 0, above=True)
        self.batch_size = whole("batch_size", self.batch_size)
        self.window = whole("window", self.window)
