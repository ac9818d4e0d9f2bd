"""What must hold for every model of the zoo."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from stable_baselines3.common.evaluation import evaluate_policy

import tempo_models
from helpers import fitted, python, small, stepped
from tempo_bench import evaluate
from tempo_env import Task, Wall, sample
from tempo_env.sb3 import make_vec_env

ZOO = tempo_models.names()
SHORT = {"steps": [8, 12, 17]}
READINGS = sample("TempoObjects-v0", 3, seed=9, steps=12).readings[:, :-1]

every_model = pytest.mark.parametrize("name", ZOO)


@every_model
def test_stepping_equals_the_whole_sequence(name):
    np.testing.assert_allclose(
        stepped(fitted(name), READINGS), fitted(name).run(READINGS), atol=2e-5
    )


@every_model
def test_later_readings_and_padding_leave_earlier_outputs_alone(name):
    model, changed = fitted(name), READINGS.copy()
    changed[:, 6:] = 0.5
    expected = model.run(READINGS)[:, :6]
    np.testing.assert_allclose(model.run(changed)[:, :6], expected, atol=1e-6)
    np.testing.assert_allclose(model.run(READINGS, [6, 12, 9])[:, :6], expected, atol=2e-5)


@every_model
def test_an_episode_after_another_equals_it_alone(name):
    model, state, actions = fitted(name), None, []
    rows = np.array([np.append(READINGS[0, :5], READINGS[1, :7]), READINGS[2]])
    for t in range(12):
        action, state = model.predict(rows[:, t, None], state, [t in (0, 5), t == 0])
        actions.append(action)
    alone, actions = model.run(READINGS), np.stack(actions, axis=1)
    np.testing.assert_allclose(actions[0, 5:], alone[1, :7], atol=2e-5)
    np.testing.assert_allclose(actions[1], alone[2], atol=2e-5)


@every_model
def test_scores_do_not_depend_on_the_batch_size(name):
    scores = [
        evaluate(fitted(name), "TempoObjects-v0", 101, batch_size=n, steps=[3, 5])
        for n in (1, 7, 64)
    ]
    for other in scores[1:]:
        assert other.mse == pytest.approx(scores[0].mse, rel=1e-4)
        assert other.step_accuracy == scores[0].step_accuracy


@every_model
def test_a_seed_gives_one_model_and_leaves_global_generators_alone(name):
    expected = fitted(name).run(READINGS)
    before = np.random.get_state()[1].copy(), torch.get_rng_state()
    again = small(name).fit("TempoObjects-v0", 65, seed=0, **SHORT)
    assert np.array_equal(again.run(READINGS), expected)
    assert np.array_equal(before[0], np.random.get_state()[1])
    assert torch.equal(before[1], torch.get_rng_state())
    if again.learns:
        assert not np.array_equal(
            again.fit("TempoObjects-v0", 65, 1, **SHORT).run(READINGS), expected
        )


def test_every_model_loads_in_a_new_process(tmp_path):
    np.save(tmp_path / "readings.npy", READINGS)
    for name in ZOO:
        fitted(name).save(tmp_path / name)
    python(
        """
import numpy as np, tempo_models
for name in tempo_models.names():
    model = tempo_models.load(name)
    assert model.label_names == ["square", "thick cross", "thin cross"]
    np.save(name, model.run(np.load("readings.npy")))
""",
        cwd=tmp_path,
    )
    for name in ZOO:
        assert np.array_equal(np.load(tmp_path / f"{name}.npy"), fitted(name).run(READINGS)), name


@every_model
def test_a_pickled_model_acts_alike(name):
    expected = stepped(fitted(name), READINGS)
    assert np.array_equal(stepped(pickle.loads(pickle.dumps(fitted(name))), READINGS), expected)


@every_model
def test_a_constant_signal_stays_finite(name):
    flat = Task({label: Wall.from_levels([1]) for label in "ab"}, steps=6, sensor_noise=0)
    assert np.isfinite(evaluate(small(name).fit(flat, 65), flat, 10).mse)


@pytest.mark.parametrize("name", [name for name in ZOO if not name.startswith("ideal")])
def test_closed_loop_feeds_each_prediction_back(name):
    generated = fitted(name).generate(READINGS, 4)
    whole = np.hstack([READINGS, generated[:, :-1].clip(0, 1)])
    np.testing.assert_allclose(fitted(name).run(whole)[:, -4:, 0], generated, atol=1e-4)


@every_model
def test_states_and_weights_are_named(name):
    model = fitted(name)
    assert all(values.shape[:2] == READINGS.shape for values in model.states(READINGS).values())
    assert ("hidden" in model.states(READINGS)) == (
        bool({"hidden_size", "oscillators"} & set(model.settings))
    )
    for values, rows, columns in model.weights().values():
        assert values.shape == (len(rows), len(columns))


@pytest.mark.parametrize(
    "name", ["elman-paper", "leaky", "lstm-paper", "lstm", "esn", "gru", "mamba"]
)
def test_the_transition_is_the_network(name):
    model = fitted(name)
    states = model.state_vectors(READINGS, [2, 2, 2])
    assert states.shape == (3, model.state_size)
    for column in READINGS.T[2:]:
        states, predictions = model.transition(states, column[:, None])
    np.testing.assert_allclose(predictions, model.run(READINGS)[:, -1, :1], atol=1e-5)


@every_model
def test_it_runs_in_sb3s_evaluate_policy(name):
    envs = make_vec_env("TempoObjects-v0", 2, seed=0, steps=8, reward="prediction")
    returns = evaluate_policy(fitted(name), envs, 2, warn=False, return_episode_rewards=True)[0]
    readings = np.vstack([sample("TempoObjects-v0", 1, seed=s, steps=8).readings for s in (0, 1)])
    errors = (fitted(name).run(readings[:, :-1])[..., 0] - readings[:, 1:]) ** 2
    assert returns == pytest.approx(-errors.sum(axis=1), rel=1e-3)


@every_model
def test_a_setting_cannot_change_after_fitting(name):
    for setting, value in fitted(name).settings.items():
        with pytest.raises(AttributeError, match=f"{setting} cannot be changed"):
            setattr(fitted(name), setting, value)


@every_model
def test_a_state_of_another_kind_of_model_is_refused(name):
    observations = READINGS[:, :1]
    own = fitted(name).predict(observations)[1]
    for other in ZOO:
        state = fitted(other).predict(observations)[1]
        if (state.dtype, state.shape) != (own.dtype, own.shape):
            with pytest.raises(ValueError, match="state must be"):
                fitted(name).predict(observations, state)


def test_fitting_in_threads_gives_each_seeds_model():
    def actions(name):
        return small(name).fit("TempoObjects-v0", 65, seed=0, **SHORT).run(READINGS)

    names = ["lstm", "rnnpb", "gru", "recurrent-ppo", "transformer", "esn"] * 2
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(actions, names))
    for name, result in zip(names, results, strict=True):
        assert np.array_equal(result, fitted(name).run(READINGS)), name


@every_model
def test_misuse_names_the_cause(name):
    with pytest.raises(ValueError, match="not fitted"):
        small(name).predict([0.5])
    with pytest.raises(ValueError, match="finite"):
        fitted(name).predict([np.nan])
    with pytest.raises(ValueError, match="no setting 'size'"):
        tempo_models.make(name, size=3)
    if fitted(name).learns:
        with pytest.raises(ValueError, match=r"3 categories.*has 2"):
            evaluate(fitted(name), "TempoWall-v0")


CHANGES = {
    "hidden_size": 4, "learning_rate": 0.1, "temperature": 2, "objective": "prediction",
    "batch_size": 8, "window": 4, "activation": "logistic", "spectral_radius": 0.5,
    "leak_rate": 0.5, "input_scale": 0.1, "bias_scale": 0.1, "feedback": 0.1, "ridge": 0.1,
    "pb_size": 3, "memory": 2,
    "layers": 3, "bins": 4, "pooled_ridge": 9,
    "oscillators": 2, "thresholds": 2, "gamma": 0.5, "log_std_init": 0,
    "n_envs": 4, "n_steps": 8, "n_epochs": 2, "particles": 9000,
    "schedule": "constant", "optimizer": "SGD", "weight_decay": 0.5, "expansion": 1, "modes": 2,
    "r_min": 0.9, "r_max": 0.5, "max_phase": 0.3, "heads": 1, "negative_eigenvalues": False,
    "reflections": 2,
}  # fmt: skip
# The RNNPB only ever predicts; `confidence` acts on active envs; `keep` has its own test.
OTHERS = ("elman-paper", "recurrent-ppo")  # they learn more slowly, and have tests of their own
EXEMPT = {("rnnpb", "objective"), ("ideal-active", "confidence"), ("elman-paper", "keep")}


@every_model
def test_every_setting_changes_something(name):
    for setting in fitted(name).settings:
        if setting not in ("device", "parameters") and (name, setting) not in EXEMPT:
            value = (
                "category" if (name, setting) == ("elman-paper", "objective") else CHANGES[setting]
            )
            changed = small(name, **{setting: value}).fit("TempoObjects-v0", 65, seed=0, **SHORT)
            assert not np.array_equal(changed.run(READINGS), fitted(name).run(READINGS)), setting


@pytest.mark.parametrize(
    "name",
    [name for name in ZOO if "learning_rate" in small(name).settings and name not in OTHERS]
    + ["esn", "resonator"],
)
def test_it_learns_the_wall(name):
    model = tempo_models.make(name).fit("TempoWall-v0", 10_000, steps=[16, 24])
    scores = evaluate(model, "TempoWall-v0", 300, steps=[16, 24])
    assert scores.final_accuracy > 0.95 and scores.mse < 0.9 * scores.copy_mse


def test_the_papers_network_learns_the_wall():
    models = tempo_models.make("elman-paper").fit_seeds("TempoWall-v0", range(5), 200_000)
    assert np.median([evaluate(model, "TempoWall-v0").final_accuracy for model in models]) > 0.95


def test_the_papers_network_keeps_its_best_check_or_its_last():
    for keep, choose in (("best", min), ("last", lambda errors: errors[-1])):
        model = tempo_models.make("elman-paper", learning_rate=20, objective="category", keep=keep)
        errors = [1 - p["step_accuracy"] for p in model.fit("TempoWall-v0", 300).history]
        kept = 1 - evaluate(model, "TempoWall-v0", 256, split="validation").step_accuracy
        assert kept == choose(errors) and min(errors) < errors[-1]
