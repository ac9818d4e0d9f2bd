"""The linear RNNPB of Ikeda and Narita. Numbers in brackets are their equations."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from tempo_env.util.checks import check_float, check_int


def shift_matrix(size: int) -> np.ndarray:
    """S (2), which moves each entry of the state up one place, and the first to the end."""
    return np.roll(np.eye(check_int("size", size, 2)), 1, axis=1)


def periodic_matrix(mixing: ArrayLike) -> np.ndarray:
    """The transition matrix (19) with period N, for an invertible Q of size N − 1."""
    basis = block_diag(1.0, mixing)
    return np.linalg.solve(basis, shift_matrix(len(basis)) @ basis)


@dataclass
class LinearRNNPB:
    """x ← A·x + b (1). The first entry of x is the output, and b is the parametric bias.

    Example:
        >>> LinearRNNPB(shift_matrix(3)).states([1, 2, 3], 6)[:, 0].tolist()
        [1.0, 2.0, 3.0, 1.0, 2.0, 3.0, 1.0]
    """

    transition: np.ndarray
    bias: np.ndarray | float = 0.0

    def __post_init__(self) -> None:
        self.transition = np.array(self.transition, np.float64, ndmin=2)
        if self.transition.shape != (len(self.transition),) * 2:
            raise ValueError(f"transition must be square, got shape {self.transition.shape}")
        self.bias = np.broadcast_to(self.bias, len(self.transition)).astype(np.float64)

    def states(self, start: ArrayLike, steps: int) -> np.ndarray:
        """The (1 + steps, N) states from `start` on."""
        states = np.empty((1 + check_int("steps", steps), len(self.transition)))
        states[0] = start
        for t in range(steps):
            states[t + 1] = self.transition @ states[t] + self.bias
        return states

    def learn_output(self, states: np.ndarray, rate: float) -> None:
        """Rule (41): along a teacher's states, the first row descends the output's error."""
        rate, row = check_float("rate", rate, 0), self.transition[0]
        for state, following in zip(states, states[1:] - self.bias, strict=False):
            row -= rate * (row @ state - following[0]) * state

    def learn_context(self, states: np.ndarray, rate: float) -> None:
        """Rule (43): the other rows descend the output's error two steps on."""
        rate, (row, rest) = check_float("rate", rate, 0), np.split(self.transition, [1])
        bias = np.asarray(self.bias)
        for before, state, following in zip(states, states[1:], states[2:] - bias, strict=False):
            output = row[0] @ np.append(state[0], rest @ before + bias[1:])
            rest -= rate * (output - following[0]) * np.outer(row[0, 1:], before)
