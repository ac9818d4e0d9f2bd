"""A ridge readout, accumulated in memory that does not grow with the data."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tempo_env.compiled import inline, kernel
from tempo_env.compiled.simd.registers import LANES, aligned, scratch, store
from tempo_env.episodes.batch import NO_LABEL, Batch
from tempo_env.tasks.layout import Layout
from tempo_models.base.scaling import Scaling, scaled_change
from tempo_models.engine import scan
from tempo_models.engine.products import add_outer_products
from tempo_models.engine.runs import Scan

WINDOW = 64  # steps of tape held at a time


class _Steps(NamedTuple):
    """A window of some episodes."""

    readings: Any
    targets: Any
    labels: Any
    lengths: Any


@inline
def _set_targets(steps: _Steps, episode: Any, t: int, change: Any, cells: Any) -> None:
    """Write a step's scaled changes and one-hot label down a lane, whose first cell is given."""
    channels = len(change)
    for channel in range(channels):
        reading, target = steps.readings[episode, t, channel], steps.targets[episode, t, channel]
        wanted = scaled_change(change[channel], reading, target)
        cells[np.uint64(channel * LANES)] = 0 if np.isnan(wanted) else wanted
    if steps.labels[episode, t] != NO_LABEL:
        cells[np.uint64((channels + steps.labels[episode, t]) * LANES)] = 1


@kernel
def _accumulate(
    memory: Any,
    first_slot: int,
    slot_rows: int,
    block: Any,
    steps: _Steps,
    change: Any,
    work: Any,
    gram: Any,
    cross: Any,
) -> None:
    """Add xxᵀ (its lower half) and yxᵀ over one block's tape, for x = (1, state)."""
    tape, targets = memory[aligned(memory)], work[aligned(work)]
    outputs, longest, channels = len(cross), steps.lengths[block[0]], len(change)
    for first in range(0, longest, scan.CHUNK):
        count = min(scan.CHUNK, longest - first)
        x = first_slot + (first + 1) * slot_rows + channels  # a step's result is in the next slot
        for row in range(count * outputs):
            store(targets, row, 0)
        for t in range(count):
            for lane in range(LANES):
                if lane < len(block) and first + t < steps.lengths[block[lane]]:
                    cells = targets[t * outputs * LANES + lane :]
                    _set_targets(steps, block[lane], first + t, change, cells)
                else:  # this lane has no such step, so its x must add nothing
                    for row in range(x + t * slot_rows, x + t * slot_rows + len(gram)):
                        tape[np.uint64(row * LANES + lane)] = 0
        add_outer_products((tape, x, slot_rows), (tape, x, slot_rows), count, gram, True)
        add_outer_products((targets, 0, outputs), (tape, x, slot_rows), count, cross, False)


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
        """Like `add`, yielding on the way the episode of each of some steps, and its state."""
        order = np.argsort(-batch.lengths, kind="stable")
        is_unlabelled = np.count_nonzero(batch.labels != NO_LABEL) < batch.lengths.sum()
        has_gaps = batch.scored is not None or is_unlabelled
        sums, readout, own = reservoir.weights
        reservoir = reservoir._replace(weights=scan.Weights(sums, readout[:0], own))
        work = scratch(scan.CHUNK * len(self._cross))
        slots = (
            reservoir.tape_rows(0),
            scan.slot_rows(reservoir.cell, reservoir.inputs, reservoir.units),
        )
        for top in range(0, len(batch), LANES):
            block, state = batch[order[top : top + LANES]], None
            parts: Any = block.inputs, block.channel_targets, block.labels
            for start in range(0, block.labels.shape[1], WINDOW):
                readings, targets, labels = (p[:, start : start + WINDOW].copy() for p in parts)
                lengths = np.minimum(np.maximum(block.lengths - start, 0), WINDOW)
                inputs, traces = scaling.inputs(readings), has_gaps or wanted
                run = reservoir.forward(inputs, state, lengths, keep=True, trace=traces)
                steps, totals = (
                    _Steps(readings, targets, labels, lengths),
                    (self._gram, self._cross),
                )
                _accumulate(run.tape, *slots, run.order, steps, scaling.change, work, *totals)
                if traces:
                    inside = block.inside[:, start : start + WINDOW]
                    states = run.trace[inside, 0]
                if has_gaps:
                    _add_gram(self._unscored, states[np.isnan(targets[inside, 0])])
                    _add_gram(self._unlabelled, states[labels[inside] == NO_LABEL])
                if wanted:
                    yield np.repeat(order[top : top + LANES], lengths), states
                state = run.state

    def solve(self, penalty: float) -> np.ndarray:
        """The (outputs, 1 + units) readout that minimises mean squared error + penalty × |w|²."""
        gram = np.tril(self._gram) + np.tril(self._gram, -1).T
        weights = np.arange(1, len(gram))  # the bias is not penalised
        gram[weights, weights] += penalty * gram[0, 0]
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
