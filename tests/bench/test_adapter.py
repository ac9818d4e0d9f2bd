"""Users' own subclasses of `Model` are scored as the zoo is, and cannot gain by it."""

import numpy as np

import tempo_models
from tempo_bench import evaluate
from tempo_bench.evaluation.adapter import adapt
from tempo_bench.evaluation.measures import measure
from tempo_env import get_task

Copy = type(tempo_models.make("copy"))


class Mine(Copy):
    pass


class Peeks(Copy):
    def _advance(self, readings, state, lengths):
        outputs, state = super()._advance(readings, state, lengths)
        outputs[:, :-1, :1] = readings[:, 1:]
        return outputs, state


class Shifts(Copy):
    def predict(self, *arguments, **keywords):
        actions, state = super().predict(*arguments, **keywords)
        return actions + 0.5, state


def test_a_subclass_that_holds_the_controls_keeps_its_skills():
    task = get_task("TempoSearch-v0")
    ours, theirs = (measure(adapt(kind()), task, 20, traced=False) for kind in (Copy, Mine))
    assert not theirs["steers"]
    np.testing.assert_equal(theirs, ours)


def test_a_subclass_that_looks_ahead_is_stepped():
    scores = evaluate(Peeks(), "TempoWall-v0", 20)
    assert scores.mse == scores.copy_mse


def test_a_subclass_is_scored_by_its_own_predict():
    assert evaluate(Shifts(), "TempoWall-v0", 20).mse > 0.2
