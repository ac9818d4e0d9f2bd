"""The training loss, as its gradient by a network's outputs.

The loss is a mean over steps: a × (first output − scaled change)² + b × cross-entropy.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tempo_env.compiled import kernel
from tempo_models.base.scaling import scaled_change
from tempo_models.engine.lanes import LANES, aligned, exp, load, scratch, spread, store


@kernel
def _gradient(
    outputs: Any,
    readings: Any,
    targets: Any,
    labels: Any,
    lengths: Any,
    change: float,
    a: float,
    b: float,
    work: Any,
    gradient: Any,
) -> None:
    rows, categories = work[aligned(work) :], outputs.shape[2] - 1
    for i in range(len(lengths)):
        for t in range(lengths[i]):
            wanted = scaled_change(change, readings[i, t], targets[i, t])
            if not np.isnan(wanted):
                gradient[i, t, 0] = np.float32(2 * a) * (outputs[i, t, 0] - wanted)
        for first in range(0, lengths[i] if categories else 0, LANES):
            count = min(LANES, lengths[i] - first)
            logits, result = outputs[i, first:], gradient[i, first:]
            for k in range(categories):
                for lane in range(count):
                    rows[np.uint64(k * LANES + lane)] = logits[lane, 1 + k]
            highest, total = load(rows, 0), spread(0)
            for k in range(categories):
                highest = max(highest, load(rows, k))
            for k in range(categories):
                store(rows, k, exp(load(rows, k) - highest))
                total += load(rows, k)
            for k in range(categories):
                store(rows, k, load(rows, k) * (b / total))
                for lane in range(count):
                    result[lane, 1 + k] = rows[np.uint64(k * LANES + lane)]
            for lane in range(count):
                result[lane, 1 + labels[i, first + lane]] -= b


def loss_gradient(
    outputs: np.ndarray,
    readings: np.ndarray,
    targets: np.ndarray,
    labels: np.ndarray,
    lengths: np.ndarray,
    change: float,
    weights: Sequence[float],
) -> np.ndarray:
    """The gradient by (n, time, 1 + K) outputs. It is 0 past each episode's length.

    `weights` are those of one step's two terms: a and b, over the number of steps in the batch.
    """
    gradient = np.zeros(outputs.shape, np.float32)
    outputs, readings, labels = map(np.ascontiguousarray, (outputs, readings, labels))
    arrays = outputs, readings, np.ascontiguousarray(targets), labels, lengths
    work = scratch(outputs.shape[2])
    _gradient(*arrays, change, weights[0], weights[1], work, gradient)
    return gradient
