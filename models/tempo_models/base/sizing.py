"""Choosing a model's width by how many parameters it should have."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Self

from tempo_env.registry import TaskLike
from tempo_env.util.checks import check_int
from tempo_models.base.model import Model
from tempo_models.base.training_run import TrainingRun

MAX_WIDTH = 8192
MAX_GAP = 64  # between two widths that a model allows, such as multiples of its heads


@dataclass(kw_only=True, eq=False)
class Sized(Model):
    """A model with a width. A subclass implements `_count_parameters`.

    Attributes:
        parameters: If given, `fit` sets the width that comes nearest to so many trained numbers.
    """

    width_name: ClassVar[str] = "hidden_size"  # the setting that `parameters` decides

    parameters: int | None = None

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.parameters is not None:
            self.parameters = check_int("parameters", self.parameters)

    def _with_width(self, width: int) -> dict[str, Any]:
        """The settings that give this width."""
        return {self.width_name: width}

    def _count_parameters(self) -> int:
        """The `n_parameters` that training will give. The layout is known, but nothing else."""
        raise NotImplementedError

    def _started(
        self, training: TrainingRun, env: TaskLike, conditions: dict[str, Any], **changes: Any
    ) -> Self:
        start = super()._started
        if self.parameters is not None:
            width = nearest_width(
                lambda w: start(
                    training, env, conditions, **self._with_width(w)
                )._count_parameters(),
                self.parameters,
            )
            changes |= self._with_width(width)
        return start(training, env, conditions, **changes)


def nearest_width(count: Callable[[int], int], wanted: int) -> int:
    """The width whose `count` of parameters is nearest to `wanted`.

    `count` must rise with the width, and may raise for widths that are not allowed.
    """
    refusals: list[Exception] = []

    @cache
    def allowed_from(width: int) -> tuple[int, int]:
        """The next allowed width, and its count."""
        for candidate in range(width, width + MAX_GAP + 1):
            try:
                return candidate, count(candidate)
            except (AssertionError, RuntimeError, ValueError, ZeroDivisionError) as error:
                refusals.append(error)
        raise ValueError(f"no width gives parameters={wanted:,}: {refusals[-1]}")

    low, high = 1, 1
    while allowed_from(high)[1] < wanted:
        if high >= MAX_WIDTH:
            raise ValueError(
                f"no width gives parameters={wanted:,}: {high:,} gives {allowed_from(high)[1]:,}"
            )
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if allowed_from(middle)[1] < wanted else (low, middle)
    return min(map(allowed_from, (low, high)), key=lambda found: abs(found[1] - wanted))[0]
