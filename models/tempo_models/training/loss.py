"""The training loss, as its gradient by a network's outputs.

loss = a × mean (output − scaled change)² + b × mean cross-entropy, where the first mean is over
steps and channels, and the second over the steps at which an answer is due.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tempo_env.compiled import inline, kernel
from tempo_env.compiled.simd.activations import exp
from tempo_env.compiled.simd.registers import LANES, aligned, broadcast, load, scratch, store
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
def _category_gradient(
    outputs: Any, labels: Any, count: int, channels: int, weight: float, rows: Any, gradient: Any
) -> None:
    """weight × (softmax − one-hot) for `count` steps, each of which takes a lane of `rows`."""
    categories = outputs.shape[1] - channels
    for k in range(categories):
        for lane in range(count):
            rows[np.uint64(k * LANES + lane)] = outputs[lane, np.uint64(channels + k)]
    highest, total = load(rows, 0), broadcast(0)
    for k in range(categories):
        highest = max(highest, load(rows, k))
    for k in range(categories):
        store(rows, k, exp(load(rows, k) - highest))
        total += load(rows, k)
    for k in range(categories):
        store(rows, k, load(rows, k) * (weight / total))
        for lane in range(count):
            gradient[lane, np.uint64(channels + k)] = rows[np.uint64(k * LANES + lane)]
    for lane in range(count):
        if labels[lane] == NO_LABEL:
            gradient[lane, channels:] = 0
        else:
            gradient[lane, np.uint64(channels + labels[lane])] -= weight


@kernel
def _gradient(
    outputs: Any,
    readings: Any,
    targets: Any,
    labels: Any,
    lengths: Any,
    change: Any,
    a: float,
    b: float,
    work: Any,
    gradient: Any,
) -> None:
    rows, channels = work[aligned(work)], readings.shape[2]
    for i in range(len(lengths)):
        _prediction_gradient(
            outputs[i], readings[i], targets[i], lengths[i], change, a, gradient[i]
        )
        if outputs.shape[2] > channels:  # the RNNPB has no category outputs
            for t in range(0, lengths[i], LANES):
                count = min(LANES, lengths[i] - t)
                _category_gradient(
                    outputs[i, t:], labels[i, t:], count, channels, b, rows, gradient[i, t:]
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
    """The gradient by (n, time, outputs). It is 0 past each episode's length.

    `weights` are a and b, each over the number of terms in its mean.
    """
    gradient = np.zeros(outputs.shape, np.float32)
    outputs, readings, labels = map(np.ascontiguousarray, (outputs, readings, labels))
    arrays = outputs, readings, np.ascontiguousarray(targets), labels, lengths
    work = scratch(outputs.shape[2])
    _gradient(*arrays, change, weights[0], weights[1], work, gradient)
    return gradient
