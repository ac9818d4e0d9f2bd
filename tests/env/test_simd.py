"""Lanes against NumPy, and groups of automata against single ones."""

import operator

import numba
import numpy as np
import pytest

from helpers import awkward
from tempo_env import get_task, sample
from tempo_env.compiled.simd.branches import any_of, patched
from tempo_env.compiled.simd.lanes import cast, least, total, where
from tempo_env.compiled.simd.memory import put, rows, take
from tempo_env.envs.single import TempoEnv
from tempo_env.envs.vector import TempoVectorEnv
from tempo_env.episodes.stream import Stream

FLOATS = np.array([[-2.5, 0.1, 3, 7, 1e300, -0.0, np.nan, 1], [4, 0.3, 3, -1, 2, 5, 1, np.nan]])
SIGNED = np.array([[-5, 3, 2**40, 0, 7, -1, 9, 9], [2, 3, 1, 5, 60, 4, 0, 9]])
ORDER = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne, min, max]
SUMS = [operator.add, operator.sub, operator.mul]
BITS = [operator.and_, operator.or_, operator.xor, operator.rshift]


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    ("values", "functions"),
    [
        (FLOATS, [*ORDER, *SUMS, operator.truediv]),
        (SIGNED, [*ORDER, *SUMS, *BITS]),
        (SIGNED.astype(np.uint64), [operator.lt, max, operator.mul, operator.rshift]),
    ],
    ids=["float", "signed", "unsigned"],
)
def test_each_lane_gets_what_a_scalar_would(values, functions):
    def in_lanes(function, results):
        def run(values, results):
            put(results, 0, function(take(values, 0, 8), take(values, 8, 8)))

        numba.njit(run)(values, results)
        return results

    for function in functions:
        expected = np.array([function(a, b) for a, b in values.T])
        assert in_lanes(function, np.empty_like(expected)).tobytes() == expected.tobytes(), function


def test_gathers_rows_folds_and_patches_equal_numpy():
    @numba.njit
    def halved(value, times):
        return value / 2**times

    @numba.njit
    def run(records, index, table, found):
        chosen, row = records[take(index, 0, 8)], rows(table, 1, 8)
        put(found[0], 0, chosen.wide + chosen.narrow)
        put(found[1], 0, where(row[0] > row[2], cast(row[1], np.int32), np.floor(-row[1])))
        put(found[2], 0, patched(row[0], chosen.wide > 0, halved, (chosen.wide, chosen.other)))
        row[2] = chosen.wide
        return total(row[0]), least(row[0]), any_of(row[0] > 9), any_of(row[0] > 0)

    generator = np.random.default_rng(0)
    records = np.zeros(5, [("narrow", "u4"), ("other", "u4"), ("wide", "f8")])
    records["narrow"], records["other"], records["wide"] = 7, range(5), [1.5, -2, 3, -4, 5]
    index, table = generator.integers(5, size=8), generator.uniform(-9, 9, (10, 3))
    (a, b, c), before, chosen = table[1:9].T.copy(), table.copy(), records[index]
    found = np.empty((3, 8))
    assert run(records, index, table, found) == pytest.approx((a.sum(), a.min(), False, True))
    assert np.array_equal(found[0], chosen["wide"] + 7)
    assert np.array_equal(found[1], np.where(a > c, np.trunc(b), np.floor(-b)))
    halves = chosen["wide"] / 2 ** chosen["other"]
    assert np.array_equal(found[2], np.where(chosen["wide"] > 0, halves, a))
    before[1:9, 2] = chosen["wide"]
    assert np.array_equal(table, before)


every_kind = pytest.mark.parametrize("kind", ["objects", "walls", "recordings"])


@every_kind
@pytest.mark.parametrize(("controls", "count"), [(False, 32), (True, 37)])
def test_a_group_steps_as_single_envs_do(kind, controls, count):
    if controls and kind == "recordings":  # they have no angle to steer
        controls = ["speed", "distance"]
    task = awkward(kind).with_conditions(controls=controls)
    reward = "category" if kind == "walls" else "joint"
    group = TempoVectorEnv(task, count, reward=reward)
    singles = [TempoEnv(task, reward=reward) for _ in range(count)]
    starts = [env.reset(seed=5 + i)[0] for i, env in enumerate(singles)]
    assert np.array_equal(group.reset(seed=5)[0], starts)
    actions = np.random.default_rng(1).uniform(-1.2, 0.6, (60, *group.action_space.shape))
    actions[actions > 0.55] = 0
    ended = np.zeros(count, bool)
    for action in actions.astype(np.float32):
        seen, rewards, ends, _, info = group.step(np.asfortranarray(action))
        for i, env in enumerate(singles):
            if ended[i]:
                assert np.array_equal(seen[i], env.reset()[0]) and rewards[i] == 0
            else:
                answers = {name: info[name][i] for name in ("target", "label", "last")}
                ours = seen[i], rewards[i], ends[i], False, answers
                np.testing.assert_equal(ours, env.step(action[i]))
        ended = ends


@every_kind
@pytest.mark.parametrize("fixed", [{}, {"angle": 0.4, "distance": -0.3, "speed": 0.5}])
def test_episodes_sampled_together_equal_those_sampled_alone(kind, fixed):
    if kind == "recordings":
        fixed = {name: value for name, value in fixed.items() if name != "angle"}
    task = get_task(awkward(kind), fixed_controls=fixed)
    together, stream = sample(task, 37, seed=2), Stream(task, 2)
    for i, length in enumerate(together.lengths):
        np.testing.assert_equal(vars(together[i : i + 1]), vars(stream.take(1)))
        assert not together.readings[i, length + 1 :].any()
        assert (together.labels[i, length:] == -1).all()
