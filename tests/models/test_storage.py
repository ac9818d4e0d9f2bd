"""What is loaded is what was saved, or else loading says why not."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from torch import nn

import tempo_models
from helpers import fitted
from tempo_env import sample
from tempo_models.base import storage

READINGS = sample("TempoWall-v0", 3, seed=9, steps=12).readings


class Plain(nn.Module):
    def __init__(self, n_inputs, n_outputs):
        super().__init__()
        self.head = nn.Linear(4, n_outputs)

    def features(self, x):
        return x * torch.arange(4)

    def forward(self, x):
        return self.head(self.features(x).cumsum(dim=1).tanh())


class GlobalDraws(Plain):
    def __init__(self, n_inputs, n_outputs):
        super().__init__(n_inputs, n_outputs)
        gains, shift = torch.tensor(np.random.randn(4), dtype=torch.float32), random.random()
        self.features = lambda x: x * gains + shift


class UnseededDraws(Plain):
    def __init__(self, n_inputs, n_outputs):
        super().__init__(n_inputs, n_outputs)
        draw = np.random.default_rng().normal
        self.parts = {"gains": [draw(size=4).astype("f4")], "shift": float(draw())}
        self.register_buffer("more", torch.tensor(draw(size=4)).float(), persistent=False)
        self.register_buffer("mixing", torch.tensor(draw(size=(4, 4))).float().to_sparse())

    def features(self, x):
        gains = torch.from_numpy(self.parts["gains"][0]) + self.more
        return (x * gains + self.parts["shift"]) @ self.mixing.to_dense()


class Bfloat16(Plain):
    def __init__(self, n_inputs, n_outputs):
        super().__init__(n_inputs, n_outputs)
        self.head.bfloat16()

    def features(self, x):
        return super().features(x).bfloat16()


class Complex128(Plain):
    def __init__(self, n_inputs, n_outputs):
        super().__init__(n_inputs, n_outputs)
        self.poles = nn.Parameter(torch.randn(4, dtype=torch.complex128))

    def features(self, x):
        return (x * self.poles).exp().real.float()


def saved(module, path):
    model = tempo_models.from_torch(module).fit("TempoWall-v0", 70, steps=12)
    model.save(path)
    return model


@pytest.mark.parametrize("module", [GlobalDraws, UnseededDraws, Bfloat16, Complex128])
def test_a_module_loads_as_it_was(module, tmp_path):
    before = random.getstate()
    model = saved(module, tmp_path / "m")
    loaded = tempo_models.load(tmp_path / "m", module)
    assert np.array_equal(loaded.run(READINGS), model.run(READINGS))
    assert loaded.weights().keys() == model.weights().keys()
    assert random.getstate() == before


def test_a_seed_sets_a_modules_numpy_constants(tmp_path):
    first, second = (saved(GlobalDraws, tmp_path / "m").run(READINGS) for _ in range(2))
    assert np.array_equal(first, second)


def test_an_edited_class_is_noticed(tmp_path, monkeypatch):
    saved(Plain, tmp_path / "m")
    monkeypatch.setattr(Plain, "features", lambda self, x: 1.1 * x * torch.arange(4))
    with pytest.raises(ValueError, match="does not answer as it did"):
        tempo_models.load(tmp_path / "m", Plain)


def test_no_flipped_bit_gives_another_model(tmp_path):
    fitted("elman").save(path := tmp_path / "m")
    content, original = path.read_bytes(), tempo_models.load(path)
    header = 8 + int.from_bytes(content[:8], "little")
    generator, refused = np.random.default_rng(0), 0
    for place in generator.integers(header, size=300):
        damaged = bytearray(content)
        damaged[place] ^= 1 << generator.integers(8)
        path.write_bytes(damaged)
        try:
            assert (
                tempo_models.load(path).record.as_json() == original.record.as_json()
            )  # as in a 17th digit
        except ValueError:
            refused += 1
    assert refused > 280


def as_format_1(path):
    record, tensors = storage.read(path)
    tensors = {name: values for name, values in tensors.items() if ":" not in name}
    header = {"format": 1, **record, "checksum": storage._checksum(1, record, tensors)}
    safetensors.numpy.save_file(tensors, path, {"tempo": json.dumps(header)})


def test_format_1_opens_unless_it_never_held_the_constants(tmp_path):
    model = saved(Plain, tmp_path / "m")
    as_format_1(tmp_path / "m")
    assert np.array_equal(
        tempo_models.load(tmp_path / "m", Plain).run(READINGS), model.run(READINGS)
    )
    saved(GlobalDraws, tmp_path / "m")
    as_format_1(tmp_path / "m")
    with pytest.raises(ValueError, match="draws constants from NumPy or random"):
        tempo_models.load(tmp_path / "m", GlobalDraws)


def test_a_file_of_format_1_still_opens_whole():
    model = tempo_models.load(Path(__file__).with_name("format1.safetensors"))
    assert model.label_names == ["high humps", "low humps"] and len(model.history) == 10
    assert model.run([[1, 0.36, 0.36, 1]])[0, -1] == pytest.approx(
        [1.03832, 0.6102, 0.3898], abs=1e-4
    )
