"""Comparing two models, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from typer.testing import CliRunner

import tempo_models
from helpers import fitted, small, waves
from tempo_bench import analysis, evaluate
from tempo_bench.cli import app
from tempo_env import get_task, load_recordings
from tempo_models.plugins.sources import class_from_file

RANDOM = np.random.default_rng
MODULE = """
import torch

class Net(torch.nn.Sequential):
    def __init__(self, n_inputs, n_outputs):
        super().__init__(torch.nn.Linear(n_inputs, 3), torch.nn.Linear(3, n_outputs))
"""


def filtered(poles, inputs):
    """(episodes, time, units): unit i is h ← pole i·h + input."""
    return np.dstack([lfilter([1 - abs(pole)], [1, -pole], inputs, axis=1) for pole in poles])


def test_cka_is_1_under_rotation_and_scaling_and_0_for_independent_signals():
    x, y = RANDOM(0).normal(size=(2, 200, 150))
    rotation = np.linalg.qr(RANDOM(1).normal(size=(170, 150)))[0]
    assert analysis.linear_cka(x, 7 * x @ rotation.T + 3) == pytest.approx(1)
    assert abs(analysis.linear_cka(x, y)) < 0.03  # the biased estimator gives 0.43
    tall = RANDOM(2).normal(size=(20_000, 4))
    assert analysis.linear_cka(tall, tall[:, :1]) == pytest.approx((1 / 4) ** 0.5, abs=0.02)
    assert np.isnan(analysis.linear_cka(x, np.full((200, 2), 0.1)))


def test_the_dynamical_distance_ignores_the_basis_and_the_inputs_rhythm():
    inputs = RANDOM(0).normal(size=(10, 100, 1)) + 3 * np.sin(np.arange(100) / 3)[:, None]
    pole = 0.8 * np.exp(0.5j)
    turning = filtered([pole], inputs)
    states = np.dstack([filtered([0.95, -0.3], inputs), turning.real, turning.imag])
    wider = (states @ RANDOM(1).normal(size=(4, 9)) + 2).astype(np.float32)
    ours, theirs = (analysis.dynamic_modes(one, inputs) for one in (states, wider))
    assert analysis.dynamical_distance(ours, [0.95, -0.3, pole, pole.conjugate()]) < 1e-6
    assert analysis.dynamical_distance(ours, theirs) < 1e-4
    assert not len(analysis.dynamic_modes(2 * inputs + 1, inputs))
    # One unit shows both time constants only through its delays.
    mixed = states[..., :2].sum(axis=2, keepdims=True)
    assert analysis.dynamic_modes(mixed, inputs) == pytest.approx([0.95, -0.3])


def test_the_dynamical_distance_sees_time_constants_that_cka_does_not():
    inputs = filtered([0.995], RANDOM(0).normal(size=(4, 2000, 1)))
    fast, slow = filtered([0.2], inputs), filtered([0.8], inputs)
    assert analysis.linear_cka(fast.reshape(-1, 1), slow.reshape(-1, 1)) > 0.95
    modes = [analysis.dynamic_modes(states, inputs) for states in (fast, slow)]
    assert analysis.dynamical_distance(*modes) == pytest.approx(0.6)


def test_two_modes_that_swap_ranks_hardly_change_the_distance():
    assert analysis.dynamical_distance([0.9, -0.89], [0.89, -0.9], modes=1) == pytest.approx(0.01)
    assert analysis.dynamical_distance([0.9, 0.5], [0.9]) == pytest.approx(0.25)


def test_a_model_is_like_itself_but_not_in_other_episodes():
    model = fitted("elman")
    found = analysis.compare(model, model, episodes=40)
    same, shuffled = found.similarity.set_index("pair").to_numpy()[:2]
    assert same == pytest.approx([1, 0]) and shuffled[0] < 0.5
    task = model.record.task.rebuild()
    assert list(found.scores["mse"]) == [evaluate(model, task, 40).mse] * 2
    alone = analysis.probe(model, task, 40)["from_state"]
    np.testing.assert_array_equal(found.probes["B"], alone)


def test_models_with_different_sensors_see_the_same_episodes():
    several = small("lstm", hidden_size=4).fit(
        "TempoObjects-v0", 33, steps=[8, 12, 17], sensors=[-1, 0, 1]
    )
    found = analysis.compare(fitted("elman"), several, episodes=20, sensor_noise=0)
    label = found.probes.set_index("variable").loc["posterior"]
    assert np.isfinite(label["A"]) and np.isfinite(label["B"])
    assert found.similarity["cka"][0] > found.similarity["cka"][1] + 0.3


@pytest.mark.parametrize("kind", ["recordings", "controls"])
def test_probes_have_the_same_targets_and_episodes_for_every_model(kind):
    task = load_recordings(waves(40)) if kind == "recordings" else get_task("TempoSearch-v0")
    held = {"fixed_controls": {task.conditions.controls[0]: 0.7}} if kind == "controls" else {}
    models = [small("elman").fit(task, 33), small("esn").fit(task, 33, seed=3, **held)]
    variables = ("label", "phase", "speed", "distance")
    tables = [analysis.probe(model, task, 20, variables=variables) for model in models]
    pd.testing.assert_frame_equal(*(table.drop(columns="from_state") for table in tables))


def test_the_phases_cycle_is_the_shapes_even_for_a_model_that_sees_nothing():
    model = small("elman").fit("TempoWall-v0", 1)
    blind = analysis.lesion(model, analysis.Lesion("input"))
    table = analysis.probe(blind, "TempoWall-v0", 5, variables=("phase",))
    assert table["variable"][0] == "phase (4 per lap)"


def test_the_command_compares_two_files_or_says_why_not(tmp_path, monkeypatch):
    def analyze(line):
        return CliRunner().invoke(app, ["analyze", *line.split()], catch_exceptions=False)

    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(MODULE)
    own = tempo_models.from_torch(class_from_file("net.py:Net"))
    for name, model in {"a": small("elman"), "b": own, "c": small("copy")}.items():
        model.fit("TempoWall-v0", 33, steps=8).save(name)
    small("copy").fit("TempoWall-v0", steps=9).save("slower")
    fitted("elman").save("objects")

    analyze("a b --module net.py:Net")
    page = (tmp_path / "a-vs-b.html").read_text()
    assert page.count("<h2") == 3 and "Missing" not in page and ">nan<" not in page
    analyze("c slower -c steps=8")
    assert "copy has no hidden states" in (tmp_path / "c-vs-slower.html").read_text()
    for line, cause in {
        "a slower": "do not share a task: steps",
        "a objects": "do not share a task: .* labels",
        "a b": "--module",
        "a c --module net.py:Net": "takes no --module",
        "a c --out c": "input",
        "a b --module net.py:Net --out net.py": "input",
    }.items():
        with pytest.raises(ValueError, match=cause):
            analyze(line)
