"""The kernels with bounds checking, on awkward sizes and at both lane widths.

numba and Tempo read these settings once, so each `run_*` function gets a process of its own.
"""

import os
import pickle

import numpy as np
import pytest

import tempo_models
from helpers import ROOT, awkward, python
from tempo_env import get_task, sample
from tempo_env.compiled import kernel, subroutine
from tempo_env.compiled.simd.branches import patched
from tempo_env.compiled.simd.groups import grouped, member, together
from tempo_env.compiled.simd.lanes import total
from tempo_env.compiled.simd.memory import put, rows, take
from tempo_env.compiled.simd.registers import LANES, _lane_count, load, load_rows, store
from tempo_env.envs.single import TempoEnv
from tempo_env.envs.vector import TempoVectorEnv
from tempo_env.episodes.batch import NO_LABEL, Batch
from tempo_models.base.scaling import Scaling
from tempo_models.cells import elman, leaky, lstm_paper
from tempo_models.engine.cell import Weights
from tempo_models.engine.runs import Scan
from tempo_models.graphs import network as graphs
from tempo_models.graphs.graph import Graph
from tempo_models.graphs.parts import dense
from tempo_models.training.loss import loss_gradient
from tempo_models.training.online import OnlineLearner
from tempo_models.training.ridge import Ridge

SENSORS = [-90, 0, 35]


def in_process(function, **settings):
    """What one of this file's functions returns, with bounds checking unless that is turned off."""
    # Unoptimised code compiles sooner. LLVM can abort on it for a particular processor, though.
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0", "NUMBA_CPU_NAME": "generic"}
    code = "import pickle, test_kernels\n"
    code += f"print(pickle.dumps(test_kernels.{function.__name__}()).hex())"
    printed = python(code, cwd=ROOT / "tests", env=os.environ | checked | settings)
    return pickle.loads(bytes.fromhex(printed))


def play(task):
    """Take a task through the single env, the vector env and the sampler."""
    generator = np.random.default_rng(0)
    for count in (1, 16, 19):
        single, vector = TempoEnv(task, reward="joint"), TempoVectorEnv(task, count, reward="joint")
        assert np.array_equal(single.reset(seed=1)[0], vector.reset(seed=1)[0][0])
        ended = False
        for actions in generator.uniform(-1.2, 0.6, (80, *vector.action_space.shape)).astype("f4"):
            if ended:
                expected, ended = single.reset()[0], False
            else:
                expected, _, ended, _, _ = single.step(actions[0])
            assert np.array_equal(vector.step(actions)[0][0], expected)
    assert np.array_equal(sample(task, 19, seed=2)[:8].signal, sample(task, 8, seed=2).signal)


def run_envs():
    variants = [
        {},
        {"sensors": SENSORS},
        {"controls": True},
        {"controls": ["speed", "angle", "distance", "answer"], "sensors": np.linspace(-90, 90, 32)},
    ]
    for kind in ("objects", "walls"):
        for conditions in variants:
            play(awkward(kind).with_conditions(**conditions))
    for controls in (False, ["speed", "answer"]):
        play(awkward("recordings").with_conditions(controls=controls))
    sample(awkward("walls"), 1)  # so few are played one at a time


def test_the_step_stays_within_its_arrays():
    in_process(run_envs)


def uneven_batch(layout, episodes):
    """Episodes that end on either side of the kernels' chunks, with gaps in targets and labels."""
    generator = np.random.default_rng(episodes)
    lengths = np.resize([65, 1, 32, 0, 33, 64, 7, 16, 17], episodes)
    inside = np.arange(lengths.max()) < lengths[:, None]
    labels = generator.integers(NO_LABEL, layout.categories, size=inside.shape)
    signal = generator.random((episodes, lengths.max() + 1, layout.channels), np.float32)
    scored = inside & (generator.random(inside.shape) < 0.8)
    return Batch(signal, np.where(inside, labels, NO_LABEL), lengths, np.empty(episodes), scored)


def random_weights(cell, layout, units):
    generator = np.random.default_rng(units)
    gates = (len(cell.gates) * units, layout.channels + 1 + units)
    shapes = gates, (layout.output_size, 1 + units), (units,)
    return Weights(*(generator.uniform(-0.3, 0.5, shape).astype("f4") for shape in shapes))


def through_time(cell, layout, units, batch):
    """The results of the scan, the loss and the backward pass."""
    scan = Scan(cell, random_weights(cell, layout, units))
    run = scan.forward(batch.inputs, None, batch.lengths, keep=True, trace=True)
    np.testing.assert_equal(scan.advance(batch.inputs, None, batch.lengths), run[:2])
    arrays = batch.inputs, batch.channel_targets, batch.labels, batch.lengths
    d_outputs = loss_gradient(run.outputs, *arrays, np.ones(layout.channels), (0.01, 0.02))
    d_weights, d_inputs, d_state = scan.backward(run, d_outputs, run.state / 9, by_inputs=True)
    return run.outputs, run.state, run.trace, d_outputs, *d_weights, d_inputs, d_state


def ridge_readout(layout, units, batch):
    ridge = Ridge(units, layout)
    reservoir = Scan(leaky.CELL, random_weights(leaky.CELL, layout, units))
    ridge.add(reservoir, Scaling.identity(layout.channels), batch)
    return ridge.solve(0.1)


def learnt_online(layout, count):
    """The weights of the first and the last of `count` networks, which see unlike episodes."""
    networks = [random_weights(elman.CELL, layout, 3) for _ in range(count)]
    lessons = [[uneven_batch(layout, 1)]] * (count - 1) + [[uneven_batch(layout, 4)] * 2]
    OnlineLearner(networks, layout, 0.1, 1.0, predicts=True).learn(lessons)
    return *networks[0], *networks[-1]


def through_a_graph(name, layout, batch, **settings):
    """The results of a layered network, with a tape and without."""
    graph = Graph(layout.channels, np.random.default_rng(0))
    graph.activity["hidden"] = hidden = tempo_models.make(name, **settings)._hidden(graph)
    network, results = graphs.GraphNetwork(graph, dense(graph, "readout", hidden, 3)), []
    for graphs.TAPE_ROWS in (0, 2**30):
        run = network.forward(batch.inputs, None, batch.lengths, keep=True)
        results += run.outputs, run.state, network.backward(run, run.outputs / 999)
    stepped = network.stepper(len(batch))(batch.inputs[:, :1].copy(), run.state)
    return *results, *stepped, network.activity(batch.inputs, batch.lengths)["hidden"]


def run_networks():
    results = []
    for sensors in (None, SENSORS):
        layout = get_task("TempoObjects-v0", sensors=sensors).layout
        for episodes, units in [(1, 1), (9, 3), (16, 8), (35, 13)]:
            batch = uneven_batch(layout, episodes)
            for cell in (leaky.CELL, lstm_paper.CELL):  # unlike in gates, state and readout
                results += through_time(cell, layout, units, batch)
            results.append(ridge_readout(layout, units, batch))
    for name in ("gru", "lru", "mamba", "deltanet"):  # between them they use every instruction
        results += through_a_graph(name, layout, uneven_batch(layout, 19), hidden_size=6)
    for count in (1, 3, LANES):
        results += learnt_online(layout, count)

    scan = Scan(leaky.CELL, random_weights(leaky.CELL, layout, 3))
    run = scan.forward(batch.inputs, keep=True)
    with pytest.raises(IndexError):  # the check can fail, by a single row
        scan.backward(run._replace(tape=run.tape[:-LANES]), run.outputs)
    return LANES, results


def test_the_networks_stay_within_their_arrays_and_agree_at_both_widths():
    narrow_lanes, narrow = in_process(run_networks, TEMPO_LANES="8")
    wide_lanes, wide = in_process(run_networks, TEMPO_LANES="16")
    assert (narrow_lanes, wide_lanes) == (8, 16)
    for one, other in zip(narrow, wide, strict=True):  # sums over lanes differ in their order
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-4, equal_nan=False)


def test_a_lane_width_that_does_not_exist_is_refused(monkeypatch):
    monkeypatch.setenv("TEMPO_LANES", "12")
    with pytest.raises(ValueError, match="TEMPO_LANES must be 8 or 16"):
        _lane_count()


TAKE, PUT, LOAD, STORE, LOAD_ROWS, ROWS, COLUMN, GATHER, SCATTER, MEMBER, PATCHED = range(11)


@subroutine
def sum_of_four(values, first):
    return total(take(values, first, 4))


@kernel
def reach(access, values, table, groups, indices):
    """Reach memory in one of the ways that the SIMD layer has, at indices[0]."""
    index, lanes = indices[0], take(indices, 0, 4)
    if access == TAKE:
        put(values, 0, take(values, index, 4))
    elif access == PUT:
        put(values, index, lanes)
    elif access == LOAD:
        store(values, 0, load(values, index))
    elif access == STORE:
        store(values, index, 1)
    elif access == LOAD_ROWS:
        store(values, 0, load_rows(values, index, 2, 2)[1])
    elif access == ROWS:
        rows(table, index, 4)[0] = lanes
    elif access == COLUMN:
        rows(table, 1, 4)[index] = lanes
    elif access == GATHER:
        put(values, 0, values[lanes])
    elif access == SCATTER:
        values[lanes] = lanes
    elif access == MEMBER:
        member(together(groups[1]), index).value = 1
    elif access == PATCHED:
        put(values, 0, patched(0.0, lanes != 0, sum_of_four, (values, lanes)))


def run_overruns():
    """For each way, which of four indices raise: −1, 0, the last that fits, and the next."""
    # The arrays are the middles of larger ones, so an unchecked overrun harms nothing.
    size = 5 * LANES
    values, table = np.zeros(3 * size, "f4")[size:-size], np.zeros((30, 3))[10:20]
    groups = grouped(np.dtype([("value", "f8")]), 48)
    last_fitting = {TAKE: size - 4, PUT: size - 4, LOAD: 4, STORE: 4, LOAD_ROWS: 2, ROWS: 6}
    last_fitting |= {COLUMN: 2, GATHER: size - 1, SCATTER: size - 1, MEMBER: 15, PATCHED: size - 4}

    def raises(access, index):
        try:
            reach(access, values, table, groups, np.array([index, 0, 0, 0]))
        except IndexError:
            return True
        return False

    return [[raises(way, i) for i in (-1, 0, last, last + 1)] for way, last in last_fitting.items()]


def test_every_overrun_is_caught_though_unchecked_code_is_in_the_cache(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert not np.any(in_process(run_overruns, NUMBA_BOUNDSCHECK="0", **cache))
    assert list(tmp_path.rglob("*.nbc"))
    assert in_process(run_overruns, **cache) == [[True, False, False, True]] * 11
