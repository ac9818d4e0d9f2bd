"""How the RNNPB infers its parametric biases (PB): a Gauss-Newton step after each reading.

An episode has one search for each label, which starts from that label's learnt PB. Beside each
search's network run P copies with the PB nudged along each axis. Their differences from it are the
slopes, by the PB, of its hidden state and of its predictions. A search is a row of float64::

    | begun | misfit | shift (P) | evidence (P × P) | expected (1 + P, C) | hidden (1 + P, H) |

`shift` leads from the learnt PB to the search's own. `misfit` and `evidence` are the loss and its
curvature, summed with forgetting.
"""

from typing import Any, NamedTuple

import numpy as np

from tempo_env.compiled import inline, kernel

NUDGE = 0.01  # of a PB, for the slopes by it
JITTER = 0.2  # on the PB in training, so that the space around each learnt vector has a meaning

BEGUN, MISFIT, SHIFT = range(3)


class SearchLayout(NamedTuple):
    """The sizes P, C and H, and where the later parts of a search's row begin."""

    pb_size: int
    channels: int
    units: int
    evidence: int
    expected: int
    hidden: int
    size: int


def search_layout(pb_size: int, channels: int, units: int) -> SearchLayout:
    """The layout for these sizes."""
    evidence = SHIFT + pb_size
    expected = evidence + pb_size**2
    hidden = expected + (1 + pb_size) * channels
    size = hidden + (1 + pb_size) * units
    return SearchLayout(pb_size, channels, units, evidence, expected, hidden, size)


@inline
def _solve(system: Any) -> None:
    """Turn the last column of [A | b] into A⁻¹·b. A is positive definite, so needs no pivoting."""
    for i in range(len(system)):
        for k in range(len(system), i - 1, -1):
            system[i, k] /= system[i, i]
        for j in range(len(system)):
            for k in range(len(system), i - 1, -1):
                system[j, k] -= (j != i) * system[j, i] * system[i, k]


@inline
def _find_move(
    at: SearchLayout, search: Any, readings: Any, change: Any, kept: float, system: Any
) -> None:
    """Add the new errors to a search's sums, and leave its step in the last column of `system`."""
    size, expected, evidence = at.pb_size, search[at.expected :], search[at.evidence :]
    search[MISFIT] *= kept
    for p in range(size):
        system[p, size] = -(1 - kept) * search[SHIFT + p] / JITTER**2
        for q in range(size):
            evidence[p * size + q] *= kept
    for c in range(at.channels):
        error = (readings[c] - expected[c]) / change[c] * search[BEGUN]
        # The loss is 4·ln(1 + error²/4): an edge a step early says little of the pattern.
        surprise, scale = error**2 / 4, NUDGE * change[c]
        search[MISFIT] += 4 * np.log1p(surprise)
        for p in range(size):
            weighted = (
                (expected[(1 + p) * at.channels + c] - expected[c]) / scale * 2 / (1 + surprise)
            )
            system[p, size] += weighted * error
            for q in range(size):
                slope = (expected[(1 + q) * at.channels + c] - expected[c]) / scale
                evidence[p * size + q] += weighted * slope
    for p in range(size):
        for q in range(size):
            system[p, q] = evidence[p * size + q] + (p == q) / JITTER**2
    _solve(system)


@kernel
def descend(
    layout: Any,
    learnt: Any,
    mean: Any,
    spread: Any,
    change: Any,
    kept: float,
    readings: Any,
    searches: Any,
    system: Any,
    inputs: Any,
    hidden: Any,
) -> None:
    """Move each search's PB down its error, and write its networks' next `inputs` and `hidden`."""
    at = SearchLayout(*layout)  # numba is slow to tell the type of a named tuple that it is given
    network, size = 0, at.pb_size
    for i in range(len(searches)):
        for label in range(len(learnt)):
            search = searches[i, label]
            _find_move(at, search, readings[i], change, kept, system)
            before = search[at.hidden :]
            for p in range(size):
                search[SHIFT + p] += system[p, size]
            for copy in range(1 + size):
                state, row = hidden[network, 0], inputs[network, 0]
                own = before[copy * at.units :]
                for unit in range(at.units):
                    state[unit] = own[unit]
                for p in range(size):  # the hidden state moves along with the PB
                    nudged, move = before[(1 + p) * at.units :], system[p, size] / NUDGE
                    for unit in range(at.units):
                        state[unit] += move * (nudged[unit] - before[unit])
                    row[at.channels + p] = (
                        learnt[label, p] + search[SHIFT + p] + NUDGE * (copy == 1 + p)
                    )
                for c in range(at.channels):
                    row[c] = (readings[i, c] - mean[c]) / spread[c]
                network += 1


@inline
def _softmin(costs: Any) -> None:
    least, total = np.inf, 0.0
    for cost in costs:
        least = min(least, cost)
    for k in range(len(costs)):
        costs[k] = np.exp(least - costs[k])
        total += costs[k]
    for k in range(len(costs)):
        costs[k] /= total


@kernel
def conclude(
    layout: Any,
    learnt: Any,
    change: Any,
    readings: Any,
    outputs: Any,
    hidden: Any,
    searches: Any,
    shares: Any,
    found: Any,
) -> None:
    """Store the networks' step, and add the searches' weighted mean to `found`, which is zeros.

    A row of `found` is the predictions, each label's score, the PB and the hidden state.
    """
    at = SearchLayout(*layout)
    network, labels = 0, len(learnt)
    for i in range(len(searches)):
        for label in range(labels):
            shares[label] = searches[i, label, MISFIT]
        _softmin(shares)
        scores, pb = found[i, at.channels : at.channels + labels], found[i, at.channels + labels :]
        mean_state = pb[at.pb_size :]
        for label in range(labels):
            search, share = searches[i, label], shares[label]
            search[BEGUN] = 1
            for copy in range(1 + at.pb_size):
                expected = search[at.expected + copy * at.channels :]
                state = search[at.hidden + copy * at.units :]
                for c in range(at.channels):
                    expected[c] = readings[i, c] + change[c] * outputs[network, 0, c]
                for unit in range(at.units):
                    state[unit] = hidden[network, 0, unit]
                network += 1
            state = search[at.hidden :]
            for c in range(at.channels):
                found[i, c] += share * search[at.expected + c]
            for p in range(at.pb_size):
                pb[p] += share * (learnt[label, p] + search[SHIFT + p])
            for unit in range(at.units):
                mean_state[unit] += share * state[unit]
        for label in range(labels):
            for p in range(at.pb_size):
                scores[label] += (pb[p] - learnt[label, p]) ** 2
        _softmin(scores)
