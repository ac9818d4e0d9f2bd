"""Refuse a torch module whose output depends on what it must not see."""

import copy

import torch
from torch import Tensor, nn

from tempo_models.base.seeding import seeded

TOLERANCE = 1e-5  # of the outputs' size; rounding, as in a convolution by FFT, stays below it
ROWS = 4
CUTS = 12


class LookAheadError(ValueError):
    """A module uses later readings, other episodes or earlier calls."""


def check_causal(module: nn.Module, inputs: Tensor, when: str, *, thorough: bool = False) -> None:
    """Probe a copy of `module` with (batch, time, channels) inputs, in both of its modes.

    `thorough` cuts at every step, up to 256 of them, and not only at a dozen.
    """
    module, inputs = copy.deepcopy(module), inputs[:ROWS]
    steps = inputs.shape[1]
    count = min(steps - 1, 256 if thorough else CUTS)
    cuts = torch.linspace(1, steps - 1, count).round().long().tolist()
    with seeded(0, str(inputs.device)), torch.no_grad():
        other = 2 * torch.randn_like(inputs)
        for training in (False, True):
            if reason := _fault(module.train(training), inputs, other, cuts):
                mode = " in training mode" if training else ""
                raise LookAheadError(f"{type(module).__name__} is refused: {when}{mode}, {reason}")
            cuts = cuts[:: max(1, len(cuts) // 4)]


def _fault(module: nn.Module, inputs: Tensor, other: Tensor, cuts: list[int]) -> str | None:
    def run(values: Tensor) -> Tensor:
        # A call in training mode may change the module, as spectral_norm's does.
        unchanged = copy.deepcopy(module) if module.training else module
        with seeded(0, str(inputs.device)):  # the same dropout each time
            result = unchanged(values.clone())
        return (result[0] if isinstance(result, tuple) else result).float().clone()

    expected = run(inputs)
    limit = TOLERANCE * max(1.0, float(expected.abs().max()))

    def differs(outputs: Tensor, wanted: Tensor, slack: float = 1.0) -> bool:
        return bool((outputs - wanted).abs().max() > limit * slack)

    if not module.training and differs(run(inputs), expected):
        return (
            "it answers the same input differently twice; forward must keep no state between calls"
        )
    for cut in cuts:
        changed = run(torch.cat([inputs[:, :cut], other[:, cut:]], dim=1))
        if differs(changed[:, :cut], expected[:, :cut]):
            return (
                f"it looks ahead: changing the readings from step {cut} on changed its earlier "
                "outputs. Bidirectional layers, unmasked attention, centred convolutions and "
                "normalising over time all do that"
            )
    if len(inputs) > 1 and differs(run(torch.cat([other[:-1], inputs[-1:]]))[-1], expected[-1]):
        return (
            "its output for one episode depends on the others in the batch. forward gets "
            "(batch, time, inputs): is batch_first=True missing, or does it normalise over the "
            "batch?"
        )
    precisions = [torch.finfo(p.dtype).eps for p in module.parameters() if p.is_floating_point()]
    slack = max(100, 8 * max(precisions, default=0) / TOLERANCE)
    for cut in [] if module.training else cuts[:: max(1, len(cuts) // 4)]:
        # Another length can take another route through torch's kernels, with other rounding.
        if differs(run(inputs[:, :cut]), expected[:, :cut], slack):
            return "it looks ahead: its early outputs depend on how long the sequence will be"
    stepped = None if module.training else _in_pieces(module, inputs, cuts)
    if stepped is not None and differs(stepped, expected, slack):
        return "carrying its state from one call to the next does not equal one whole pass"
    return None


def _in_pieces(module: nn.Module, inputs: Tensor, cuts: list[int]) -> Tensor | None:
    """The outputs when the inputs come in several calls, or None if the module has no state."""
    outputs, state = [], None
    for piece in inputs.tensor_split(sorted({1, 2, *cuts[:: max(1, len(cuts) // 4)]}), dim=1):
        if piece.shape[1]:
            result = module(piece.clone()) if state is None else module(piece.clone(), state)
            if not isinstance(result, tuple) or result[1] is None:
                return None
            outputs.append(result[0].float())
            state = result[1]
    return torch.cat(outputs, dim=1)
