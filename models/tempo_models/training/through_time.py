"""The one trainer: back-propagation through time, for the zoo and for outside modules."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from tempo_env.episodes.batch import NO_LABEL, Batch, by_length
from tempo_env.scoring.metrics import NotFiniteError
from tempo_models.base.training_run import OBJECTIVES, TrainingRun, validation_loss
from tempo_models.training.loss import loss_gradient
from tempo_models.training.settings import TrainedThroughTime

WARM_UP = 0.03
MAX_GRADIENT_NORM = 1.0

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


class _Adam:
    """torch's fused Adam with gradient clipping, minus `Optimizer`'s bookkeeping.

    For a small network that bookkeeping takes longer than the forward and backward passes.
    """

    def __init__(self, module: nn.Module) -> None:
        parameters = _trainable(module)
        if not parameters:
            raise ValueError(f"{type(module).__name__} has no parameters to train")
        # The fused kernel takes only real numbers, so a complex parameter is seen as pairs.
        self._values = [_real(p.detach()) for p in parameters]
        self._moments = [[torch.zeros_like(p) for p in self._values] for _ in range(2)]
        self._steps = [torch.zeros((), device=p.device) for p in self._values]

    def step(self, gradients: Any, rate: float) -> None:
        gradients = [_like(_real(g), p) for g, p in zip(gradients, self._values, strict=True)]
        norm = float(torch.linalg.vector_norm(torch.cat([g.ravel() for g in gradients])))
        if not math.isfinite(norm):
            raise NotFiniteError(f"training diverged: the gradient's norm is {norm}")
        if norm > MAX_GRADIENT_NORM:
            gradients = [g * (MAX_GRADIENT_NORM / norm) for g in gradients]
        adam(
            self._values,
            gradients,
            self._moments[0],
            self._moments[1],
            [],
            self._steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.99,
            lr=rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )


def _real(values: Tensor) -> Tensor:
    return torch.view_as_real(values.resolve_conj()) if values.is_complex() else values


def _like(gradient: Tensor, values: Tensor) -> Tensor:
    """The gradient laid out in memory as its parameter is, which the fused kernel relies on."""
    if gradient.is_sparse or gradient.stride() != values.stride():
        return torch.empty_like(values).copy_(gradient.to_dense())
    return gradient


def train(
    model: TrainedThroughTime, module: nn.Module, unroll: Unroll, training: TrainingRun
) -> None:
    """Train `module`, which `model` runs, and leave it as it was at its best validation."""
    optimiser = _Adam(module)
    best, kept, seen = math.inf, None, 0
    # Counting a batch in presentations, as the budget is, gives the same number of updates however
    # many of them an episode has.
    episodes = math.ceil(model.batch_size / training.task.conditions.presentations)
    for chunk in training.batches(episodes):
        module.train()
        for first in range(0, len(chunk), episodes):
            batch = chunk[first : first + episodes]
            done = (seen + len(batch) / 2) / training.episodes
            rate = model.learning_rate * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
            for gradients in _gradients(model, unroll, batch):
                optimiser.step(gradients, rate)
            seen += len(batch)
        if training.check_is_due():
            module.eval()
            score = validation_loss(training.validate(model.run), model.objective)
            if score <= best:
                best, kept = score, copy.deepcopy(module.state_dict())
    assert kept is not None  # the last chunk always brings a check
    module.load_state_dict(kept)


def _gradients(
    model: TrainedThroughTime, unroll: Unroll, batch: Batch
) -> Iterator[Sequence[Tensor]]:
    """The batch's gradient; with a `window`, that of each window in turn.

    The state crosses a cut between windows, and gradients do not.
    """
    longest = int(batch.lengths.max())
    window = min(model.window or longest, longest)
    groups = [batch]
    if len(batch) * window > model.steps_at_once:
        rows_of_groups = by_length(batch.lengths.clip(0, window), model.steps_at_once)
        groups = [batch[rows] for rows in rows_of_groups]
    scaling, (prediction_weight, category_weight) = model.scaling, OBJECTIVES[model.objective]
    states: list[Any] = [None] * len(groups)
    for start in range(0, longest, window):
        steps = slice(start, start + window)
        targets_due = int((batch.lengths - start).clip(0, window).sum()) * model.layout.channels
        answers_due = max(1, int(np.count_nonzero(batch.labels[:, steps] != NO_LABEL)))
        weights = prediction_weight / targets_due, category_weight / answers_due
        total: Sequence[Tensor] = ()
        for i, group in enumerate(groups):
            lengths = (group.lengths - start).clip(0, window)
            if not lengths.any():
                continue
            readings = np.ascontiguousarray(group.inputs[:, steps])
            targets, labels = group.channel_targets[:, steps], group.labels[:, steps]
            outputs, states[i], backward = unroll(
                scaling.inputs(readings), states[i], lengths, labels
            )
            gradients = backward(
                loss_gradient(outputs, readings, targets, labels, lengths, scaling.change, weights)
            )
            total = [a + b for a, b in zip(total, gradients, strict=True)] if total else gradients
        yield total
