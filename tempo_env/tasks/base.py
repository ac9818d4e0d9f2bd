"""What envs, trainers and scorers know of a task, wherever its episodes come from."""

import copy
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium.spaces import Box

from tempo_env.tasks.conditions import Conditions
from tempo_env.tasks.layout import Layout

MAX_PADDING = 4  # how many times its own steps a batch of uneven episodes may take up


class BaseTask(ABC):
    """Labelled items, and the conditions they are presented under. A task never changes.

    The items of a `Task` are shapes, and those of `load_recordings` are recorded series.

    Attributes:
        is_simulated: Whether the laws behind its readings are known, so that an ideal observer
            exists and episodes never run out.
        cache: What has been worked out from the items alone. Copies of a task share it.
    """

    is_simulated: ClassVar[bool] = False
    cache: dict[str, Any]
    _label_names: tuple[str, ...]
    _conditions: Conditions

    @property
    def label_names(self) -> tuple[str, ...]:
        """The name of each category, in the order of an action's scores."""
        return self._label_names

    @property
    def n_categories(self) -> int:
        """The number of labels."""
        return len(self._label_names)

    @property
    def conditions(self) -> Conditions:
        """The noise, variations, sensors and controls."""
        return self._conditions

    @property
    def layout(self) -> Layout:
        """Where each part of an observation and of an action lies."""
        conditions = self.conditions
        return Layout(len(conditions.angles), self.n_categories, len(conditions.controls))

    @property
    def has_channel_axis(self) -> bool:
        """Whether users get readings and targets with an axis for the sensors.

        Inside Tempo they always have one.
        """
        return self.conditions.sensors is not None

    @property
    def observation_space(self) -> Box:
        """The readings. With controls, then their last values and the share of the budget left."""
        return self.layout.observation_space

    @property
    def action_space(self) -> Box:
        """The predicted next readings, then a score for each category, then any controls."""
        return self.layout.action_space

    @property
    @abstractmethod
    def labels(self) -> tuple[int, ...]:
        """The label of each item, in rising order."""

    @property
    @abstractmethod
    def laps(self) -> tuple[int, ...]:
        """The steps per lap that can occur."""

    @property
    @abstractmethod
    def digest(self) -> str:
        """A fingerprint of the labelled items, whatever the conditions."""

    @property
    def circular(self) -> bool:
        """Whether the automaton goes round an object, and not along a line."""
        return False

    @abstractmethod
    def profile(self, item: int) -> np.ndarray:
        """The (x, y) points that a picture shows of an item."""

    @property
    def longest(self) -> int:
        """The most steps that an episode can have."""
        return (self.conditions.budget or max(self.laps)) * self.conditions.presentations

    @property
    def usual_length(self) -> int:
        """The steps to allow for each episode when choosing how many go into a batch.

        It is less than `longest` only where a few items are far longer than the rest.
        """
        return self.longest

    @property
    def n_episodes(self) -> int | None:
        """How many episodes show each item once, if items come in turn. None if they are drawn."""
        return None

    def for_split(self, split: str) -> Self:
        """The task that the episodes of "train", "validation" or "test" come from."""
        return self

    def for_seed(self, seed: int) -> Self:
        """The task that a training seed gets. Seeds may differ in which items they hold out."""
        return self

    @property
    def held_out_share(self) -> float:
        """The share of the training items that is kept aside for validation, if they are few."""
        return 0.0

    def swapped(self) -> Self:
        """The task that trains on this one's validation items, and validates on the others."""
        return self

    @property
    def units_per_reading(self) -> float | None:
        """How many of the user's own units a reading of 1 spans. None if the data has no units."""
        return None

    def facts(self) -> dict[str, int]:
        """Counts about the data that a reader of the results should know, by their descriptions."""
        return {}

    def data_record(self) -> dict[str, Any]:
        """What a model must remember of this task's data, as JSON values."""
        return {}

    def as_trained(self, record: dict[str, Any], seed: int) -> Self:
        """This task as a model must be shown it that was trained with a `data_record` and seed."""
        return self

    def check_unseen(self, record: dict[str, Any]) -> None:  # noqa: B027  (drawn episodes are new)
        """Raise a ValueError if a model with this `data_record` was trained on the test items."""

    def with_conditions(self, **conditions: Any) -> Self:
        """The same items under changed conditions, given as in `gym.make`.

        Raises:
            ValueError: If a condition is unknown, out of range, or does not apply to this task.
        """
        if not conditions:
            return self
        changed = copy.copy(self)
        changed._conditions = self._conditions.updated(conditions)
        changed._check_conditions()
        return changed

    @abstractmethod
    def _check_conditions(self) -> None:
        """Raise a ValueError for a condition that does not apply to this kind of task."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # it never changes, and Gymnasium copies a spec for each env
