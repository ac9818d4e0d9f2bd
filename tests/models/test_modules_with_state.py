"""A module that takes and returns its state is stepped, and analysed, as a compiled cell is."""

import numpy as np
import pytest
import torch
from torch import nn

import tempo_models
from helpers import stepped
from tempo_env import sample

READINGS = sample("TempoWall-v0", 3, seed=9, steps=12).readings[:, :-1]


class Nested(nn.Module):
    """Its state has a learnt start, and real, complex and whole numbers."""

    steps_seen = 0

    def __init__(self, n_inputs, n_outputs):
        super().__init__()
        self.start, self.head = nn.Parameter(torch.ones(3)), nn.Linear(5, n_outputs)

    def forward(self, inputs, state=None):
        Nested.steps_seen += inputs.shape[1]
        if state is None:
            zeros = inputs.new_zeros(len(inputs), 1)
            state = self.start + zeros, (zeros.cfloat(), zeros.long())
        (leaky, (turning, count)), features = state, []
        for x in inputs.unbind(1):
            leaky, turning, count = 0.8 * leaky + x, (0.6 + 0.6j) * turning + x, count + 1
            features.append(torch.cat([leaky, turning.imag, 1 / count], dim=1))
        return self.head(torch.stack(features, dim=1)), (leaky, (turning, count))


class Growing(nn.Module):
    def __init__(self, n_inputs, n_outputs):
        super().__init__()
        self.head = nn.Linear(n_inputs, n_outputs)

    def forward(self, inputs, state=None):
        past = inputs if state is None else torch.cat([state, inputs], dim=1)
        return self.head(past.cumsum(dim=1))[:, -inputs.shape[1] :], past


class Forgets(Growing):
    def forward(self, inputs, state=None):
        return self.head(inputs.cumsum(dim=1)), inputs[:, -1]


class LayersFirst(Growing):
    def forward(self, inputs, state=None):
        return self.head(inputs), inputs[None, :, -1]


@pytest.mark.parametrize("module", [Nested, Growing])
def test_stepping_restarts_and_closed_loop_equal_whole_passes(module):
    model = tempo_models.from_torch(module).fit("TempoWall-v0", 64, steps=12)
    whole = model.run(READINGS)
    np.testing.assert_allclose(stepped(model, READINGS), whole, atol=1e-5)

    state = model.predict(READINGS[:, :1])[1]
    actions = model.predict(np.c_[[READINGS[0, 0], *READINGS[1:, 1]]], state, [1, 0, 0])[0]
    np.testing.assert_allclose(actions, [whole[0, 0], *whole[1:, 1]], atol=1e-5)

    generated = model.generate(READINGS, 3, [4, 12, 4])
    np.testing.assert_allclose(generated[0], model.generate(READINGS[:1, :4], 3)[0], atol=1e-5)


def test_a_step_does_not_replay_the_past():
    model = tempo_models.from_torch(Nested, window=5).fit("TempoWall-v0", 8, steps=12)
    Nested.steps_seen = 0
    stepped(model, READINGS)
    assert Nested.steps_seen == 12 and model.state_size == 3 + 2 + 1


@pytest.mark.parametrize(
    ("module", "message"),
    [(Forgets, "does not equal one whole pass"), (LayersFirst, "batch as its first axis")],
)
def test_a_state_that_does_not_work_is_refused(module, message):
    with pytest.raises(ValueError, match=message):
        tempo_models.from_torch(module).fit("TempoWall-v0", 8, steps=12)
