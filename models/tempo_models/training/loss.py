"""The training loss, as its gradient by a network's outputs.

loss = a × mean (output − scaled change)² + b × mean cross-entropy, where the first mean is over
steps and channels, and the second over the steps at which an answer is due.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tempo_env.compiled import inline, kernel
from tempo_env.compiled.simd.activations import exp
from tempo_env.compiled.simd.registers import (
    LANES,
    aligned,
    broadcast,
    flat_index,
    load,
    scratch,
    store,
)
from tempo_env.episodes.batch import NO_LABEL
from tempo_models.base.scaling import scaled_change


@inline
def _prediction_gradient(
    outputs: Any, readings: Any, targets: Any, steps: int, change: Any, weight: float, gradient: Any
) -> None:
    """One episode's 2 × weight × (output − scaled change), where there is a target."""
    for channel in range(readings.shape[1]):
        for t in range(steps):
            wanted = scaled_change(change[channel], readings[t, channel], targets[t, channel])
            if not np.isnan(wanted):
                gradient[t, channel] = np.float32(2 * weight) * (outputs[t, channel] - wanted)


@inline
def _softmax(rows: Any, count: int, weight: float) -> None:
    """Replace `count` rows of logits by weight × their softmax, lane by lane."""
    highest = load(rows, 0)
    for row in range(count):
        highest = max(highest, load(rows, row))
    total = broadcast(0)
    for row in range(count):
        store(rows, row, exp(load(rows, row) - highest))
        total += load(rows, row)
    for row in range(count):
        store(rows, row, load(rows, row) * (weight / total))


@inline
def _category_gradient(
    outputs: Any, labels: Any, steps: int, channels: int, weight: float, rows: Any, gradient: Any
) -> None:
    """weight × (softmax − one-hot) for up to `LANES` steps, where an answer is due.

    `rows` has a row for each category, and a lane for each step.
    """
    categories = outputs.shape[1] - channels
    for category in range(categories):
        for t in range(steps):
            rows[flat_index(category, t)] = outputs[t, np.uint64(channels + category)]
    _softmax(rows, categories, weight)
    for category in range(categories):
        for t in range(steps):
            gradient[t, np.uint64(channels + category)] = rows[flat_index(category, t)]
    for t in range(steps):
        if labels[t] == NO_LABEL:
            gradient[t, channels:] = 0
        else:
            gradient[t, np.uint64(channels + labels[t])] -= weight


@kernel
def _gradient(
    outputs: Any,
    readings: Any,
    targets: Any,
    labels: Any,
    lengths: Any,
    change: Any,
    prediction_weight: float,
    category_weight: float,
    work: Any,
    gradient: Any,
) -> None:
    rows, channels = work[aligned(work)], readings.shape[2]
    for i, length in enumerate(lengths):
        _prediction_gradient(
            outputs[i], readings[i], targets[i], length, change, prediction_weight, gradient[i]
        )
        if outputs.shape[2] == channels:  # the RNNPB has no category outputs
            continue
        for t in range(0, length, LANES):
            steps = min(LANES, length - t)
            _category_gradient(
                outputs[i, t:],
                labels[i, t:],
                steps,
                channels,
                category_weight,
                rows,
                gradient[i, t:],
            )


def loss_gradient(
    outputs: np.ndarray,
    readings: np.ndarray,
    targets: np.ndarray,
    labels: np.ndarray,
    lengths: np.ndarray,
    change: np.ndarray,
    weights: Sequence[float],
) -> np.ndarray:
    """The loss's gradient by a network's outputs.

    Args:
        outputs: (n, time, outputs), the scaled changes and then any logits.
        readings: (n, time, channels), what each step saw.
        targets: (n, time, channels), the next readings; NaN where they are unknown.
        labels: (n, time), with `NO_LABEL` where no answer is due.
        lengths: The steps in each episode.
        change: Each channel's typical change, as in `Scaling`.
        weights: a and b, each divided by the number of terms in its mean.

    Returns:
        An array shaped like `outputs`. It is 0 past each episode's length.
    """
    gradient = np.zeros(outputs.shape, np.float32)
    outputs, readings, targets, labels = map(
        np.ascontiguousarray, (outputs, readings, targets, labels)
    )
    work = scratch(outputs.shape[2])
    a, b = weights
    _gradient(outputs, readings, targets, labels, lengths, change, a, b, work, gradient)
    return gradient
