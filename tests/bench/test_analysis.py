"""Each tool on a system whose answer is known."""

import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from scipy.signal import lfilter
from scipy.special import expit

import tempo_models
from helpers import fitted, small, waves
from tempo_bench import analysis, evaluate
from tempo_bench.analysis import Lesion, plots, stimuli
from tempo_bench.papers.claims import of_mean, of_most
from tempo_bench.report.model_page import write_analysis
from tempo_env import get_task, load_recordings, sample

RANDOM = np.random.default_rng


def wired():
    """h1 relays the reading to the prediction; h2 latches on a high hump; h3 is saturated."""
    model = tempo_models.make("elman-paper", hidden_size=3).fit("TempoWall-v0", 1)
    model.rest = 0  # so that the latch starts open
    model._restore(model._tensors())
    for name, values in {
        "input": [[5], [-40], [0]],
        "bias": [[-3], [20], [90]],
        "recurrent": [[0, 0, 0], [0, 40, 0], [0, 0, 0]],
        "readout": [[5, 0, 0], [0, 10, 0], [0, -10, 0]],
        "readout_bias": [[-1.9], [-5], [5]],
    }.items():
        model.weights()[name].values[:] = values
    return model


def three_sensors():
    return get_task("TempoObjects-v0", sensors=[-20, 0, 20], steps=8)


def test_a_shifted_signal_peaks_at_its_lag():
    x = RANDOM(0).normal(size=(4, 500))
    y = np.roll(x, 7, axis=1)
    x[0, 300:] = np.nan
    found = analysis.cross_correlogram(x, y)
    assert found.lags[found.values.argmax()] == 7 and found.values.max() > 0.97
    direct = np.corrcoef(x[1, :-3], y[1, 3:])[0, 1]
    assert analysis.cross_correlogram(x[1], y[1], 3).values[-1] == pytest.approx(direct, abs=0.01)


@pytest.mark.parametrize(("memory", "shape"), [(0, (1, 2000)), (0.95, (1, 2000)), (0.5, (50, 40))])
def test_the_band_holds_unrelated_signals_95_times_in_100(memory, shape):
    signals = lfilter([1], [1, -memory], RANDOM(1).normal(size=(400, 2, *shape)))
    signals += 3 * RANDOM(2).normal(size=(400, 2, shape[0], 1))  # as a label does, in each episode
    found = [analysis.cross_correlogram(x, y, 0) for x, y in signals]
    assert 0.02 < np.mean([abs(one.values) > one.band for one in found]) < 0.08


def test_principal_components_recover_a_tilted_ellipse():
    turns = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    flat = np.column_stack([2 * np.cos(turns), np.sin(turns)])
    space = analysis.phase_space(flat @ np.linalg.qr(RANDOM(0).normal(size=(6, 2)))[0].T + 5, 2)
    assert space.explained == pytest.approx([0.8, 0.2])
    np.testing.assert_allclose(abs(space.points), abs(flat), atol=1e-9)


def test_special_inputs_and_transients_show_the_latch():
    found = analysis.respond(wired(), stimuli.spikes(1, 0.36, every=10, steps=15))
    assert (found["h2"] > 0.5).tolist() == [False] * 9 + [True] * 6
    assert found["h1"] == pytest.approx(expit(5 * found["input"] - 3), abs=1e-5)
    assert stimuli.sine(1, 2, 4, 3).tolist() == pytest.approx([1, 3, 1])
    assert stimuli.ramp(0, 1, 3).tolist() == [0, 0.5, 1]
    paths = analysis.switch_transients(wired(), "TempoWall-v0").paths
    assert paths["low humps", "high humps"][[0, -1], 1] == pytest.approx([0, 1], abs=0.01)


def test_lesions_find_each_units_job_and_leave_the_model_alone():
    model, units = wired(), [Lesion(source=f"h{i}") for i in (1, 2, 3)]
    before = evaluate(model, "TempoWall-v0", 50)
    table = analysis.lesion_sweep(model, "TempoWall-v0", units).set_index("lesion")
    assert table.loc["unit h1", "prediction_rank"] == table.loc["unit h2", "category_rank"] == 1
    assert table.loc["unit h1", "accuracy_drop"] == table.loc["unit h2", "mse_rise"] == 0
    assert not table.loc["unit h3", ["mse_rise", "accuracy_drop"]].any()
    assert evaluate(model, "TempoWall-v0", 50) == before
    cut = analysis.lesion(model, Lesion("readout", "score low humps", "h2")).weights()["readout"]
    assert cut.values[:, 1].tolist() == [0, 10, 0]
    with pytest.raises(ValueError, match="no weight matches"):
        analysis.lesion(model, Lesion(source="h9"))


@pytest.mark.filterwarnings("error::FutureWarning")
@pytest.mark.parametrize("name", ["lstm", "esn", "rnnpb", "gru", "transformer", "recurrent-ppo"])
def test_without_any_unit_the_output_ignores_the_past(name):
    size = fitted(name).hidden_size
    model = analysis.lesion(fitted(name), *(Lesion(source=f"h{i + 1}") for i in range(size)))
    last = model.run([[0.2, 0.9, 0.5], [0.7, 0.1, 0.5]])[:, -1]
    assert last[0] == pytest.approx(last[1], abs=1e-6)


@pytest.mark.parametrize("name", ["mingru", "lru", "mamba", "deltanet"])
def test_a_lesion_of_a_unit_that_only_feeds_the_readout_takes_away_its_share(name):
    model, readings = fitted(name), RANDOM(0).random((2, 9))
    damaged = analysis.lesion(model, Lesion(source="h3"))
    hidden = model.states(readings)["hidden"]
    assert np.array_equal(damaged.states(readings)["hidden"], hidden)
    lost = (model.run(readings) - damaged.run(readings))[..., 0]
    assert abs(np.corrcoef(lost.ravel(), hidden[..., 2].ravel())[0, 1]) > 0.9999


def test_a_hinton_squares_area_is_its_weight():
    axes = Figure().add_subplot()
    plots.hinton(axes, wired().weights()["input"])
    areas = [np.ptp(path.vertices, axis=0).prod() for path in axes.collections[0].get_paths()]
    assert np.divide(areas, areas[1]) == pytest.approx([5 / 40, 1, 0])
    assert [label.get_text() for label in axes.get_yticklabels()] == ["h1", "h2", "h3"]


def test_a_bistable_unit_has_two_stable_points_and_one_between():
    def step(x, t):
        return np.tanh(2 * x)

    starts = np.linspace(-1.1, 1, 9)[:, None]
    points = sorted(analysis.fixed_points(step, starts), key=lambda point: point.state[0])
    assert [point.kind for point in points] == ["stable", "unstable", "stable"]
    assert [point.state[0] for point in points] == pytest.approx([-0.9575, 0, 0.9575], abs=1e-4)
    expected = -1 / np.log([2 * (1 - 0.9575**2), 2])
    assert [point.time_constants[0] for point in points[:2]] == pytest.approx(expected, rel=0.01)
    assert [one.kind for one in analysis.attractors(step, starts)] == ["fixed point"] * 2
    assert analysis.fixed_points(lambda x, t: x + 0.01, starts) == []


def test_a_fixed_point_is_found_at_the_end_of_a_slow_curved_valley():
    def step(x, t):
        return np.column_stack([0.9998 * x[:, 0], np.sin(3 * x[:, 0])])

    (point,) = analysis.fixed_points(step, [[5, 0]])
    assert point.state == pytest.approx([0, 0], abs=1e-3)
    assert point.time_constants[0] == pytest.approx(5000, rel=0.01)


def rotation(period, gain=1.0):
    def step(x, t):
        z = (x[:, 0] + 1j * x[:, 1]) * np.exp(2j * np.pi / period)
        z = z * gain if gain != 1 else z / abs(z) ** 0.5
        return np.column_stack([z.real, z.imag])

    return step


@pytest.mark.parametrize("period", [7, 12.345, 10 * 2**0.5])
def test_a_rotation_is_a_limit_cycle_with_its_period(period):
    (found,) = analysis.attractors(rotation(period), [[0.3, 0], [2, 0]])
    assert found.kind == "limit cycle" and found.period == pytest.approx(period, rel=1e-3)
    assert found.exponent == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("step", [rotation(8, 0.999), lambda x, t: x + 0.01, lambda x, t: 3 * x])
def test_what_still_drifts_is_not_called_a_cycle(step):
    assert [one.kind for one in analysis.attractors(step, [[1, 0]])] == ["unsettled"]


def test_the_logistic_map():
    starts = RANDOM(0).uniform(0.1, 0.9, (4, 1))
    assert analysis.lyapunov(lambda x, t: 4 * x * (1 - x), starts) == pytest.approx(
        np.log(2), abs=0.01
    )
    assert analysis.attractors(lambda x, t: 4 * x * (1 - x), starts)[0].kind == "chaotic"
    (cycle,) = analysis.attractors(lambda x, t: 3.2 * x * (1 - x), starts)
    assert (cycle.period, cycle.exponent) == pytest.approx((2, np.log(0.16) / 2), abs=1e-3)


def test_the_wired_latch_is_bistable_when_driven_and_settles_in_closed_loop():
    model = wired()
    starts = analysis.visited_states(model, "TempoWall-v0", 24)
    points = analysis.fixed_points(analysis.driven(model, 1.0), starts[:, :-1])
    assert sorted(p.state[1].round() for p in points if p.kind == "stable") == [0, 1]
    for found in analysis.attractors(analysis.closed_loop(model), starts, 300):
        reading = found.orbit[-1, -1]
        assert reading == pytest.approx(expit(5 * expit(5 * reading - 3) - 1.9), abs=1e-4)


def test_probes_read_what_is_there_and_nothing_from_noise():
    x, y = RANDOM(0).normal(size=(2, 200, 60)), RANDOM(1).normal(size=(2, 200))
    assert analysis.linear_probe(x[0], x[0, :, 3], x[1], x[1, :, 3]) == pytest.approx(1)
    assert analysis.linear_probe(x[0], y[0], x[1], y[1]) < 0
    table = analysis.probe(wired(), "TempoWall-v0", 40).set_index("variable")
    assert table.loc["label", "from_state"] > 0.93 > 0.8 > table.loc["label", "from_reading"]
    assert table.loc["posterior", "from_state"] > 0.8 and table.loc["speed", "from_state"] < 0.1
    assert "phase (4 per lap)" in table.index and np.isnan(table.loc["distance", "from_state"])


def test_neighbourhoods_survive_a_linear_map_but_not_a_shuffle():
    points = RANDOM(0).random((200, 3))
    assert analysis.neighbourhood_preservation(points, points @ RANDOM(1).random((3, 3))) == 1
    assert analysis.neighbourhood_preservation(points, points[::-1]) < 0.06


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "missing"), [("wired", 0), ("rnnpb", 0), ("copy", 5)])
def test_the_page_has_every_tool_or_says_what_is_missing(name, missing, tmp_path):
    task = get_task("TempoWall-v0", steps=16) if name == "wired" else three_sensors()
    model = wired() if name == "wired" else small(name).fit(task, 33)
    write_analysis(model, task, tmp_path / "page.html", "<b>")
    page = (tmp_path / "page.html").read_text()
    assert page.count("Missing:") == missing and ">nan<" not in page and "<b>" not in page
    assert page.count("<h2") == 7 + (name == "rnnpb")
    assert (">reading 3<" in page) == (name == "rnnpb")  # the lesion of a sensor


def test_each_sensor_has_its_own_signals():
    task = three_sensors()
    model, batch = small("lstm").fit(task, 33), sample(task, 3, seed=0, split="test")
    signals, actions = analysis.activity(model, task, 3), model.run(batch.readings[:, :-1])
    response = analysis.respond(model, batch.readings[1, :-1])
    for i in range(3):
        assert signals[f"input {i + 1}"] == pytest.approx(batch.readings[:, :-1, i])
        assert signals[f"target {i + 1}"] == pytest.approx(batch.readings[:, 1:, i])
        assert signals[f"prediction {i + 1}"] == pytest.approx(actions[..., i])
        assert response[f"prediction {i + 1}"] == pytest.approx(actions[1, :, i], abs=1e-6)
        assert signals[f"score {task.label_names[i]}"] == pytest.approx(actions[..., 3 + i])
    assert analysis.respond(model, stimuli.ramp(0, 1, 3))["input 3"].tolist() == [0, 0.5, 1]
    assert stimuli.spikes([0, 1], 2, every=2, steps=3).tolist() == [[0, 1], [2, 2], [0, 1]]
    with pytest.raises(ValueError, match="3 sensor"):
        analysis.respond(model, np.zeros((5, 2)))


def test_a_sensors_lesion_hides_that_sensor_alone():
    model = small("elman").fit(three_sensors(), 33)
    damaged, readings = analysis.lesion(model, Lesion(source="reading 2")), np.full((3, 4, 3), 0.5)
    readings[1, :, 1] = readings[2, :, 2] = 0.9
    usual, second_changed, third_changed = damaged.states(readings)["hidden"]
    assert np.array_equal(usual, second_changed) and not np.allclose(usual, third_changed)


class Decaying(torch.nn.Module):
    """Unit i is h ← decay·h + input i, whose time constant is known."""

    TIME_CONSTANTS = (20.0, 5.0, 2.0)

    def __init__(self, n_inputs, n_outputs):
        super().__init__()
        self.decay = torch.exp(-1 / torch.tensor(self.TIME_CONSTANTS))
        self.readout = torch.nn.Linear(3, n_outputs)

    def forward(self, inputs, state=None):
        state, states = inputs.new_zeros(len(inputs), 3) if state is None else state, []
        for step in inputs.unbind(1):
            state = self.decay * state + 0.1 * step
            states.append(state)
        return self.readout(torch.stack(states, 1)), state


def test_a_linear_module_with_state_gives_its_time_constants_and_closed_loop():
    task = three_sensors()
    model = tempo_models.from_torch(Decaying).fit(task, 33)
    starts, readings = analysis.visited_states(model, task, 4), [0.5, 0.55, 0.6]
    (point,) = analysis.fixed_points(analysis.driven(model, readings), starts[:, :3])
    assert point.kind == "stable"
    assert point.time_constants == pytest.approx(Decaying.TIME_CONSTANTS, rel=0.01)
    settled = analysis.respond(model, stimuli.level(readings, 400))
    assert point.state == pytest.approx([settled[f"h{i}"][-1] for i in (1, 2, 3)], abs=1e-3)

    seen, step = sample(task, 2, seed=0).readings, analysis.closed_loop(model)
    states = np.hstack([model.state_vectors(seen[:, :-1]), seen[:, -1]])
    expected = model.generate(seen, 2)[:, -1].clip(0, 1)
    assert step(step(states, 0), 1)[:, 3:] == pytest.approx(expected, abs=1e-5)
    with pytest.raises(ValueError, match="state_size"):
        analysis.fixed_points(analysis.driven(model, 0.5), starts[:, :-1])


def test_a_lesion_that_would_not_reach_the_weights_is_refused():
    class HalfPrecision(torch.nn.Linear):
        def __init__(self, n_inputs, n_outputs):
            super().__init__(n_inputs, n_outputs, dtype=torch.bfloat16)

        def forward(self, inputs):
            return super().forward(inputs.bfloat16())

    model = tempo_models.from_torch(HalfPrecision).fit("TempoWall-v0", 1)
    with pytest.raises(analysis.Unavailable, match="cannot be changed"):
        analysis.lesion(model, Lesion("weight"))


def test_an_envs_own_split_is_used():
    env, model = gym.make("TempoWall-v0", split="validation", steps=16), wired()
    readings = sample(env, 4, seed=0).readings[:, :-1]
    assert analysis.activity(model, env, 4)["input"] == pytest.approx(readings)
    (harmless,) = analysis.lesion_sweep(model, env, [Lesion(source="h3")], 4)["mse"]
    assert harmless == evaluate(model, env, 4).mse != evaluate(model, get_task(env), 4).mse
    own, usual = (analysis.probe(model, e, 4, variables=("phase",)) for e in (env, get_task(env)))
    assert own["from_state"][0] != usual["from_state"][0]


def test_one_long_recording_does_not_pad_the_others():
    series, labels = waves(400)
    long = 30 * np.sin(0.3 * np.arange(20_000))
    task = load_recordings(waves(seed=1), ([*series, long], [*labels, "slow"]))
    model = small("elman").fit(task, 33)
    tracemalloc.start()
    signals, table = analysis.activity(model, task, 401), analysis.probe(model, task, 401)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 401 * len(long)  # the bytes of one padded signal
    alone = analysis.respond(model, task.units.readings(long))["h1"]
    assert np.isfinite(signals["h1"]).sum() == len(long) + sum(map(len, series))
    first = np.flatnonzero(np.isfinite(signals["h1"]).all(axis=1))[0]
    assert signals["h1"][first:].ravel()[: len(long)] == pytest.approx(alone, abs=1e-4)
    assert "posterior" not in set(table["variable"])
    assert "no ideal observer" in table.attrs["missing"]["posterior"]


def test_a_claims_interval_covers_the_mean_with_few_seeds():
    claims = [of_mean("", "", "", seeds, 0) for seeds in RANDOM(0).normal(size=(1000, 4))]
    assert np.mean([c.low < 0 < c.high for c in claims]) == pytest.approx(0.95, abs=0.02)


def test_verdicts_follow_the_interval():
    values = RANDOM(0).normal(1, 0.1, 20)
    verdicts = [of_mean("", "", "", values, above).verdict for above in (0.8, 1, 1.2)]
    assert verdicts == ["holds", "unclear", "fails"]
    verdicts = [of_most("", "", "", np.arange(20) < count).verdict for count in (15, 14, 6, 5)]
    assert verdicts == ["holds", "unclear", "unclear", "fails"]
