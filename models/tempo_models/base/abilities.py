"""What only some models can do, and the types in which models show their insides."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Tensors = dict[str, np.ndarray]


class Matrix(NamedTuple):
    """Weights from `columns` to `rows`. `values` is a view: writing to it changes the model."""

    values: np.ndarray
    rows: list[str]
    columns: list[str]


class DynamicalSystem(ABC):
    """A model whose memory is a vector, so that its fixed points and cycles can be found."""

    @property
    @abstractmethod
    def state_size(self) -> int:
        """The length of the state vector. It is 0 if this model turns out to have none."""

    @abstractmethod
    def state_vectors(self, readings: ArrayLike, lengths: ArrayLike | None = None) -> np.ndarray:
        """The (n, state_size) states after episodes that are given as to `Model.run`."""

    @abstractmethod
    def transition(self, states: np.ndarray, readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One step from (n, state_size) states, on (n, channels) readings.

        Returns:
            The next states, and the (n, channels) predictions.
        """


def channel_names(name: str, channels: int) -> list[str]:
    """ "reading" for one channel; "reading 1", "reading 2" and so on for several."""
    return [name] if channels == 1 else [f"{name} {i + 1}" for i in range(channels)]


def output_names(channels: int, label_names: list[str]) -> list[str]:
    """A name for each prediction and each category score."""
    return [*channel_names("prediction", channels), *(f"score {name}" for name in label_names)]
