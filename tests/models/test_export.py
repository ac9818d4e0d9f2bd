"""An exported step gives the model's actions, where Tempo is not imported."""

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

import tempo_models
from helpers import fitted, python, small
from tempo_env import sample

READINGS = sample("TempoObjects-v0", 5, seed=9, steps=12).inputs
NETWORKS = [
    "elman-paper",
    "elman",
    "leaky",
    "lstm-paper",
    "lstm",
    "esn",
    "gru",
    "mingru",
    "lru",
    "mamba",
    "deltanet",
]


class StartsAtOne(nn.Module):
    def __init__(self, n_inputs, n_outputs):
        super().__init__()
        self.cell, self.head = nn.LSTMCell(n_inputs, 4), nn.Linear(4, n_outputs)

    def forward(self, inputs, state=None):
        state, hidden = state or (inputs.new_ones(inputs.shape[0], 4),) * 2, []
        for x in inputs.unbind(1):
            state = self.cell(x, state)
            hidden.append(state[0])
        return self.head(torch.stack(hidden, dim=1)), state


def stepped(step, size, readings=READINGS):
    state, actions = np.zeros((len(readings), size), np.float32), []
    for now in readings.swapaxes(0, 1):
        action, state = step(now.copy(), state)
        actions.append(action)
    return np.stack(actions, axis=1)


def in_numpy(step):
    return lambda *arrays: [part.numpy() for part in step(*map(torch.from_numpy, arrays))]


@pytest.mark.parametrize("name", NETWORKS)
def test_the_plain_step_is_the_network(name):
    step = tempo_models.export(fitted(name))
    actions = stepped(in_numpy(step), step.state_size)
    np.testing.assert_allclose(actions, fitted(name).run(READINGS), atol=1e-4)


def test_an_onnx_file_runs_with_several_sensors(tmp_path):
    conditions = {"steps": 12, "sensors": [-20, 20]}
    readings = sample("TempoObjects-v0", 5, seed=9, **conditions).inputs
    for model in (small("mamba", layers=1), tempo_models.from_torch(StartsAtOne)):
        model.fit("TempoObjects-v0", 65, **conditions)
        size = tempo_models.export(model, tmp_path / "step.onnx").state_size
        session = onnxruntime.InferenceSession(tmp_path / "step.onnx")

        def step(now, state, session=session):
            return session.run(None, {"readings": now, "state": state})

        np.testing.assert_allclose(stepped(step, size, readings), model.run(readings), atol=1e-4)


def test_a_torch_file_runs_without_tempo(tmp_path):
    size = tempo_models.export(fitted("lstm"), tmp_path / "step.pt2").state_size
    printed = python(
        f"""
import sys, torch
step = torch.export.load("step.pt2").module()
action, state = step(torch.tensor([[0.6]]), torch.zeros(1, {size}))
assert not any(name.startswith("tempo_") for name in sys.modules)
print(*step(torch.tensor([[0.5]]), state)[0][0].tolist())
""",
        cwd=tmp_path,
    )
    expected = fitted("lstm").run([[0.6, 0.5]])[0, 1]
    assert [float(word) for word in printed.split()] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", ["transformer", "rnnpb", "resonator", "memoryless"])
def test_what_is_not_one_network_of_fixed_size_is_refused(name):
    with pytest.raises(ValueError, match="cannot be exported"):
        tempo_models.export(fitted(name))
