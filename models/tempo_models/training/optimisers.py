"""How gradients change the parameters: the optimiser, its schedule and the clipping."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from tempo_env.scoring.metrics import NotFiniteError
from tempo_models.training.settings import FACTORY, TrainedThroughTime

WARM_UP = 0.03  # the share of the budget over which the rate rises
MAX_GRADIENT_NORM = 1.0
BETAS = 0.9, 0.99  # of Adam and AdamW


class Objective(Protocol):
    """One update's loss, at the parameters as they are now."""

    def gradients(self) -> Sequence[Tensor]:
        """Work out the gradient by each trainable parameter."""

    def loss(self) -> float:
        """The loss, as `gradients` last met it."""


def rate_factor(schedule: str, done: float) -> float:
    """The learning rate over its peak, when a share `done` of the budget has gone."""
    left = (1 - done) / (1 - WARM_UP)
    falling = {"linear": left, "cosine": math.sin(min(left, 1) * math.pi / 2) ** 2, "constant": 1}
    return min(done / WARM_UP, falling[schedule])


def optimiser_class(name: str) -> Any:
    """The class of that name in `torch.optim`."""
    members = inspect.getmembers(torch.optim, inspect.isclass)
    classes = {key: kind for key, kind in members if torch.optim.Optimizer in kind.__mro__[1:]}
    if name not in classes:
        raise ValueError(
            f"optimizer must be one of {', '.join(classes)}, or a function from parameters to an "
            f"optimiser, got {name!r}"
        )
    return classes[name]


def _real(values: Tensor) -> Tensor:
    return torch.view_as_real(values.resolve_conj()) if values.is_complex() else values


def _clipped(
    gradients: Sequence[Tensor], parameters: Sequence[Tensor], limit: float = MAX_GRADIENT_NORM
) -> list[Tensor]:
    """Dense gradients with a bounded norm, each laid out in memory as its parameter is."""
    laid_out = [
        torch.empty_like(p).copy_(g.to_dense()) if g.is_sparse or g.stride() != p.stride() else g
        for g, p in zip(gradients, parameters, strict=True)
    ]
    norm = float(torch.linalg.vector_norm(torch.cat([_real(g).ravel() for g in laid_out])))
    if not math.isfinite(norm):
        raise NotFiniteError(f"training diverged: the gradient's norm is {norm}")
    if norm > limit:
        return [gradient * (limit / norm) for gradient in laid_out]
    return laid_out


class FusedAdam:
    """torch's fused Adam or AdamW, minus `Optimizer`'s bookkeeping.

    For a small network that bookkeeping takes longer than the forward and backward passes.
    """

    def __init__(self, parameters: list[nn.Parameter], model: TrainedThroughTime) -> None:
        self.peak_rate, self._parameters = model.learning_rate, [p.detach() for p in parameters]
        is_decoupled = model.optimizer == "AdamW"
        self._shrinking = model.weight_decay if is_decoupled else 0.0
        self._penalty = 0.0 if is_decoupled else model.weight_decay
        # The fused kernel takes only real numbers, so a complex parameter is seen as pairs.
        self._values = [_real(p) for p in self._parameters]
        self._moments = [[torch.zeros_like(p) for p in self._values] for _ in range(2)]
        self._steps = [torch.zeros((), device=p.device) for p in self._values]

    def step(self, objective: Objective, factor: float) -> None:
        """One update, at `factor` times the peak rate."""
        gradients = [_real(g) for g in _clipped(objective.gradients(), self._parameters)]
        rate = self.peak_rate * factor
        for values in self._values if self._shrinking else ():
            values.mul_(1 - rate * self._shrinking)
        adam(
            self._values,
            gradients,
            self._moments[0],
            self._moments[1],
            [],
            self._steps,
            fused=True,
            amsgrad=False,
            beta1=BETAS[0],
            beta2=BETAS[1],
            lr=rate,
            weight_decay=self._penalty,
            eps=1e-8,
            maximize=False,
        )


class StockOptimiser:
    """Any `torch.optim.Optimizer`. The schedule scales the rate of each of its groups."""

    def __init__(self, parameters: list[nn.Parameter], model: TrainedThroughTime) -> None:
        self._parameters = parameters
        shares = [(model.optimizer, parameters)]
        if model.optimizer == "Muon":  # it takes only matrices, and is meant to go with AdamW
            matrices = [p for p in parameters if p.ndim == 2]
            shares = [("Muon", matrices), ("AdamW", [p for p in parameters if p.ndim != 2])]
        self._optimisers = [_built(factory, own, model) for factory, own in shares if own]
        self._groups = [group for each in self._optimisers for group in each.param_groups]
        self._peaks = [group["lr"] for group in self._groups]
        self.peak_rate = float(self._peaks[0])

    def step(self, objective: Objective, factor: float) -> None:
        """One update, at `factor` times the peak rate."""
        for group, peak in zip(self._groups, self._peaks, strict=True):
            group["lr"] = peak * factor
        first, *others = self._optimisers
        searches = isinstance(first, torch.optim.LBFGS)  # it needs the loss and its true gradient
        needs_sparse = isinstance(first, torch.optim.SparseAdam)

        def closure() -> Any:
            limit = math.inf if searches else MAX_GRADIENT_NORM
            gradients = _clipped(objective.gradients(), self._parameters, limit)
            for parameter, gradient in zip(self._parameters, gradients, strict=True):
                parameter.grad = (gradient.to_sparse() if needs_sparse else gradient).detach()
            return objective.loss() if searches else None

        first.step(closure)
        for optimiser in others:
            optimiser.step()
        for parameter in self._parameters:
            parameter.grad = None


def _built(
    factory: Callable[..., Any] | str, parameters: list[nn.Parameter], model: TrainedThroughTime
) -> torch.optim.Optimizer:
    """An optimiser, given each of the trainer's settings that it leaves open."""
    if isinstance(factory, str):
        if factory.startswith(FACTORY):
            raise ValueError(f"a model file does not hold its {factory}; make the model anew")
        factory = optimiser_class(factory)
    open_to = inspect.signature(factory).parameters.keys() - getattr(factory, "keywords", {}).keys()
    arguments = {}
    for argument, setting in (("lr", "learning_rate"), ("weight_decay", "weight_decay")):
        value = getattr(model, setting)
        if argument in open_to:
            arguments[argument] = value
        elif value != getattr(type(model), setting):
            raise ValueError(f"this optimizer takes no {argument}, so {setting} would be ignored")
    optimiser = factory(parameters, **arguments)
    if not isinstance(optimiser, torch.optim.Optimizer):
        raise ValueError(f"optimizer must return a torch.optim.Optimizer, got {optimiser!r:.60}")
    return optimiser


def new_optimiser(
    parameters: list[nn.Parameter], model: TrainedThroughTime
) -> FusedAdam | StockOptimiser:
    """The optimiser that a model's settings name."""
    is_adam = model.optimizer in ("Adam", "AdamW")
    return FusedAdam(parameters, model) if is_adam else StockOptimiser(parameters, model)
