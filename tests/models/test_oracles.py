"""The compiled code against plain torch, ReservoirPy and closed forms."""

import numpy as np
import pytest
import torch
from reservoirpy.nodes import Reservoir
from torch import sigmoid

import tempo_models
from tempo_env import sample
from tempo_models.base.seeding import seeded
from tempo_models.cells import elman, leaky, lstm, lstm_paper
from tempo_models.engine.module import ScanModule
from tempo_models.linear_rnnpb import LinearRNNPB, periodic_matrix
from tempo_models.training.loss import loss_gradient

SIGMA = 1.3


def plain_elman(z, before, unit_parameter):
    return (sigmoid(SIGMA * z),) * 3


def plain_leaky(z, potential, unit_parameter):
    tau = 1 + unit_parameter.exp()
    potential = (1 - 1 / tau) * potential + z / tau
    return sigmoid(SIGMA * potential), sigmoid(SIGMA * potential), potential


def plain_paper_lstm(z, potential, unit_parameter):
    gate, candidate, out = sigmoid(SIGMA * z).chunk(3, dim=1)
    potential = potential + gate * candidate
    return out * sigmoid(SIGMA * potential), potential, potential


def plain_lstm(z, cell, unit_parameter):
    i, f, g, o = z.chunk(4, dim=1)
    cell = sigmoid(f) * cell + sigmoid(i) * g.tanh()
    return sigmoid(o) * cell.tanh(), sigmoid(o) * cell.tanh(), cell


@pytest.mark.parametrize(("batch", "units"), [(1, 1), (5, 3), (37, 21)])
@pytest.mark.parametrize(
    ("cell", "plain"),
    [
        (elman, plain_elman),
        (leaky, plain_leaky),
        (lstm_paper, plain_paper_lstm),
        (lstm, plain_lstm),
    ],
)
def test_outputs_and_gradients_equal_autograd(cell, plain, batch, units):
    torch.manual_seed(0)
    module, steps = ScanModule(cell.CELL, 2, 3, units, SIGMA), 19
    inputs, lengths = (
        torch.randn(batch, steps, 2, requires_grad=True),
        torch.randint(1, 20, (batch,)),
    )
    inside = (torch.arange(steps) < lengths[:, None])[..., None]
    fed = memory = torch.zeros(batch, units)
    one, expected = torch.ones(batch, 1), []
    for t in range(steps):
        z = torch.cat([inputs[:, t], one, fed], dim=1) @ module.sums.T
        hidden, fed, memory = plain(z, memory, module.own)
        expected.append(torch.cat([one, hidden], dim=1) @ module.readout.T)
    both = module.unroll(inputs, None, lengths.numpy())[0], torch.stack(expected, dim=1) * inside
    torch.testing.assert_close(*both, atol=1e-5, rtol=1e-4)
    wanted, by = (
        [inputs, *(p for p in module.parameters() if p.requires_grad)],
        torch.randn(both[0].shape),
    )
    gradients = [torch.autograd.grad(outputs, wanted, by) for outputs in both]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_lstm_equals_torchs_given_the_same_weights():
    model = tempo_models.make("lstm", hidden_size=9).fit("TempoWall-v0", 200)
    weights = {name: torch.tensor(matrix.values) for name, matrix in model.weights().items()}
    peer = torch.nn.LSTM(1, 9, batch_first=True)
    values = weights["input"], weights["recurrent"], weights["bias"][:, 0], torch.zeros(36)
    peer.load_state_dict(dict(zip(peer.state_dict(), values, strict=True)))
    readings = sample("TempoWall-v0", 4, seed=0, steps=50).readings
    hidden, (_, cell) = peer(torch.from_numpy(model.scaling.inputs(readings[..., None])))
    states = model.states(readings)
    np.testing.assert_allclose(states["hidden"], hidden.detach(), atol=1e-5)
    np.testing.assert_allclose(states["cell"][:, -1], cell[0].detach(), atol=1e-4)


def test_the_loss_gradient_equals_autograd_and_ignores_padding():
    batch = sample("TempoObjects-v0", 6, seed=0, steps=[5, 40])
    outputs, inside = torch.randn(*batch.labels.shape, 4, requires_grad=True), batch.inside
    change = torch.tensor(np.diff(batch.readings) / 0.1)[inside]
    loss = 2 * ((outputs[inside][:, 0] - change) ** 2).mean()
    loss += 3 * torch.nn.functional.cross_entropy(
        outputs[inside][:, 1:], torch.tensor(batch.labels[inside])
    )
    targets = np.where(inside, batch.targets, np.float32(99))[..., None]
    ours = loss_gradient(
        outputs.detach().numpy(),
        batch.inputs,
        targets,
        batch.labels,
        batch.lengths,
        np.array([0.1]),
        np.array([2, 3]) / inside.sum(),
    )
    np.testing.assert_allclose(ours, torch.autograd.grad(loss, outputs)[0], atol=1e-6)


@pytest.mark.parametrize("objective", ["both", "category"])
def test_the_papers_updates_equal_autograd(objective):
    conditions = {"steps": [7, 20], "presentations_per_episode": 2}
    model = tempo_models.make("elman-paper", learning_rate=0.3, objective=objective, keep="last")
    model.fit("TempoObjects-v0", 12, seed=3, **conditions)
    generator = np.random.default_rng(3)
    sums, readout = (
        torch.tensor(generator.uniform(-0.5, 0.5, shape), requires_grad=True)
        for shape in ((3, 5), (4, 4))
    )
    optimiser, one = torch.optim.SGD([sums, readout], 0.3), torch.ones(1, dtype=torch.float64)
    batch = sample("TempoObjects-v0", 6, seed=3, **conditions)
    for readings, labels in zip(torch.tensor(batch.readings), batch.labels, strict=True):
        hidden = torch.full([3], 0.5)
        for t, label in enumerate(labels[labels >= 0]):
            hidden = sigmoid(sums @ torch.cat([readings[t, None], one, hidden.detach()]))
            wanted = torch.cat([readings[t + 1, None], torch.eye(3)[label]])
            errors = sigmoid(readout @ torch.cat([one, hidden])) - wanted
            optimiser.zero_grad()
            (errors[int(objective == "category") :] ** 2 / 2).sum().backward()
            optimiser.step()
    np.testing.assert_allclose(model._tensors()["sums"], sums.detach(), atol=2e-5)
    np.testing.assert_allclose(model._tensors()["readout"], readout.detach(), atol=2e-5)


def test_seeds_side_by_side_equal_one_at_a_time():
    model = tempo_models.make("elman-paper")
    together = model.fit_seeds("TempoWall-v0", range(18), 100)
    for seed in (0, 5, 17):
        np.testing.assert_equal(
            together[seed]._tensors(), model.fit("TempoWall-v0", 100, seed)._tensors()
        )


def test_esn_states_equal_reservoirpys_and_its_readout_is_the_ridge_solution():
    model = tempo_models.make("esn", hidden_size=30, leak_rate=0.4, ridge=1e-3)
    batch = sample("TempoWall-v0", 40, seed=0, steps=300)
    weights = {
        name: m.values for name, m in model.fit("TempoWall-v0", 40, steps=300).weights().items()
    }
    assert abs(np.linalg.eigvals(weights["recurrent"])).max() == pytest.approx(0.95, abs=1e-4)
    peer = Reservoir(
        W=weights["recurrent"], Win=weights["input"], bias=weights["bias"][:, 0], lr=0.4
    )
    states = model.states(batch.readings[:, :-1])["hidden"]
    np.testing.assert_allclose(
        states[0], peer.run(model.scaling.inputs(batch.inputs)[0]), atol=1e-5
    )
    x = states.reshape(-1, 30).astype(float)
    y = np.column_stack(
        [np.diff(batch.readings).ravel() / model.scaling.change, np.eye(2)[batch.labels.ravel()]]
    )
    x -= x.mean(axis=0)
    expected = np.linalg.solve(x.T @ x / len(x) + 1e-3 * np.eye(30), x.T @ y / len(x))
    np.testing.assert_allclose(weights["readout"], expected.T, atol=3e-3)


def test_esn_feedback_is_its_own_output():
    model = tempo_models.make("esn", hidden_size=6, feedback=0.1, leak_rate=1).fit(
        "TempoWall-v0", 50
    )
    w = {name: matrix.values for name, matrix in model.weights().items()}
    readings, hidden = sample("TempoWall-v0", 1, seed=0).readings, np.zeros((6, 1))
    for value in model.scaling.inputs(readings[..., None])[0]:
        output = w["readout"] @ hidden + w["readout_bias"]
        hidden = np.tanh(
            w["input"] * value + w["bias"] + w["recurrent"] @ hidden + w["feedback"] @ output
        )
    np.testing.assert_allclose(model.states(readings)["hidden"][0, -1], hidden[:, 0], atol=1e-4)


def test_the_rnnpb_generates_each_wall_from_its_pb_and_infers_the_pb_with_weights_frozen():
    model = tempo_models.make("rnnpb").fit("TempoWall-v0", 30_000, steps=16, translation_noise=0)
    humps = model.generate_from(model.pb, 16, cue=[1, 1]).min(axis=1)
    assert humps == pytest.approx([0.36, 0.68], abs=0.08)
    before, batch = model._tensors()["sums"].copy(), sample("TempoWall-v0", 20, seed=1, steps=16)
    inferred = model.states(batch.readings)["pb"][:, -1]
    nearest = np.linalg.norm(inferred[:, None] - model.pb, axis=2).argmin(axis=1)
    assert np.mean(nearest == batch.labels[:, 0]) >= 0.9
    assert np.array_equal(before, model._tensors()["sums"])


def test_the_linear_rules_take_the_steps_of_equations_41_and_43():
    generator = np.random.default_rng(0)
    true, guess = periodic_matrix(generator.normal(size=(3, 3))), generator.normal(size=(4, 4))
    states = LinearRNNPB(true).states(generator.normal(size=4), 4)
    np.testing.assert_allclose(states[4], states[0], atol=1e-9)
    outer, model = np.outer(states[0], states[0]), LinearRNNPB(guess)
    model.learn_output(states[:2], 0.1)
    np.testing.assert_allclose(model.transition[0] - guess[0], -0.1 * outer @ (guess[0] - true[0]))
    model.transition[0] = true[0]
    model.learn_context(states[:3], 0.1)
    step = -0.1 * np.outer(true[0, 1:], true[0, 1:]) @ (guess[1:] - true[1:]) @ outer
    np.testing.assert_allclose(model.transition[1:] - guess[1:], step)


def test_a_state_crosses_windows_after_other_episodes_have_ended():
    with seeded(0):
        module = ScanModule(lstm.CELL, 1, 2, 3)
    inputs, lengths, state = torch.ones(3, 12, 1), np.array([12, 2, 7]), None
    for start in (0, 4, 8):
        state = module.unroll(inputs[:, :4], state, np.clip(lengths - start, 0, 4))[1]
    assert torch.equal(state, module.unroll(inputs, None, lengths)[1])


def test_the_ridge_readout_does_not_depend_on_its_window(monkeypatch):
    def readout(window):
        monkeypatch.setattr("tempo_models.training.ridge.WINDOW", window)
        model = tempo_models.make("esn", hidden_size=9).fit("TempoWall-v0", 40, steps=[20, 100])
        return model.weights()["readout"].values

    assert np.array_equal(readout(32), readout(128))
