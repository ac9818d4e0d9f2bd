"""The layered networks against independent implementations: outputs and gradients."""

import numpy as np
import pytest
import torch
from mambapy import mamba
from minGRU_pytorch import minGRU
from torch.func import functional_call
from torch.nn import functional as F

import tempo_models
from tempo_models.graphs import network as graph_network

SIZE, LAYERS = 6, 2


def dense(p, name, x):
    return F.linear(x, p[f"{name}.weight"], p.get(f"{name}.bias"))


def rms(p, name, x):
    return F.rms_norm(x, x.shape[-1:], p[f"{name}.weight"], 1e-5)


def convolved(p, name, x):
    taps = p[f"{name}.weight"].flip(0).T[:, None]
    return F.conv1d(F.pad(x.mT, (3, 0)), taps, p.get(f"{name}.bias"), groups=len(taps)).mT


def gru(p, x):
    own = {name[4:]: value for name, value in p.items() if name.startswith("gru.")}
    return functional_call(torch.nn.GRU(2, SIZE, LAYERS, batch_first=True), own, x)[0]


def lstm(p, x):
    own = {name[5:].replace("bias", "bias_ih"): v for name, v in p.items() if "lstm." in name}
    own |= {f"bias_hh_l{layer}": torch.zeros(4 * SIZE).double() for layer in range(LAYERS)}
    return functional_call(torch.nn.LSTM(2, SIZE, LAYERS, batch_first=True), own, x)[0]


def mingru(p, x):
    x = dense(p, "embedding", x)
    for n in ("layer1", "layer2"):
        x = x + convolved(p, f"{n}.convolution", x)
        own = {
            "to_hidden_and_gate.weight": p[f"{n}.up.weight"],
            "to_out.weight": p[f"{n}.down.weight"],
        }
        x = x + functional_call(minGRU(SIZE, 2), own, rms(p, f"{n}.norm", x))
        units = F.gelu(dense(p, f"{n}.mlp.up", rms(p, f"{n}.mlp_norm", x)), approximate="tanh")
        x = x + dense(p, f"{n}.mlp.down", units)
    return rms(p, "norm", x)


def mambapy(p, x):
    names = {
        "norm.weight": "norm.weight", "mixer.in_proj.weight": "up.weight",
        "mixer.conv1d.bias": "convolution.bias", "mixer.x_proj.weight": "select.weight",
        "mixer.dt_proj.weight": "step.weight", "mixer.dt_proj.bias": "step.bias",
        "mixer.A_log": "A_log", "mixer.D": "D", "mixer.out_proj.weight": "down.weight",
    }  # fmt: skip
    x = dense(p, "embedding", x)
    for n in ("layer1", "layer2"):
        own = {theirs: p[f"{n}.{ours}"] for theirs, ours in names.items()}
        own["mixer.conv1d.weight"] = p[f"{n}.convolution.weight"].flip(0).T[:, None]
        block = mamba.ResidualBlock(mamba.MambaConfig(SIZE, 1, pscan=False))
        x = functional_call(block, own, x, strict=True)
    return rms(p, "norm", x)


def lru(p, x):
    x = dense(p, "embedding", x)
    for n in ("layer1", "layer2"):
        u = F.layer_norm(x, (SIZE,), p[f"{n}.norm.weight"], p[f"{n}.norm.bias"])
        eigenvalues = torch.exp(-p[f"{n}.nu_log"].exp() + 1j * p[f"{n}.theta_log"].exp())
        b = torch.complex(*p[f"{n}.B"].chunk(2)) * p[f"{n}.gamma_log"].exp()[:, None]
        c, h, outputs = torch.complex(*p[f"{n}.C"].chunk(2, 1)).conj(), 0, []
        for now in u.unbind(1):
            h = eigenvalues * h + (now + 0j) @ b.T
            outputs.append((h @ c.T).real + p[f"{n}.D"] * now)
        x = x + F.glu(dense(p, f"{n}.glu", F.gelu(torch.stack(outputs, 1), approximate="tanh")))
    return x


def deltanet(p, x, reflections=1, negative_eigenvalues=True):
    def unit(vectors):
        return vectors / (vectors.square().sum(-2, keepdim=True) + 1e-6).sqrt()

    x = dense(p, "embedding", x)
    for n in ("layer1", "layer2"):
        u = rms(p, f"{n}.norm", x)
        qkv = F.silu(convolved(p, f"{n}.convolution", dense(p, f"{n}.qkv", u)))
        q, *kv = qkv.unflatten(2, (-1, 2, 3, 1)).unbind(2)  # (batch, time, head, width, 1) each
        betas = dense(p, f"{n}.beta", u).sigmoid().unflatten(2, (-1, 2, 1, 1)) * (
            1 + negative_eigenvalues
        )
        alphas = torch.exp(-p[f"{n}.A_log"].exp() * F.softplus(dense(p, f"{n}.step", u)))
        state, outputs = torch.zeros(3, 3).double(), []
        for t in range(x.shape[1]):
            state = alphas[:, t, :, None, None] * state
            for i in range(reflections):
                k, v, beta = unit(kv[i][:, t]), kv[reflections + i][:, t], betas[:, t, i]
                state = state @ (torch.eye(3) - beta * k @ k.mT) + beta * v @ k.mT
            outputs.append((state @ unit(q[:, t]))[..., 0])
        y = rms(p, f"{n}.head_norm", torch.stack(outputs, 1)).flatten(2)
        x = x + dense(p, f"{n}.down", y * F.silu(dense(p, f"{n}.gate", u)))
        gate, value = dense(p, f"{n}.mlp.up", rms(p, f"{n}.mlp_norm", x)).chunk(2, 2)
        x = x + dense(p, f"{n}.mlp.down", F.silu(gate) * value)
    return rms(p, "norm", x)


CASES = [
    ("gru", gru, {}),
    ("lstm", lstm, {}),
    ("mingru", mingru, {}),
    ("lru", lru, {}),
    ("mamba", mambapy, {}),
    ("deltanet", deltanet, {}),
    ("deltanet", deltanet, {"reflections": 3, "negative_eigenvalues": False}),
]


@pytest.mark.parametrize("has_tape", [True, False])
@pytest.mark.parametrize(("name", "oracle", "settings"), CASES)
def test_outputs_and_gradients_equal_the_oracles(name, oracle, settings, has_tape, monkeypatch):
    monkeypatch.setattr(graph_network, "TAPE_ROWS", 2**30 * has_tape)
    model = tempo_models.make(name, hidden_size=SIZE, layers=LAYERS, **settings)
    network = model.fit("TempoWall-v0", 64, steps=8, sensors=[0, 20])._network()
    random = np.random.default_rng(0)
    network.weights += random.normal(0, 0.1, network.weights.shape).astype("f4")
    lengths = np.r_[70, 1, random.integers(1, 70, 17)]
    inside = (np.arange(70) < lengths[:, None])[..., None]
    inputs, d_outputs = (random.normal(size=(19, 70, n)).astype("f4") * inside for n in (2, 4))

    dtype = torch.float32 if name == "mamba" else torch.float64  # mambapy casts to float32
    p = {k: torch.tensor(v, dtype=dtype, requires_grad=True) for k, v in model._tensors().items()}
    expected = dense(p, "readout", oracle(p, torch.tensor(inputs, dtype=dtype), **settings))
    expected.backward(torch.tensor(d_outputs, dtype=dtype))

    run = network.forward(inputs, None, lengths, keep=True)
    np.testing.assert_allclose(run.outputs, expected.detach().numpy() * inside, atol=2e-4)
    for key, gradient in network.named(network.backward(run, d_outputs)).items():
        wanted = p[key].grad.numpy()
        np.testing.assert_allclose(gradient, wanted, atol=1e-3 * abs(wanted).max(), err_msg=key)
    in_torch = model.module(torch.tensor(inputs[:2, :9]))[0]
    np.testing.assert_allclose(in_torch.detach(), expected.detach()[:2, :9], atol=2e-4)
