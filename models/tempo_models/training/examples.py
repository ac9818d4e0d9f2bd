"""Episodes as torch tensors, and the trainer's loss on them."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from tempo_env.episodes.batch import NO_LABEL, Batch
from tempo_env.util.checks import check_choice
from tempo_models.base.scaling import Scaling
from tempo_models.base.training_run import OBJECTIVES


class Examples(NamedTuple):
    """A batch of episodes, padded to the longest, as a network sees it.

    Attributes:
        inputs: (batch, time, n_inputs), the standardised readings.
        changes: The same shape: what the first `n_inputs` outputs should be. NaN is not scored.
        labels: (batch, time), −1 where no answer is due.
        lengths: (batch,) steps in each episode.
    """

    inputs: Tensor
    changes: Tensor
    labels: Tensor
    lengths: Tensor

    @classmethod
    def of(cls, batch: Batch, scaling: Scaling) -> Self:
        """Episodes in a scaling."""
        changes = (batch.channel_targets - batch.inputs) * (1 / scaling.change).astype(np.float32)
        changes[~batch.inside] = np.nan
        arrays = scaling.inputs(batch.inputs), changes, batch.labels, batch.lengths
        return cls(*map(torch.from_numpy, arrays))

    def to(self, device: str | torch.device) -> "Examples":
        """The same on another device."""
        return Examples(*(part.to(device) for part in self))


def loss(
    outputs: Tensor | tuple[Tensor, object], batch: Examples, objective: str = "both"
) -> Tensor:
    """The loss that `fit` descends: mean squared error of the changes, plus cross-entropy.

    Args:
        outputs: A network's (batch, time, n_outputs) for `batch.inputs`; or those and its state.
        batch: As `dataset` yields it.
        objective: "both", "prediction" or "category".

    Returns:
        A scalar tensor.

    Raises:
        ValueError: If the outputs are not for this batch.
    """
    prediction, category = OBJECTIVES[check_choice("objective", objective, OBJECTIVES)]
    values = (outputs[0] if isinstance(outputs, tuple) else outputs).float()
    changes, labels = batch.changes.to(values.device), batch.labels.to(values.device)
    channels = changes.shape[2]
    if values.ndim != 3 or values.shape[:2] != labels.shape or values.shape[2] < channels:
        raise ValueError(
            f"outputs must be (batch, time, n_outputs) with (batch, time) = {tuple(labels.shape)}, "
            f"got {tuple(values.shape)}"
        )
    errors = (values[..., :channels] - changes)[~changes.isnan()]
    total = prediction * errors.square().sum() / (int(batch.lengths.sum()) * channels)
    is_due = labels != NO_LABEL
    if values.shape[2] > channels and is_due.any():
        logits = values[..., channels:][is_due]
        total = total + category * nn.functional.cross_entropy(logits, labels[is_due])
    return total
