"""The settings of training through time, the same for the zoo and for outside modules."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from tempo_env.util.checks import check_choice, check_float, check_int
from tempo_models.base.network_model import NetworkModel
from tempo_models.base.sizing import Sized
from tempo_models.base.training_run import OBJECTIVES

SCHEDULES = ("linear", "cosine", "constant")
FACTORY = "optimiser function"  # stands in a record, before its name, for one that was given


@dataclass(kw_only=True, eq=False)
class TrainedThroughTime(Sized, NetworkModel):
    """A model that is trained by back-propagation through time.

    Attributes:
        objective: "both", "prediction" or "category".
        learning_rate: The peak. The rate rises to it over the first 3% of the budget.
        schedule: How the rate goes on: "linear" or "cosine" down to 0, or "constant".
        optimizer: The name of a class in `torch.optim`, such a class, or a function from the
            parameters to an optimiser. It gets `lr` and `weight_decay` if it takes them.
        weight_decay: As that optimiser means it.
        batch_size: Presentations per update, rounded up to whole episodes.
        window: None learns from whole episodes. A number cuts longer episodes into windows of that
            many steps, an update each. Only a model that carries its state across a cut allows it.
    """

    # A batch with more steps goes through the network in groups, which bounds the memory.
    steps_at_once: ClassVar[int] = 2**18
    grid = [{}, {"learning_rate": 0.005}]

    objective: str = "both"
    learning_rate: float = 0.02
    schedule: str = "linear"
    optimizer: str | Callable[..., Any] = "Adam"
    weight_decay: float = 0.0
    batch_size: int = 64
    window: int | None = None

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("objective", self.objective, OBJECTIVES)
        check_choice("schedule", self.schedule, SCHEDULES)
        self.learning_rate = check_float("learning_rate", self.learning_rate, 0, above=True)
        self.weight_decay = check_float("weight_decay", self.weight_decay, 0)
        self.batch_size = check_int("batch_size", self.batch_size)
        self.window = None if self.window is None else check_int("window", self.window)
        if self.parameters is not None and type(self).grid == [{}, {self.width_name: 64}]:
            self.__dict__["grid"] = (
                TrainedThroughTime.grid
            )  # the width is not the tuning's to choose
        if getattr(self.optimizer, "__module__", "").startswith("torch.optim."):
            self.optimizer = getattr(self.optimizer, "__name__", repr(self.optimizer))
        name = str(self.optimizer)
        if not callable(self.optimizer) and name != "Adam" and not name.startswith(FACTORY):
            from tempo_models.training.optimisers import optimiser_class  # this imports torch

            optimiser_class(name)

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments of `make` that give this model. An optimiser function is only named."""
        if not callable(self.optimizer):
            return super().settings
        name = getattr(self.optimizer, "__name__", type(self.optimizer).__name__)
        return super().settings | {"optimizer": f"{FACTORY} {name}"}
