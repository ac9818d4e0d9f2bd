"""Torch modules as `SequenceModule`s: with no state, a state of one size, or one that grows."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from tempo_env.episodes.batch import by_length
from tempo_models.base.abilities import Tensors

STEPS_AT_ONCE = 2**13  # when running; attention over a large batch would not fit in memory


class ModuleAdapter:
    """What the adapters share: a checked call, whole passes, and a look inside.

    Attributes:
        state_size: The numbers in one episode's state, or 0 if that grows with time.
        carries_state: Whether the module itself takes and returns its state.
    """

    state_size = 0
    carries_state = True

    def __init__(self, module: nn.Module, n_outputs: int, device: str) -> None:
        self.module, self._n_outputs, self.device = module, n_outputs, device

    def call(self, inputs: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        """The module's float32 outputs, and its state if it returns one."""
        inputs = inputs.to(self.device)
        result = self.module(inputs) if state is None else self.module(inputs, state)
        outputs, state = (
            result if isinstance(result, tuple) and len(result) == 2 else (result, None)
        )
        expected = (*inputs.shape[:2], self._n_outputs)
        if not isinstance(outputs, Tensor) or outputs.shape != expected:
            got = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
            raise ValueError(
                f"{type(self.module).__name__}.forward must map (batch, time, n_inputs) to a "
                f"tensor (batch, time, n_outputs), here {expected}, or to that and a state; "
                f"but it returned {got}"
            )
        return outputs.float(), state

    def advance(self, inputs: np.ndarray, state: Any, lengths: Any) -> tuple[np.ndarray, Any]:
        """See `SequenceModule`."""
        raise NotImplementedError

    def stepper(self, count: int) -> Callable[[np.ndarray, Any], tuple[np.ndarray, Any]]:
        """See `SequenceModule`. A torch module has nothing to set up."""

        def step(inputs: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
            outputs, state = self.advance(inputs, state, None)
            return np.ascontiguousarray(outputs), state

        return step

    def is_own_state(self, state: np.ndarray, example: np.ndarray) -> bool:
        """Whether `state` could have come from `advance`, as `example` did."""
        return state.dtype == example.dtype and state.shape[1:] == example.shape[1:]

    def to_vectors(self, state: np.ndarray) -> np.ndarray:
        """See `SequenceModule`."""
        raise ValueError(f"{type(self.module).__name__} has no state vector of fixed size")

    from_vectors = to_vectors

    @torch.no_grad()
    def outputs(self, inputs: np.ndarray, lengths: Any) -> np.ndarray:
        """One pass over each sequence, with those of like length together."""
        lengths = np.full(len(inputs), inputs.shape[1]) if lengths is None else lengths
        outputs = np.zeros((*inputs.shape[:2], self._n_outputs), np.float32)
        for rows in by_length(lengths, STEPS_AT_ONCE):
            steps = lengths[rows[0]]
            result = self.call(torch.from_numpy(inputs[rows, :steps]))[0]
            outputs[rows, :steps] = result.numpy(force=True)
        return outputs

    @torch.no_grad()
    def activity(self, inputs: np.ndarray, lengths: Any) -> Tensors:
        """What the module's own `states(inputs)` gives, or else each child's output.

        "hidden" is then the input of the child that runs last.
        """
        given, own = torch.from_numpy(inputs).to(self.device), getattr(self.module, "states", None)
        found = own(given) if callable(own) else _watch(self.module, given)
        return {name: values.float().numpy(force=True) for name, values in found.items()}


class Replaying(ModuleAdapter):
    """A module without state. Each call runs it over the whole past again.

    A row of the state is (1 + time, inputs): the number of steps seen, and then their inputs.
    """

    carries_state = False

    def advance(self, inputs: np.ndarray, state: Any, lengths: Any) -> tuple[np.ndarray, Any]:
        """See `SequenceModule`."""
        count, steps, width = inputs.shape
        state = np.zeros((count, 1, width), np.float32) if state is None else state
        seen = state[:, 0, 0].astype(np.int64)
        total = seen + (steps if lengths is None else lengths)
        state = np.pad(state[:, : 1 + seen.max()], ((0, 0), (0, steps), (0, 0)))
        history, new = state[:, 1:], (np.arange(count)[:, None], seen[:, None] + np.arange(steps))
        state[:, 0, 0], history[new] = total, inputs
        return self.outputs(history, total)[new], state

    def is_own_state(self, state: np.ndarray, example: np.ndarray) -> bool:
        """It grows along its second axis, and begins with the number of steps in it."""
        if state.dtype != example.dtype or state.shape[2:] != example.shape[2:] or not state.size:
            return False
        seen = state[:, 0, 0]
        return bool(((seen >= 0) & (seen < state.shape[1]) & (seen % 1 == 0)).all())


class _Row(NamedTuple):
    """One episode's part of a state that a module returned."""

    state: Any
    place: int


class Growing(ModuleAdapter):
    """A module whose state grows with time, as attention's cache does.

    Only episodes that began together can share a call. So the array that stands for the state
    holds a `_Row` for each episode, or 0 for one that has not started.
    """

    @torch.no_grad()
    def advance(self, inputs: np.ndarray, state: Any, lengths: Any) -> tuple[np.ndarray, Any]:
        """See `SequenceModule`."""
        count, longest, _ = inputs.shape
        before: Any = [0] * count if state is None else state
        together = defaultdict(list)
        for i, row in enumerate(before):
            together[row and id(row.state), longest if lengths is None else lengths[i]].append(i)
        outputs = np.zeros((count, longest, self._n_outputs), np.float32)
        after = np.zeros(count, object)
        for (has_begun, steps), rows in together.items():
            carried = _gathered([before[i] for i in rows]) if has_begun else None
            result, carried = self.call(torch.from_numpy(inputs[rows, :steps]), carried)
            outputs[rows, :steps] = result.numpy(force=True)
            for place, i in enumerate(rows):
                after[i] = _Row(carried, place)
        return outputs, after

    def is_own_state(self, state: np.ndarray, example: np.ndarray) -> bool:
        """It holds this adapter's rows."""
        is_alike = super().is_own_state(state, example)
        return is_alike and all(isinstance(row, _Row) or row == 0 for row in state)


def _gathered(rows: list[_Row]) -> Any:
    """A copy of some rows of one state, which the module is free to change."""
    places = torch.tensor([row.place for row in rows])
    return pytree.tree_map(lambda leaf: leaf.index_select(0, places.to(leaf.device)), rows[0].state)


class Carrying(ModuleAdapter):
    """A module that takes and returns a state: a tensor or nested tuple of them, batch first.

    A row of the array that stands for it is 1, and then all its numbers. A row that begins with 0
    has not started, and the module gets None for it.
    """

    def __init__(self, module: nn.Module, n_outputs: int, device: str, example: Any) -> None:
        super().__init__(module, n_outputs, device)
        leaves, self._nesting = pytree.tree_flatten(example)
        self._kinds = [(_real(leaf).shape[1:], leaf.dtype) for leaf in leaves]
        self._sizes = [math.prod(shape) for shape, _ in self._kinds]
        self.state_size = sum(self._sizes)
        fits_float32 = (_real(x).is_floating_point() and _real(x).itemsize <= 4 for x in leaves)
        self._dtype = torch.float32 if all(fits_float32) else torch.float64

    def __getstate__(self) -> dict[str, Any]:
        # Copying or pickling torch's own description of a nesting gives a FutureWarning.
        return self.__dict__ | {"_nesting": pytree.tree_unflatten(self._sizes, self._nesting)}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self.__dict__ = saved | {"_nesting": pytree.tree_structure(saved["_nesting"])}

    def flat(self, state: Any) -> Tensor:
        """The reverse of `nested`."""
        leaves = [_real(x)[..., None].flatten(1).to(self._dtype) for x in pytree.tree_leaves(state)]
        if [leaf.shape[1] for leaf in leaves] != self._sizes:
            raise ValueError(
                f"the state of {type(self.module).__name__} has changed its size; it must keep one "
                "size, or else grow from the first step on"
            )
        return torch.cat(leaves, dim=1)

    def nested(self, vectors: Tensor) -> Any:
        """The module's state, from (n, state_size) vectors."""
        leaves, parts = [], vectors.split(self._sizes, 1)
        for part, (shape, dtype) in zip(parts, self._kinds, strict=True):
            leaf = part.reshape(-1, *shape).clone(memory_format=torch.contiguous_format)
            leaves.append((torch.view_as_complex(leaf) if dtype.is_complex else leaf).to(dtype))
        return pytree.tree_unflatten(leaves, self._nesting)

    @torch.no_grad()
    def advance(self, inputs: np.ndarray, state: Any, lengths: Any) -> tuple[np.ndarray, Any]:
        """See `SequenceModule`."""
        has_begun = np.zeros(len(inputs), bool) if state is None else state[:, 0] > 0
        if lengths is None and has_begun.all() == has_begun.any():
            before = (
                self.nested(torch.tensor(state[:, 1:], device=self.device))
                if has_begun.all()
                else None
            )
            outputs, after = self.call(torch.from_numpy(inputs), before)
            return outputs.numpy(force=True).copy(), self.from_vectors(
                self.flat(after).numpy(force=True)
            )

        # One call takes only episodes that end together, and that all have a state or all lack one.
        lengths = np.full(len(inputs), inputs.shape[1]) if lengths is None else lengths
        results = np.zeros((*inputs.shape[:2], self._n_outputs), np.float32)
        states = torch.empty(len(inputs), 1 + self.state_size, dtype=self._dtype).numpy()
        for steps, begun in set(zip(lengths.tolist(), has_begun.tolist(), strict=True)):
            rows = np.flatnonzero((lengths == steps) & (has_begun == begun))
            before = state[rows] if begun else None
            results[rows, :steps], states[rows] = self.advance(inputs[rows, :steps], before, None)
        return results, states

    def to_vectors(self, state: np.ndarray) -> np.ndarray:
        """See `SequenceModule`."""
        return state[:, 1:]

    def from_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """See `SequenceModule`."""
        return np.concatenate([np.ones((len(vectors), 1), vectors.dtype), vectors], axis=1)


@torch.no_grad()
def adapt(module: nn.Module, n_inputs: int, n_outputs: int, device: str) -> ModuleAdapter:
    """The adapter that suits a module. Running it also makes lazy layers create their weights.

    Raises:
        ValueError: If its outputs have the wrong shape, or its state is not batch first.
    """
    replaying = Replaying(module, n_outputs, device)
    shapes, state = [], None
    for batch, steps in ((2, 5), (3, 1)):
        state = replaying.call(torch.zeros(batch, steps, n_inputs))[1]
        if state is None:
            return replaying
        leaves = pytree.tree_leaves(state)
        if not leaves or not all(isinstance(x, Tensor) and x.shape[:1] == (batch,) for x in leaves):
            raise ValueError(
                f"the state that {type(module).__name__}.forward returns must be a tensor or a "
                "nested tuple of tensors, each with the batch as its first axis; transpose the "
                "state of an nn.GRU or nn.LSTM"
            )
        shapes.append([leaf.shape[1:] for leaf in leaves])
    if shapes[0] != shapes[1]:
        return Growing(module, n_outputs, device)
    return Carrying(module, n_outputs, device, state)


def _real(values: Tensor) -> Tensor:
    return torch.view_as_real(values.resolve_conj()) if values.is_complex() else values


def _watch(module: nn.Module, inputs: Tensor) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}
    names = {child: name for name, child in module.named_children()}

    def note(child: nn.Module, arguments: Any, output: Any) -> None:
        for name, value in ((names[child], output), ("hidden", arguments)):
            value = value[0] if isinstance(value, tuple) and value else value
            is_signal = isinstance(value, Tensor) and value.shape[:-1] == inputs.shape[:2]
            if is_signal:
                found[name] = value

    hooks = [child.register_forward_hook(note) for child in names]
    try:
        module(inputs)
    finally:
        for hook in hooks:
            hook.remove()
    return found
