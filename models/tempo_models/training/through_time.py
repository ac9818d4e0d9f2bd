"""The one trainer: back-propagation through time, for the zoo and for outside modules."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from tempo_env.episodes.batch import NO_LABEL, Batch, by_length
from tempo_models.base.training_run import OBJECTIVES, TrainingRun, validation_loss
from tempo_models.training.examples import Examples, loss
from tempo_models.training.loss import loss_gradient
from tempo_models.training.optimisers import new_optimiser, rate_factor
from tempo_models.training.settings import TrainedThroughTime

# (inputs, state, lengths, labels) -> (outputs, state, backward): a sequence module in training.
# `backward` turns a gradient by the outputs into those by the module's trainable parameters. Only
# the RNNPB looks at the labels.
Backward = Callable[[np.ndarray], Sequence[Tensor]]
Unroll = Callable[[np.ndarray, Any, np.ndarray, np.ndarray], tuple[np.ndarray, Any, Backward]]


def _trainable(module: nn.Module) -> list[nn.Parameter]:
    return [p for p in module.parameters() if p.requires_grad]


def by_autograd(module: nn.Module, forward: Callable[..., tuple[Tensor, Any]]) -> Unroll:
    """The `Unroll` of a function that takes the inputs as a tensor, and gives outputs and a
    detached state.
    """
    parameters = _trainable(module)

    def unroll(inputs: np.ndarray, *rest: Any) -> tuple[np.ndarray, Any, Backward]:
        with torch.enable_grad():
            outputs, state = forward(torch.from_numpy(inputs), *rest)

        def backward(gradient: np.ndarray) -> Sequence[Tensor]:
            by_outputs = torch.from_numpy(gradient).to(outputs.device)
            return torch.autograd.grad(outputs, parameters, by_outputs, materialize_grads=True)

        return outputs.numpy(force=True), state, backward

    return unroll


class _Windows:
    """A batch as the `Objective` of each of its windows in turn. Usually one covers all of it.

    The state crosses a cut between windows, and gradients do not.
    """

    def __init__(self, model: TrainedThroughTime, unroll: Unroll, batch: Batch) -> None:
        self._model, self._unroll, self._batch = model, unroll, batch
        self._longest = batch.labels.shape[1]
        self._size = min(model.window or self._longest, self._longest)
        self._groups = [batch]
        if len(batch) * self._size > model.steps_at_once:
            rows_of_groups = by_length(batch.lengths.clip(0, self._size), model.steps_at_once)
            self._groups = [batch[rows] for rows in rows_of_groups]

    def __iter__(self) -> Iterator[Self]:
        self._states_after: list[Any] = [None] * len(self._groups)
        for start in range(0, self._longest, self._size):
            self._start, self._states = start, list(self._states_after)
            yield self

    def gradients(self) -> Sequence[Tensor]:
        steps, scaling = slice(self._start, self._start + self._size), self._model.scaling
        weights, total = self._weights(steps), list[Tensor]()
        self._passes = []
        for i, group in enumerate(self._groups):
            lengths = self._lengths(group)
            if not lengths.any():
                continue
            readings = np.ascontiguousarray(group.inputs[:, steps])
            targets, labels = group.channel_targets[:, steps], group.labels[:, steps]
            outputs, self._states_after[i], backward = self._unroll(
                scaling.inputs(readings), self._states[i], lengths, labels
            )
            self._passes.append((group, outputs))
            gradients = backward(
                loss_gradient(outputs, readings, targets, labels, lengths, scaling.change, weights)
            )
            total = (
                [a + b for a, b in zip(total, gradients, strict=True)] if total else [*gradients]
            )
        return total

    def _lengths(self, batch: Batch) -> np.ndarray:
        return np.minimum(np.maximum(batch.lengths - self._start, 0), self._size)

    def _weights(self, steps: slice) -> tuple[float, float]:
        """What one squared error and one cross-entropy count for in the loss."""
        prediction, category = OBJECTIVES[self._model.objective]
        targets_due = int(self._lengths(self._batch).sum()) * self._model.layout.channels
        answers_due = int(np.count_nonzero(self._batch.labels[:, steps] != NO_LABEL))
        return prediction / targets_due, category / max(1, answers_due)

    def loss(self) -> float:
        """Each group's loss, weighted by its steps."""
        steps, losses, weights = slice(self._start, self._start + self._size), [], []
        for group, outputs in self._passes:
            inputs, changes, labels, _ = Examples.of(group, self._model.scaling)
            lengths = torch.from_numpy(self._lengths(group))
            window = Examples(inputs[:, steps], changes[:, steps], labels[:, steps], lengths)
            losses.append(float(loss(torch.from_numpy(outputs), window, self._model.objective)))
            weights.append(int(lengths.sum()))
        return float(np.average(losses, weights=weights))


def train(
    model: TrainedThroughTime, module: nn.Module, unroll: Unroll, training: TrainingRun
) -> None:
    """Train `module`, which `model` runs, and leave it as it was at its best validation."""
    if not _trainable(module):
        raise ValueError(f"{type(module).__name__} has no parameters to train")
    optimiser, per_episode = (
        new_optimiser(_trainable(module), model),
        training.task.conditions.presentations,
    )
    best, kept, seen = math.inf, None, 0
    # Counting a batch in presentations, as the budget is, gives the same number of updates however
    # many of them an episode has.
    episodes = math.ceil(model.batch_size / per_episode)
    for chunk in training.batches(episodes):
        module.train()
        for first in range(0, len(chunk), episodes):
            batch = chunk[first : first + episodes]
            factor = rate_factor(model.schedule, (seen + len(batch) / 2) / training.episodes)
            seen += len(batch)
            for window in _Windows(model, unroll, batch):
                optimiser.step(window, factor)
                if training.callback:
                    figures = {"loss": window.loss(), "learning_rate": optimiser.peak_rate * factor}
                    training.callback({"presentations": seen * per_episode} | figures)
        if training.check_is_due():
            module.eval()
            score = validation_loss(training.validate(model.run), model.objective)
            if score <= best:
                best, kept = score, copy.deepcopy(module.state_dict())
    assert kept is not None  # the last chunk always brings a check
    module.load_state_dict(kept)
