"""A ridge readout, accumulated in memory that does not grow with the data."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tempo_env.compiled import inline, kernel
from tempo_env.episodes.stream import Batch
from tempo_models.base.scaling import Scaling, scaled_change
from tempo_models.engine import scan
from tempo_models.engine.lanes import LANES, aligned, scratch, store
from tempo_models.engine.products import correlate
from tempo_models.engine.runs import Scan

WINDOW = 64  # steps of tape held at a time


@inline
def _set_targets(
    tape: Any,
    state_at: int,
    units: int,
    targets: Any,
    at: int,
    block: Any,
    t: int,
    readings: Any,
    following: Any,
    labels: Any,
    lengths: Any,
    change: float,
) -> None:
    """Write one step's targets, and blank the state of the lanes that have no such step."""
    for lane in range(LANES):
        if lane < len(block) and t < lengths[block[lane]]:
            i = block[lane]
            wanted = scaled_change(change, readings[i, t], following[i, t])
            targets[at * LANES + lane] = 0 if np.isnan(wanted) else wanted
            targets[(at + 1 + labels[i, t]) * LANES + lane] = 1
        else:
            for row in range(state_at, state_at + 1 + units):
                tape[np.uint64(row * LANES + lane)] = 0


@kernel
def _accumulate(
    memory: Any,
    start: int,
    size: int,
    block: Any,
    readings: Any,
    following: Any,
    labels: Any,
    lengths: Any,
    change: float,
    work: Any,
    gram: Any,
    cross: Any,
) -> None:
    """Add xxᵀ (its lower half) and yxᵀ over one block's tape, for x = (1, state)."""
    tape, targets = memory[aligned(memory) :], work[aligned(work) :]
    outputs, units, steps = len(cross), len(gram) - 1, lengths[block[0]]
    for first in range(0, steps, scan.CHUNK):
        count, state_at = min(scan.CHUNK, steps - first), start + (first + 1) * size + 1
        for row in range(count * outputs):
            store(targets, row, 0)
        for t in range(count):
            _set_targets(
                tape,
                state_at + t * size,
                units,
                targets,
                t * outputs,
                block,
                first + t,
                readings,
                following,
                labels,
                lengths,
                change,
            )
        correlate(tape, state_at, size, tape, state_at, size, count, gram, True)
        correlate(targets, 0, outputs, tape, state_at, size, count, cross, False)


class Ridge:
    """The sums from which a reservoir's readout is solved. They are totalled in float64."""

    def __init__(self, units: int, outputs: int) -> None:
        self._gram, self._cross = np.zeros((1 + units, 1 + units)), np.zeros((outputs, 1 + units))
        self._unscored = np.zeros_like(self._gram)  # the part of it from steps without a target

    def add(self, reservoir: Scan, scaling: Scaling, batch: Batch) -> None:
        """Drive the reservoir with a batch, one block of lanes at a time so as to stay in cache."""
        for _ in self.traced(reservoir, scaling, batch, wanted=False):
            pass

    def traced(
        self, reservoir: Scan, scaling: Scaling, batch: Batch, *, wanted: bool = True
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Like `add`, yielding on the way the episode of each of some steps, and its state."""
        order, gaps = np.argsort(-batch.lengths, kind="stable"), batch.scored is not None
        sums, readout, own = reservoir.weights
        reservoir = reservoir._replace(weights=scan.Weights(sums, readout[:0], own))
        work = scratch(scan.CHUNK * len(self._cross))
        layout = reservoir.tape_rows(0), scan.slot_rows(reservoir.cell, 1, reservoir.units)
        for top in range(0, len(batch), LANES):
            block, state = batch[order[top : top + LANES]], None
            parts: Any = block.readings[:, :-1], block.targets, block.labels
            for start in range(0, block.labels.shape[1], WINDOW):
                readings, targets, labels = (p[:, start : start + WINDOW].copy() for p in parts)
                lengths = np.minimum(np.maximum(block.lengths - start, 0), WINDOW)
                inputs = scaling.inputs(readings)
                run = reservoir.forward(inputs, state, lengths, keep=True, trace=gaps or wanted)
                data = readings, targets, labels, lengths, scaling.change
                _accumulate(run.tape, *layout, run.order, *data, work, self._gram, self._cross)
                if gaps:
                    states = run.trace[np.isnan(targets) & (labels >= 0), 0]
                    rows = np.column_stack([np.ones(len(states)), states])
                    self._unscored += rows.T @ rows
                if wanted:
                    yield np.repeat(order[top : top + LANES], lengths), run.trace[labels >= 0, 0]
                state = run.state

    def solve(self, penalty: float) -> np.ndarray:
        """The (outputs, 1 + units) readout that minimises mean squared error + penalty × |w|²."""
        gram = np.tril(self._gram) + np.tril(self._gram, -1).T
        weights = np.arange(1, len(gram))  # the bias is not penalised
        gram[weights, weights] += penalty * gram[0, 0]
        readout = np.linalg.solve(gram, self._cross.T).T
        if self._unscored.any():
            readout[0] = np.linalg.solve(gram - self._unscored, self._cross[0])
        return readout
