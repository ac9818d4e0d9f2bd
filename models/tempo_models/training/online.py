"""The 2007 paper's training: one step of gradient descent after every step of the world.

The error is ½Σ(output − target)² through logistic outputs, and the previous hidden state counts as
an input. Each lane holds a network of its own, so several seeds train in the time of one.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from tempo_env.compiled import inline, inline_closure, kernel
from tempo_env.compiled.simd.activations import logistic
from tempo_env.compiled.simd.lanes import where
from tempo_env.compiled.simd.memory import take
from tempo_env.compiled.simd.registers import LANES, broadcast, fence, load, store
from tempo_env.episodes.batch import NO_LABEL, Batch
from tempo_env.tasks.layout import Layout
from tempo_env.util.alignment import aligned_zeros
from tempo_models.cells import elman
from tempo_models.engine.scan import Weights

# The rows that describe a step: these two, then its readings, then its targets.
LABEL, CARRY, READINGS = range(3)  # CARRY is 0 at an episode's start
BLOCK = 64  # steps laid out in lanes at a time
NO_TARGET = -1.0
REST = 0.5  # the hidden state at an episode's start: a logistic unit's value without input


@cache
def _vectors(size: int) -> tuple[Any, Any]:
    """For vectors of `size` rows: a dot product, and weights −= step × inputs."""

    @inline_closure
    def dot(rows: Any, left: int, right: int) -> Any:
        result = load(rows, left) * load(rows, right)
        for k in range(1, size):
            result += load(rows, left + k) * load(rows, right + k)
        return result

    @inline_closure
    def descend(rows: Any, weights: int, inputs: int, step: Any) -> None:
        for k in range(size):
            store(rows, weights + k, load(rows, weights + k) - step * load(rows, inputs + k))

    return dot, descend


@inline
def _lay_out(steps: Any, lengths: Any, first: int, fields: int, table: Any) -> None:
    """Put a block of each network's steps, from its `first` on, into its lane."""
    for lane in range(LANES):
        own, cells, steps = steps[first : lengths[lane]], table[lane:], steps[lengths[lane] :]
        for t in range(min(len(own), BLOCK)):
            for field in range(fields):
                cells[np.uint64((t * fields + field) * LANES)] = own[np.uint64(t), field]


@cache
def _rule(units: int, channels: int, outputs: int) -> Any:
    """The rule for one size of network. Constants let the compiler unroll its short loops."""
    width = channels + 1 + units
    fields, targets = READINGS + 2 * channels, READINGS + channels
    readout = units * width  # the rows: hidden weights, readout weights, then what follows
    inputs = readout + outputs * (units + 1)  # readings, 1, hidden state before
    earlier = inputs + width  # the inputs a step before
    state = earlier + width  # 1, hidden state
    owed = state + units + 1  # the rate × the error's derivative by each hidden unit's sum
    errors = owed + units  # and by each output's
    dot_inputs, descend_hidden = _vectors(width)
    dot_state, descend_output = _vectors(units + 1)

    @inline_closure
    def advance(rows: Any, step: Any, temperature: float) -> None:
        """(w − δ·x')·x = w·x − δ·(x'·x), so the sum need not wait for the last step's update."""
        for k in range(width):
            store(rows, earlier + k, load(rows, inputs + k))
        for channel in range(channels):
            store(rows, inputs + channel, load(step, READINGS + channel))
        carry = load(step, CARRY)
        for j in range(units):
            store(
                rows, inputs + channels + 1 + j, where(carry > 0, load(rows, state + 1 + j), REST)
            )
        overlap = dot_inputs(rows, earlier, inputs)
        for j in range(units):
            z = dot_inputs(rows, j * width, inputs) - load(rows, owed + j) * overlap
            store(rows, state + 1 + j, elman.forward((z,), 0, 0, temperature)[0])
            descend_hidden(rows, j * width, earlier, load(rows, owed + j))

    @inline_closure
    def set_error(rows: Any, output: int, target: Any, rate: Any) -> None:
        y = logistic(dot_state(rows, readout + output * (units + 1), state))
        store(rows, errors + output, (y - target) * (rate * y * (1 - y)))

    @inline_closure
    def update(rows: Any, temperature: float) -> None:
        for j in range(units):
            blame = load(rows, errors) * load(rows, readout + 1 + j)
            for k in range(1, outputs):
                blame += load(rows, errors + k) * load(rows, readout + k * (units + 1) + 1 + j)
            slope = elman.backward((load(rows, state + 1 + j),), 0, 0, temperature, 1, 0)[0][0]
            store(rows, owed + j, blame * slope)
        for k in range(outputs):
            descend_output(rows, readout + k * (units + 1), state, load(rows, errors + k))

    def learn(
        steps: Any,
        lengths: Any,
        longest: int,
        rate: float,
        predicts: bool,
        temperature: float,
        rows: Any,
        table: Any,
    ) -> None:
        """`steps` holds each lane's in turn. A lane that has run out learns at a rate of 0."""
        counts = take(lengths, 0, LANES)
        store(rows, inputs + channels, 1)
        store(rows, state, 1)
        for first in range(0, longest, BLOCK):
            _lay_out(steps, lengths, first, fields, table)
            for t in range(BLOCK):
                fence()
                step = table[t * fields * LANES :]
                advance(rows, step, temperature)
                label, rates = load(step, LABEL), where(first + t < counts, broadcast(rate), 0)
                for k in range(channels):
                    target = load(step, targets + k)
                    set_error(rows, k, target, where((target != NO_TARGET) & predicts, rates, 0))
                rates = where(label != NO_LABEL, rates, 0)
                for k in range(channels, outputs):
                    set_error(rows, k, where(label == k - channels, broadcast(1), 0), rates)
                update(rows, temperature)
        for j in range(units):  # the last step's update
            descend_hidden(rows, j * width, inputs, load(rows, owed + j))
            store(rows, owed + j, 0)

    return kernel(learn), errors + outputs


@kernel
def _flatten(signal: Any, labels: Any, lengths: Any, steps: Any) -> None:
    """Lay a batch's episodes end to end, with a row for each step."""
    channels = np.uint64(signal.shape[2])
    for i in range(len(lengths)):
        length, following = np.uint64(lengths[i]), signal[i, 1:]
        for t in range(length):
            steps[t, LABEL], steps[t, CARRY] = np.int32(labels[i, t]), 1
        for channel in range(channels):
            reading = np.uint64(READINGS) + channel
            for t in range(length):
                steps[t, reading] = signal[i, t, channel]
                steps[t, reading + channels] = following[t, channel]
        steps[0, CARRY], steps = 0, steps[lengths[i] :]


class OnlineLearner:
    """Up to `LANES` Elman networks of one size, each learning from its own episodes."""

    def __init__(
        self,
        networks: Sequence[Weights],
        layout: Layout,
        rate: float,
        temperature: float,
        *,
        predicts: bool,
    ) -> None:
        self._networks, self._settings = networks, (rate, predicts, temperature)
        self._learn, size = _rule(len(networks[0].own), layout.channels, layout.output_size)
        self._channels = layout.channels
        self._rows = aligned_zeros((size, LANES), np.float32)
        for lane, network in enumerate(networks):
            values = np.concatenate([network.sums.ravel(), network.readout.ravel()])
            self._rows[: len(values), lane] = values

    def learn(self, lessons: Sequence[Sequence[Batch]]) -> None:
        """Give each network its own batches of episodes, and update its weights in place."""
        lengths = np.zeros(LANES, np.int64)
        lengths[: len(lessons)] = [sum(b.lengths.sum() for b in lesson) for lesson in lessons]
        fields = READINGS + 2 * self._channels
        steps = np.empty((lengths.sum(), fields), np.float32)
        batches = [batch for lesson in lessons for batch in lesson]
        ends = np.cumsum([batch.lengths.sum() for batch in batches])
        for batch, own in zip(batches, np.split(steps, ends[:-1]), strict=True):
            _flatten(batch.signal, batch.labels, batch.lengths, own)
            if batch.scored is not None:
                own[~batch.scored[batch.inside], -self._channels :] = NO_TARGET
        table = aligned_zeros((BLOCK * fields * LANES,), np.float32)
        self._learn(steps, lengths, lengths.max(), *self._settings, self._rows, table)
        for lane, (sums, readout, _) in enumerate(self._networks):
            sums.flat = self._rows[: sums.size, lane]
            readout.flat = self._rows[sums.size : sums.size + readout.size, lane]
