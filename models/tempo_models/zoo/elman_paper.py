"""The network of the 2007 paper, trained as it was there."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tempo_env.compiled.simd.registers import LANES
from tempo_env.registry import TaskLike, get_task, split_for
from tempo_env.util.checks import check_choice, check_float, check_int
from tempo_models.base.compiled_model import CompiledModel
from tempo_models.base.progress import Report, reporting
from tempo_models.base.scaling import LOGISTIC, Scaling
from tempo_models.base.sizing import Sized
from tempo_models.base.training_run import TrainingRun, validation_loss
from tempo_models.cells import elman
from tempo_models.engine.cell import Cell, Weights
from tempo_models.training.online import REST, OnlineLearner


@dataclass(kw_only=True, eq=False)
class PaperElman(Sized, CompiledModel):
    """An Elman network with logistic outputs that sees the raw reading and learns after each step.

    Attributes:
        hidden_size: None gives one unit per category: 2 on the wall and 3 on the objects.
        objective: "both", or "category" to leave the prediction untrained.
        keep: "best" keeps the check with the best step accuracy on validation episodes, since its
            prediction hardly beats copying. "last" keeps the final weights, as the paper did.
    """

    name, default_presentations, output_kind = "elman-paper", 1_000_000, LOGISTIC
    rest = REST
    grid = [{}, {"learning_rate": 0.05}]

    hidden_size: int | None = None
    learning_rate: float = 0.005
    temperature: float = 1.0
    objective: str = "both"
    keep: str = "best"

    def _count_parameters(self) -> int:
        return sum(map(math.prod, self._shapes()))

    def _shapes(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """Those of the hidden units' weights and of the readout's."""
        layout, units = self.layout, self.hidden_size or self.layout.categories
        return (units, layout.channels + 1 + units), (layout.output_size, 1 + units)

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.hidden_size is not None:
            self.hidden_size = check_int("hidden_size", self.hidden_size, 1, 1024)
        self.learning_rate = check_float("learning_rate", self.learning_rate, 0, above=True)
        self.temperature = check_float("temperature", self.temperature, 0, above=True)
        check_choice("objective", self.objective, ("both", "category"))
        check_choice("keep", self.keep, ("best", "last"))

    def _cell(self) -> tuple[Cell, float]:
        return elman.CELL, self.temperature

    def _fit(self, training: TrainingRun) -> None:
        self._train([self], [training])

    def fit_seeds(
        self,
        env: TaskLike,
        seeds: Sequence[int],
        presentations: int | None = None,
        *,
        progress: bool | Report = True,
        **conditions: Any,
    ) -> list[Self]:
        """The models that `fit` gives for each seed, trained side by side for speed.

        The other arguments and the errors are those of `fit`.
        """
        task = get_task(env, **conditions)
        split_for(env, "train")  # refuses an env that was made for another split
        if presentations is None:
            presentations = self.default_presentations
        budget = check_int("presentations", presentations)
        with reporting(progress, self.name, budget * len(seeds)) as report:
            seeds = [check_int("seed", seed, 0) for seed in seeds]
            trainings = [TrainingRun(task.for_seed(seed), budget, seed, report) for seed in seeds]
            models = [self._started(training, env, conditions) for training in trainings]
            for first in range(0, len(models), LANES):
                self._train(models[first : first + LANES], trainings[first : first + LANES])
        return models

    def _train(self, models: Sequence["PaperElman"], trainings: Sequence[TrainingRun]) -> None:
        layout = trainings[0].task.layout
        for model, training in zip(models, trainings, strict=True):
            generator = training.generator()
            sums, readout = (generator.uniform(-0.5, 0.5, shape) for shape in model._shapes())
            model._install(
                Weights(sums, readout, np.zeros(len(sums))), Scaling.identity(layout.channels)
            )
        networks = [model._scan.weights for model in models]
        predicts = self.objective == "both"
        learner = OnlineLearner(
            networks, layout, self.learning_rate, self.temperature, predicts=predicts
        )
        best, kept = [math.inf] * len(models), list(networks)
        for lessons in zip(*(training.rounds() for training in trainings), strict=True):
            learner.learn(lessons)
            for i, (model, training) in enumerate(zip(models, trainings, strict=True)):
                if training.check_is_due():
                    score = validation_loss(training.validate(model.run), "category")
                    if score <= best[i] or self.keep == "last":
                        best[i], kept[i] = score, copy.deepcopy(networks[i])
        for model, weights in zip(models, kept, strict=True):
            model._install(weights, Scaling.identity(layout.channels))
