"""The 2007 paper's training: one step of gradient descent after every step of the world.

    x = [readings, 1, h before]      h = Φ(σ·W·x)      y = Φ(V·[1, h])      E = ½ Σ (y − target)²
    V ← V − rate · ∂E/∂V             W ← W − rate · ∂E/∂W

Φ is the logistic function and σ the temperature. The hidden state before counts as an input, so no
gradient flows back through time. Each lane holds a network of its own, so several seeds train in
the time of one.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from tempo_env.compiled import inline, inline_closure, kernel
from tempo_env.compiled.simd.activations import logistic
from tempo_env.compiled.simd.lanes import where
from tempo_env.compiled.simd.memory import take
from tempo_env.compiled.simd.registers import LANES, broadcast, fence, flat_index, load, store
from tempo_env.episodes.batch import NO_LABEL, Batch
from tempo_env.tasks.layout import Layout
from tempo_env.util.alignment import aligned_zeros
from tempo_models.cells import elman
from tempo_models.engine.cell import Weights

# The fields that describe a step:  │ label │ carry │ readings │ targets │
LABEL, CARRY, READINGS = range(3)  # CARRY is 0 at an episode's start
NO_TARGET = -1.0
TABLE_STEPS = 64  # steps laid out in lanes at a time
REST = 0.5  # the hidden state at an episode's start: a logistic unit's value without input


class _Offsets(NamedTuple):
    """Where each part of the networks begins, in rows of lanes. A matrix goes row by row.

    │ W │ V │ x │ x a step before │ 1, h │ hidden deltas │ output deltas │

    A unit's delta is the rate × ∂E/∂(the unit's sum).
    """

    hidden_weights: int
    readout: int
    inputs: int
    inputs_before: int
    readout_inputs: int
    hidden_deltas: int
    output_deltas: int
    size: int


def _offsets(units: int, channels: int, outputs: int) -> _Offsets:
    inputs, readout_inputs = channels + 1 + units, 1 + units
    weight_sizes = units * inputs, outputs * readout_inputs
    sizes = *weight_sizes, inputs, inputs, readout_inputs, units, outputs
    return _Offsets(*accumulate(sizes, initial=0))


@cache
def _vector_operations(size: int) -> tuple[Any, Any]:
    """For vectors of `size` rows: a dot product, and weights −= delta × inputs."""

    @inline_closure
    def dot(rows: Any, left: int, right: int) -> Any:
        result = load(rows, left) * load(rows, right)
        for k in range(1, size):
            result += load(rows, left + k) * load(rows, right + k)
        return result

    @inline_closure
    def descend(rows: Any, weights: int, inputs: int, delta: Any) -> None:
        for k in range(size):
            store(rows, weights + k, load(rows, weights + k) - delta * load(rows, inputs + k))

    return dot, descend


@inline
def _fill_table(steps: Any, lengths: Any, first: int, fields: int, table: Any) -> None:
    """Put each network's steps, from its `first` on, into its lane. A field takes a row."""
    for lane in range(LANES):
        waiting = steps[first : lengths[lane]]
        for t in range(min(len(waiting), TABLE_STEPS)):
            for field in range(fields):
                table[flat_index(t * fields + field, lane)] = waiting[np.uint64(t), field]
        steps = steps[lengths[lane] :]


@cache
def _learning_kernel(units: int, channels: int, outputs: int) -> Callable[..., None]:
    """The rule for one size of network. Constant sizes let the compiler unroll its short loops."""
    at = _offsets(units, channels, outputs)
    hidden_width, readout_width = channels + 1 + units, 1 + units  # the columns of W and V
    hidden, fed_back = at.readout_inputs + 1, at.inputs + channels + 1  # h, and its copy in x
    fields, targets = READINGS + 2 * channels, READINGS + channels
    dot_hidden, descend_hidden = _vector_operations(hidden_width)
    dot_readout, descend_readout = _vector_operations(readout_width)

    @inline_closure
    def read_inputs(rows: Any, step: Any) -> None:
        """Set x for a step, and keep the x before it."""
        for k in range(hidden_width):
            store(rows, at.inputs_before + k, load(rows, at.inputs + k))
        for channel in range(channels):
            store(rows, at.inputs + channel, load(step, READINGS + channel))
        is_carried = load(step, CARRY) > 0
        for unit in range(units):
            store(rows, fed_back + unit, where(is_carried, load(rows, hidden + unit), REST))

    @inline_closure
    def update_hidden(rows: Any, temperature: float) -> None:
        """Set h, and make the update of W that the step before left to do.

        With the earlier inputs x', (w − δ·x')·x = w·x − δ·(x'·x). So the processor can work on a
        unit's sum without waiting for that update.
        """
        overlap = dot_hidden(rows, at.inputs_before, at.inputs)
        for unit in range(units):
            weights = at.hidden_weights + unit * hidden_width
            delta = load(rows, at.hidden_deltas + unit)
            z = dot_hidden(rows, weights, at.inputs) - delta * overlap
            store(rows, hidden + unit, elman.forward((z,), 0, 0, temperature)[0])
            descend_hidden(rows, weights, at.inputs_before, delta)

    @inline_closure
    def set_output_delta(rows: Any, output: int, target: Any, rate: Any) -> None:
        """δ = rate · (y − target) · y · (1 − y)."""
        y = logistic(dot_readout(rows, at.readout + output * readout_width, at.readout_inputs))
        store(rows, at.output_deltas + output, (y - target) * (rate * y * (1 - y)))

    @inline_closure
    def backpropagate(rows: Any, temperature: float) -> None:
        """Set the hidden deltas from the output deltas, and then update V."""
        for unit in range(units):
            column = at.readout + 1 + unit
            d_hidden = load(rows, at.output_deltas) * load(rows, column)
            for output in range(1, outputs):
                weight = load(rows, column + output * readout_width)
                d_hidden += load(rows, at.output_deltas + output) * weight
            (slope,), _, _ = elman.backward((load(rows, hidden + unit),), 0, 0, temperature, 1, 0)
            store(rows, at.hidden_deltas + unit, d_hidden * slope)
        for output in range(outputs):
            delta = load(rows, at.output_deltas + output)
            descend_readout(rows, at.readout + output * readout_width, at.readout_inputs, delta)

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
        """`steps` holds each lane's steps in turn. A lane that has run out gets a rate of 0."""
        lane_lengths = take(lengths, 0, LANES)
        store(rows, at.inputs + channels, 1)
        store(rows, at.readout_inputs, 1)
        for first in range(0, longest, TABLE_STEPS):
            _fill_table(steps, lengths, first, fields, table)
            for t in range(TABLE_STEPS):
                fence()
                step = table[t * fields * LANES :]
                read_inputs(rows, step)
                update_hidden(rows, temperature)
                label = load(step, LABEL)
                rates = where(first + t < lane_lengths, broadcast(rate), 0)
                for channel in range(channels):
                    target = load(step, targets + channel)
                    is_scored = (target != NO_TARGET) & predicts
                    set_output_delta(rows, channel, target, where(is_scored, rates, 0))
                rates = where(label != NO_LABEL, rates, 0)
                for output in range(channels, outputs):
                    one_hot = where(label == output - channels, broadcast(1), 0)
                    set_output_delta(rows, output, one_hot, rates)
                backpropagate(rows, temperature)
        for unit in range(units):  # the last step's update of W
            delta = load(rows, at.hidden_deltas + unit)
            descend_hidden(rows, at.hidden_weights + unit * hidden_width, at.inputs, delta)
            store(rows, at.hidden_deltas + unit, 0)

    return kernel(learn)


@kernel
def _flatten(signal: Any, labels: Any, lengths: Any, steps: Any) -> None:
    """Lay a batch's episodes end to end in `steps`, which is (steps, fields)."""
    channels = np.uint64(signal.shape[2])  # unsigned indices spare numba's test for a negative one
    for episode in range(len(lengths)):
        length, following = np.uint64(lengths[episode]), signal[episode, 1:]
        for t in range(length):
            steps[t, LABEL] = np.int32(labels[episode, t])
            steps[t, CARRY] = t > 0
        for channel in range(channels):
            field = np.uint64(READINGS) + channel
            for t in range(length):
                steps[t, field] = signal[episode, t, channel]
                steps[t, field + channels] = following[t, channel]
        steps = steps[lengths[episode] :]


class OnlineLearner:
    """Up to `LANES` Elman networks of one size, each learning from its own episodes.

    Args:
        networks: Their weights, which `learn` updates in place.
        layout: The task's layout.
        rate: The learning rate.
        temperature: What multiplies the hidden units' sums.
        predicts: Whether the predictions are trained, besides the categories.
    """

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
        self._channels = layout.channels
        sizes = len(networks[0].unit_parameter), layout.channels, layout.output_size
        self._learn, at = _learning_kernel(*sizes), _offsets(*sizes)
        self._rows = aligned_zeros((at.size, LANES), np.float32)
        self._hidden_weights = self._rows[at.hidden_weights : at.readout]
        self._readout = self._rows[at.readout : at.inputs]
        for lane, network in enumerate(networks):
            self._hidden_weights[:, lane] = network.gates.ravel()
            self._readout[:, lane] = network.readout.ravel()

    def learn(self, lessons: Sequence[Sequence[Batch]]) -> None:
        """Give each network its own batches of episodes, and update its weights in place."""
        lengths = np.zeros(LANES, np.int64)
        lengths[: len(lessons)] = [sum(b.lengths.sum() for b in lesson) for lesson in lessons]
        fields = READINGS + 2 * self._channels
        steps = np.empty((lengths.sum(), fields), np.float32)
        batches = [batch for lesson in lessons for batch in lesson]
        ends = np.cumsum([batch.lengths.sum() for batch in batches])
        for batch, batch_steps in zip(batches, np.split(steps, ends[:-1]), strict=True):
            _flatten(batch.signal, batch.labels, batch.lengths, batch_steps)
            if batch.scored is not None:
                batch_steps[~batch.scored[batch.inside], -self._channels :] = NO_TARGET
        table = aligned_zeros((TABLE_STEPS * fields * LANES,), np.float32)
        self._learn(steps, lengths, lengths.max(), *self._settings, self._rows, table)
        for lane, network in enumerate(self._networks):
            network.gates.flat = self._hidden_weights[:, lane]
            network.readout.flat = self._readout[:, lane]
