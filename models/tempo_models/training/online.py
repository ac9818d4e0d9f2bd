"""The 2007 paper's training: one step of gradient descent after every step of the world.

The error is ½Σ(output − target)² through logistic outputs, and the previous hidden state counts as
an input. Each lane holds a network of its own, so several seeds train in the time of one.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from tempo_env.compiled import inline, kernel
from tempo_env.sampling import Batch
from tempo_env.simd.lanes import cast
from tempo_models.cells import elman
from tempo_models.engine.lanes import LANES, aligned, load, logistic, scratch, store
from tempo_models.engine.scan import Weights

# The rows that describe a step. CARRY is 0 at an episode's start, and RATE 0 after a lane's end.
READING, TARGET, LABEL, CARRY, RATE = range(5)
FIELDS = 5
NO_TARGET = -1.0
REST = 0.5  # the hidden state at an episode's start: a logistic unit's value without input
BLOCK = 32  # steps laid out in lanes at a time


@inline
def _weighted(rows: Any, weights: int, values: int, count: int) -> Any:
    result = load(rows, weights) * load(rows, values)
    for k in range(1, count):
        result += load(rows, weights + k) * load(rows, values + k)
    return result


@inline
def _descend(rows: Any, weights: int, values: int, count: int, step: Any) -> None:
    for k in range(count):
        store(rows, weights + k, load(rows, weights + k) - step * load(rows, values + k))


@inline
def _lay_out(steps: Any, counts: Any, first: int, rate: float, table: Any) -> None:
    for lane in range(len(counts)):
        for t in range(BLOCK):
            going = first + t < counts[lane]
            for field in range(RATE):
                value = steps[lane, np.uint64(first + t), field] if going else np.float32(0)
                table[np.uint64((t * FIELDS + field) * LANES + lane)] = value
            table[np.uint64((t * FIELDS + RATE) * LANES + lane)] = rate * going


@cache
def _rule(units: int, outputs: int) -> Any:
    """The rule for one size of network. Constant sizes let the compiler unroll its short loops."""
    width = units + 2
    readout = units * width  # the rows: hidden weights, readout weights, then what follows
    before = readout + outputs * (units + 1)  # reading, 1, hidden state before
    now = before + width  # 1, hidden state
    blame = now + units + 1  # the error's derivative by each hidden unit

    def learn(
        steps: Any,
        counts: Any,
        longest: int,
        rate: float,
        predicts: float,
        temperature: float,
        rows: Any,
        work: Any,
    ) -> None:
        table = work[aligned(work) :]
        store(rows, before + 1, 1)
        store(rows, now, 1)
        for first in range(0, longest, BLOCK):
            _lay_out(steps, counts, first, rate, table)
            for at in range(0, BLOCK * FIELDS, FIELDS):
                step_rate, carry = load(table, at + RATE), load(table, at + CARRY)
                store(rows, before, load(table, at + READING))
                for j in range(units):
                    store(
                        rows, before + 2 + j, load(rows, now + 1 + j) * carry + REST * (1 - carry)
                    )
                for j in range(units):
                    z = _weighted(rows, j * width, before, width)
                    store(rows, now + 1 + j, elman.forward((z,), 0, 0, temperature)[0])
                    store(rows, blame + j, 0)
                for k in range(outputs):
                    weights = readout + k * (units + 1)
                    y = logistic(_weighted(rows, weights, now, units + 1))
                    target = (
                        cast(load(table, at + LABEL) == k - 1, np.float32)
                        if k
                        else load(table, at + TARGET)
                    )
                    share = (
                        step_rate
                        if k
                        else step_rate * predicts * (1 - cast(target == NO_TARGET, np.float32))
                    )
                    step = (y - target) * share * (y * (1 - y))
                    for j in range(units):
                        store(
                            rows,
                            blame + j,
                            load(rows, blame + j) + step * load(rows, weights + 1 + j),
                        )
                    _descend(rows, weights, now, units + 1, step)
                for j in range(units):
                    values = (load(rows, now + 1 + j),)
                    step = elman.backward(values, 0, 0, temperature, load(rows, blame + j), 0)[0][0]
                    _descend(rows, j * width, before, width, step)

    return kernel(learn), blame + units


@kernel
def _flatten(readings: Any, targets: Any, labels: Any, lengths: Any, steps: Any) -> None:
    at = np.uint64(0)
    for i in range(len(lengths)):
        for t in range(lengths[i]):
            steps[at, READING], steps[at, TARGET] = readings[i, t], targets[i, t]
            steps[at, LABEL], steps[at, CARRY] = labels[i, t], t > 0
            if np.isnan(targets[i, t]):
                steps[at, TARGET] = NO_TARGET
            at += np.uint64(1)


class OnlineLearner:
    """Up to `LANES` Elman networks of one size, each learning from its own episodes."""

    def __init__(
        self, networks: Sequence[Weights], rate: float, temperature: float, *, predicts: bool
    ) -> None:
        self._networks, self._settings = networks, (rate, float(predicts), temperature)
        self._learn, size = _rule(len(networks[0].own), len(networks[0].readout))
        room = scratch(size)
        skip = -room.ctypes.data // 4 % LANES
        self._rows = room[skip : skip + size * LANES].reshape(size, LANES)
        self._rows[:] = 0
        for lane, network in enumerate(networks):
            values = np.concatenate([network.sums.ravel(), network.readout.ravel()])
            self._rows[: len(values), lane] = values

    def learn(self, batches: Sequence[Batch]) -> None:
        """Give each network its batch of episodes, and update its weights in place."""
        counts = np.array([batch.lengths.sum() for batch in batches])
        steps = np.empty((len(batches), counts.max(), RATE), np.float32)
        for lane, batch in enumerate(batches):
            _flatten(batch.readings, batch.targets, batch.labels, batch.lengths, steps[lane])
        work = scratch(BLOCK * FIELDS)
        work[:] = 0
        self._learn(steps, counts, steps.shape[1], *self._settings, self._rows, work)
        for lane, (sums, readout, _) in enumerate(self._networks):
            sums.flat = self._rows[: sums.size, lane]
            readout.flat = self._rows[sums.size : sums.size + readout.size, lane]
