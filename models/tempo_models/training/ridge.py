"""A ridge readout, accumulated in memory that does not grow with the data.

With x = [1, state] and y = [scaled changes, one-hot label], summed over the n steps of training,

    readout = (Σ y·xᵀ) · (Σ x·xᵀ + n · penalty · I)⁻¹

Σ x·xᵀ is the Gram matrix, and Σ y·xᵀ the cross matrix. The bias is left out of the penalty.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tempo_env.compiled import inline, kernel
from tempo_env.compiled.simd.registers import LANES, aligned, fill_rows, flat_index, scratch
from tempo_env.episodes.batch import NO_LABEL, Batch
from tempo_env.tasks.layout import Layout
from tempo_models.base.scaling import Scaling, scaled_change
from tempo_models.engine.buffers import CHUNK, TapeLayout
from tempo_models.engine.products import add_outer_products
from tempo_models.engine.runs import Scan

WINDOW = 64  # steps of tape held at a time


class _Window(NamedTuple):
    """Up to `WINDOW` steps of a block of episodes. Lane i of the tape holds episode i."""

    readings: Any
    targets: Any
    labels: Any
    lengths: Any  # longest first


def _windows(block: Batch) -> Iterator[_Window]:
    for start in range(0, block.labels.shape[1], WINDOW):
        steps = slice(start, start + WINDOW)
        yield _Window(
            readings=block.inputs[:, steps].copy(),
            targets=block.channel_targets[:, steps].copy(),
            labels=block.labels[:, steps].copy(),
            lengths=np.minimum(np.maximum(block.lengths - start, 0), WINDOW),
        )


@inline
def _set_y(window: _Window, lane: int, t: int, change: Any, work: Any, row: int) -> None:
    """Write an episode's y for step t down its lane, from `row` on. The rows hold zeros so far."""
    channels, label = len(change), window.labels[lane, t]
    for channel in range(channels):
        reading, target = window.readings[lane, t, channel], window.targets[lane, t, channel]
        wanted = scaled_change(change[channel], reading, target)
        work[flat_index(row + channel, lane)] = 0 if np.isnan(wanted) else wanted
    if label != NO_LABEL:
        work[flat_index(row + channels + label, lane)] = 1


@kernel
def _accumulate(
    tape_memory: Any,
    at: TapeLayout,
    window: _Window,
    change: Any,
    work_memory: Any,
    gram: Any,
    cross: Any,
) -> None:
    """Add a window's steps to the cross matrix and to the lower half of the Gram matrix.

    x is read from the tape. `work` holds y for CHUNK steps:  │ y[first] │ y[first + 1] │ ...
    """
    tape, work = tape_memory[aligned(tape_memory)], work_memory[aligned(work_memory)]
    (y_size, x_size), longest = cross.shape, window.lengths[0]
    for first in range(0, longest, CHUNK):
        steps = min(CHUNK, longest - first)
        # A step's state is in the next step's slot.
        first_x = at.first_slot + (first + 1) * at.slot_size + at.readout_inputs
        fill_rows(work, 0, steps * y_size, 0)
        for t in range(steps):
            for lane in range(LANES):
                if lane < len(window.lengths) and first + t < window.lengths[lane]:
                    _set_y(window, lane, first + t, change, work, t * y_size)
                else:  # this lane has no such step, so its x must add nothing
                    for k in range(x_size):
                        tape[flat_index(first_x + t * at.slot_size + k, lane)] = 0
        x, y = (tape, first_x, at.slot_size), (work, np.intp(0), y_size)
        add_outer_products(x, x, steps, gram, True)
        add_outer_products(y, x, steps, cross, False)


class Ridge:
    """The sums from which a reservoir's readout is solved. They are totalled in float64."""

    def __init__(self, units: int, layout: Layout) -> None:
        self._layout = layout
        self._gram = np.zeros((1 + units, 1 + units))
        self._cross = np.zeros((layout.output_size, 1 + units))
        # The parts of the Gram matrix from steps without a target, and from steps without a label.
        self._unscored, self._unlabelled = np.zeros((2, *self._gram.shape))

    def add(self, reservoir: Scan, scaling: Scaling, batch: Batch) -> None:
        """Drive the reservoir with a batch, one block of lanes at a time so as to stay in cache."""
        for _ in self.traced(reservoir, scaling, batch, wanted=False):
            pass

    def traced(
        self, reservoir: Scan, scaling: Scaling, batch: Batch, *, wanted: bool = True
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Like `add`, but yield on the way (each step's episode, its state) for a few steps."""
        order = np.argsort(-batch.lengths, kind="stable")
        is_unlabelled = np.count_nonzero(batch.labels != NO_LABEL) < batch.lengths.sum()
        has_gaps = batch.scored is not None or is_unlabelled
        needs_states = has_gaps or wanted
        no_outputs = reservoir.weights._replace(readout=reservoir.weights.readout[:0])
        reservoir = reservoir._replace(weights=no_outputs)
        at, work = reservoir.tape_layout, scratch(CHUNK * len(self._cross))
        for first in range(0, len(batch), LANES):
            episodes, state = order[first : first + LANES], None
            for window in _windows(batch[episodes]):
                inputs = scaling.inputs(window.readings)
                run = reservoir.forward(
                    inputs, state, window.lengths, keep=True, trace=needs_states
                )
                state = run.state
                _accumulate(run.tape, at, window, scaling.change, work, self._gram, self._cross)
                if needs_states:
                    inside = np.arange(inputs.shape[1]) < window.lengths[:, None]
                    states = run.trace[inside, 0]
                if has_gaps:
                    _add_gram(self._unscored, states[np.isnan(window.targets[inside, 0])])
                    _add_gram(self._unlabelled, states[window.labels[inside] == NO_LABEL])
                if wanted:
                    yield np.repeat(episodes, window.lengths), states

    def solve(self, penalty: float) -> np.ndarray:
        """The (outputs, 1 + units) readout that minimises mean squared error + penalty × |w|²."""
        gram = np.tril(self._gram) + np.tril(self._gram, -1).T
        steps, penalised = gram[0, 0], np.arange(1, len(gram))
        gram[penalised, penalised] += penalty * steps
        readout = np.linalg.solve(gram, self._cross.T).T
        predictions, scores = self._layout.predictions, self._layout.scores
        for rows, left_out in ((predictions, self._unscored), (scores, self._unlabelled)):
            if left_out.any():
                readout[rows] = np.linalg.solve(gram - left_out, self._cross[rows].T).T
        return readout


def _add_gram(gram: np.ndarray, states: np.ndarray) -> None:
    if len(states):
        rows = np.column_stack([np.ones(len(states)), states])
        gram += rows.T @ rows
