"""Models that are a sequence module between a scaling of inputs and one of outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike

from tempo_env.compiled import specialise
from tempo_models.base.abilities import DynamicalSystem, Tensors
from tempo_models.base.model import Model
from tempo_models.base.scaling import LOGITS, Scaling, decode, encode


class SequenceModule(Protocol):
    """A map from (inputs, state) to (outputs, state), over NumPy arrays.

    The compiled cells and users' torch modules both run as one. Inputs are (n, time, inputs), and
    a state has a row for each episode. None is the state at the start.
    """

    @property
    def state_size(self) -> int:
        """The numbers in one episode's state, or 0 if it grows with time."""

    def advance(self, inputs: np.ndarray, state: Any, lengths: Any) -> tuple[np.ndarray, Any]:
        """The outputs, and each episode's state at its own length. `lengths` may be None."""

    def stepper(self, count: int) -> Callable[[np.ndarray, Any], tuple[np.ndarray, Any]]:
        """`advance` for one step of `count` episodes, with any set-up done beforehand."""

    def activity(self, inputs: np.ndarray, lengths: Any) -> Tensors:
        """Named (n, time, units) signals, from the start."""

    def to_vectors(self, state: np.ndarray) -> np.ndarray:
        """A state as (n, state_size)."""

    def from_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """The reverse of `to_vectors`."""


class _Stepper:
    """One step of a network with its scaling, for a fixed number of episodes.

    Dispatching a kernel by its arguments' types costs more than such a step, so that is done here.
    """

    def __init__(self, network: SequenceModule, scaling: Scaling, kind: int, count: int) -> None:
        self.network, self.count = network, count
        self.network_step, self._lengths = network.stepper(count), np.ones(count, np.int64)
        encoding, decoding = (scaling.mean, scaling.spread), (scaling.change, kind)
        cube = np.empty((1, 1, 1), np.float32)  # an example of a type
        self._encode = partial(specialise(encode, *encoding, cube, cube), *encoding)
        self._decode = partial(specialise(decode, *decoding, cube, self._lengths, cube), *decoding)

    def __call__(self, readings: np.ndarray, state: Any) -> tuple[np.ndarray, np.ndarray]:
        readings, inputs = np.ascontiguousarray(readings), np.empty(readings.shape, np.float32)
        self._encode(readings, inputs)
        outputs, state = self.network_step(inputs, state)
        self._decode(readings, self._lengths, outputs)
        return outputs, state


@dataclass(kw_only=True, eq=False)
class NetworkModel(Model, DynamicalSystem):
    """Stepping, closed loop and analysis, for any `SequenceModule`."""

    output_kind: ClassVar[int] = LOGITS
    is_one_network: ClassVar[bool] = (
        True  # false if its answers need more than the network's outputs
    )

    def __post_init__(self) -> None:
        self._stepper: _Stepper | None = None
        super().__post_init__()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_stepper": None}

    def _network(self) -> SequenceModule:
        """The network as it runs."""
        raise NotImplementedError

    @property
    def scaling(self) -> Scaling:
        """How readings become the network's inputs, and its outputs an action."""
        assert self.record.scaling is not None
        return self.record.scaling

    def _inputs(self, readings: np.ndarray) -> np.ndarray:
        return self.scaling.inputs(readings)

    def _advance(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        if readings.shape[1] == 1:
            return self._stepper_for(len(readings))(readings, state)
        outputs, after = self._network().advance(self._inputs(readings), state, lengths)
        return self.scaling.actions(readings, outputs, lengths, self.output_kind), after

    def _stepper_for(self, count: int) -> _Stepper:
        network, stepper = self._network(), self._stepper
        if stepper is None or stepper.network is not network or stepper.count != count:
            stepper = self._stepper = _Stepper(network, self.scaling, self.output_kind, count)
        return stepper

    def _states(self, readings: np.ndarray, lengths: np.ndarray | None) -> Tensors:
        return self._network().activity(self._inputs(readings), lengths)

    @property
    def state_size(self) -> int:
        """The length of the state vector, or 0 if the network's state grows with time."""
        return self._network().state_size

    def state_vectors(self, readings: ArrayLike, lengths: ArrayLike | None = None) -> np.ndarray:
        """The (n, state_size) states after episodes that are given as to `run`."""
        network, (readings, lengths) = self._network(), self._sequences(readings, lengths)
        return network.to_vectors(network.advance(self._inputs(readings), None, lengths)[1])

    def transition(self, states: np.ndarray, readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One step from state vectors. See `DynamicalSystem`."""
        network = self._network()
        seen = np.array(readings, np.float32).reshape(len(states), 1, self.layout.channels)
        outputs, after = network.advance(self._inputs(seen), network.from_vectors(states), None)
        actions = self.scaling.actions(seen, outputs, None, self.output_kind)
        return network.to_vectors(after), actions[:, 0, self.layout.predictions]
