"""Compiled cells that are trained through time. A zoo model names its cell in a subclass."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from tempo_env.util.checks import check_float, check_int
from tempo_models.base.compiled_model import CompiledModel
from tempo_models.base.scaling import Scaling
from tempo_models.base.training_run import TrainingRun
from tempo_models.engine.cell import Cell
from tempo_models.training.settings import TrainedThroughTime

if TYPE_CHECKING:
    from torch import Generator

    from tempo_models.engine.module import ScanModule

MAX_UNITS = 4096


@dataclass(kw_only=True, eq=False)
class Recurrent(CompiledModel, TrainedThroughTime):
    """`hidden_size` units of one cell, with a linear readout."""

    cell: ClassVar[Cell]
    grid = [{}, {"hidden_size": 64}]

    hidden_size: int = 32

    def _check_settings(self) -> None:
        super()._check_settings()
        self.hidden_size = check_int("hidden_size", self.hidden_size, 1, MAX_UNITS)

    def _cell(self) -> tuple[Cell, float]:
        return self.cell, 1.0

    def _new_module(self, generator: "Generator") -> "ScanModule":
        from tempo_models.engine.module import ScanModule

        sizes = len(self._input_names()), len(self._output_names()), self.hidden_size
        return ScanModule(self.cell, *sizes, self._cell()[1], generator)

    def _count_parameters(self) -> int:
        from tempo_models.base.seeding import private_generator

        module = self._new_module(private_generator(0))
        return sum(p.numel() for p in module.parameters() if p.requires_grad)

    def _fit(self, training: TrainingRun) -> None:
        from tempo_models.base.seeding import private_generator
        from tempo_models.training.through_time import train

        module = self._new_module(private_generator(training.seed))
        self._install(module.scan().weights, Scaling.of(training.preview()))
        train(self, module, module.unroller(), training)

    @property
    def module(self) -> "ScanModule":
        """The network as a torch module over scaled inputs. It shares this model's weights."""
        from tempo_models.base.seeding import private_generator

        return self._new_module(private_generator(0)).share(self._scan.weights)


@dataclass(kw_only=True, eq=False)
class LogisticRecurrent(Recurrent):
    """A cell of logistic units, whose sums are multiplied by `temperature`."""

    temperature: float = 1.0

    def _check_settings(self) -> None:
        super()._check_settings()
        self.temperature = check_float("temperature", self.temperature, 0, above=True)

    def _cell(self) -> tuple[Cell, float]:
        return self.cell, self.temperature
