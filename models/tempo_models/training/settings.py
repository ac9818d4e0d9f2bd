"""The settings of training through time, the same for the zoo and for outside modules."""

from dataclasses import dataclass
from typing import ClassVar

from tempo_env.util.checks import check_choice, check_float, check_int
from tempo_models.base.network_model import NetworkModel
from tempo_models.base.training_run import OBJECTIVES


@dataclass(kw_only=True, eq=False)
class TrainedThroughTime(NetworkModel):
    """A model that Adam trains by back-propagation through time.

    Attributes:
        objective: "both", "prediction" or "category".
        learning_rate: The peak. The rate rises over the first 3% of the budget, then falls to 0.
        batch_size: Presentations per update, rounded up to whole episodes.
        window: None learns from whole episodes. A number cuts longer episodes into windows of that
            many steps, an update each. Only a model that carries its state across a cut allows it.
    """

    # A batch with more steps goes through the network in groups, which bounds the memory.
    steps_at_once: ClassVar[int] = 2**18

    objective: str = "both"
    learning_rate: float = 0.02
    batch_size: int = 64
    window: int | None = None

    grid = [{}, {"learning_rate": 0.005}]

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("objective", self.objective, OBJECTIVES)
        self.learning_rate = check_float("learning_rate", self.learning_rate, 0, above=True)
        self.batch_size = check_int("batch_size", self.batch_size)
        self.window = None if self.window is None else check_int("window", self.window)
