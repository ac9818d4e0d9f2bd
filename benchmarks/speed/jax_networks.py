"""The zoo's networks in JAX, over (time, batch, features). They take Tempo's own weights.

Everything that does not depend on the state lies outside the scan. On a CPU a sequential scan
beats an associative one.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import nn
from jax.lax import scan


def dense(p: Any, name: str, x: Any) -> Any:
    y = x @ p[f"{name}.weight"].T
    return y + p[f"{name}.bias"] if f"{name}.bias" in p else y


def rms(p: Any, name: str, x: Any) -> Any:
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * p[f"{name}.weight"]


def convolved(p: Any, name: str, x: Any) -> Any:
    padded = jnp.pad(x, ((3, 0), (0, 0), (0, 0)))
    taps = (tap * padded[3 - k : 3 - k + len(x)] for k, tap in enumerate(p[f"{name}.weight"]))
    return sum(taps) + p.get(f"{name}.bias", 0)


def layers_of(p: Any) -> list[str]:
    return sorted({name.partition(".")[0] for name in p if name.startswith("layer")})


def lstm(p: Any, x: Any) -> Any:
    def step(state: Any, driven: Any) -> Any:
        i, f, g, o = jnp.split(driven + state[0] @ p["recurrent"].T, 4, -1)
        cell = nn.sigmoid(f) * state[1] + nn.sigmoid(i) * jnp.tanh(g)
        hidden = nn.sigmoid(o) * jnp.tanh(cell)
        return (hidden, cell), hidden

    zeros = jnp.zeros((x.shape[1], p["recurrent"].shape[1]))
    return scan(step, (zeros, zeros), x @ p["input"].T + p["bias"][:, 0])[1]


def gru(p: Any, x: Any) -> Any:
    def step(hidden: Any, driven: Any) -> Any:
        fed = hidden @ p["gru.weight_hh_l0"].T + p["gru.bias_hh_l0"]
        (a, b, c), (d, e, f) = jnp.split(driven, 3, -1), jnp.split(fed, 3, -1)
        candidate = jnp.tanh(c + nn.sigmoid(a + d) * f)
        hidden = candidate + nn.sigmoid(b + e) * (hidden - candidate)
        return hidden, hidden

    zeros = jnp.zeros((x.shape[1], p["gru.weight_hh_l0"].shape[1]))
    return scan(step, zeros, x @ p["gru.weight_ih_l0"].T + p["gru.bias_ih_l0"])[1]


def linear_recurrence(kept: Any, added: Any) -> Any:
    def step(state: Any, now: Any) -> Any:
        state = now[0] * state + now[1]
        return state, state

    return scan(step, jnp.zeros_like(added[0]), (kept, added))[1]


def mingru(p: Any, x: Any) -> Any:
    x = dense(p, "embedding", x)
    for n in layers_of(p):
        x += convolved(p, f"{n}.convolution", x)
        candidate, gate = jnp.split(dense(p, f"{n}.up", rms(p, f"{n}.norm", x)), 2, -1)
        candidate = jnp.where(candidate >= 0, candidate + 0.5, nn.sigmoid(candidate))
        gate = nn.sigmoid(gate)
        x += dense(p, f"{n}.down", linear_recurrence(1 - gate, gate * candidate))
        units = nn.gelu(dense(p, f"{n}.mlp.up", rms(p, f"{n}.mlp_norm", x)))
        x += dense(p, f"{n}.mlp.down", units)
    return rms(p, "norm", x)


def lru(p: Any, x: Any) -> Any:
    x = dense(p, "embedding", x)
    for n in layers_of(p):
        u = rms(p, f"{n}.norm", x - x.mean(-1, keepdims=True)) + p[f"{n}.norm.bias"]
        radius, phase = jnp.exp(-jnp.exp(p[f"{n}.nu_log"])), jnp.exp(p[f"{n}.theta_log"])
        cos, sin = radius * jnp.cos(phase), radius * jnp.sin(phase)

        def step(state: Any, driven: Any, cos: Any = cos, sin: Any = sin) -> Any:
            real, imaginary = state
            state = (
                cos * real - sin * imaginary + driven[0],
                cos * imaginary + sin * real + driven[1],
            )
            return state, state

        gamma = jnp.exp(p[f"{n}.gamma_log"])
        driven = tuple(u @ (half.T * gamma) for half in jnp.split(p[f"{n}.B"], 2))
        states = scan(step, (jnp.zeros_like(u[0]),) * 2, driven)[1]
        y = jnp.concatenate(states, -1) @ p[f"{n}.C"].T + p[f"{n}.D"] * u
        x += nn.glu(dense(p, f"{n}.glu", nn.gelu(y)))
    return x


def mamba(p: Any, x: Any) -> Any:
    x = dense(p, "embedding", x)
    for n in layers_of(p):
        u, z = jnp.split(dense(p, f"{n}.up", rms(p, f"{n}.norm", x)), 2, -1)
        u, rates = nn.silu(convolved(p, f"{n}.convolution", u)), jnp.exp(p[f"{n}.A_log"])
        rank = p[f"{n}.step.weight"].shape[1]
        low, b, c = jnp.split(dense(p, f"{n}.select", u), [rank, rank + rates.shape[1]], -1)
        delta = nn.softplus(dense(p, f"{n}.step", low))

        def step(state: Any, now: Any, rates: Any = rates) -> Any:
            delta, driven, b, c = now
            state = jnp.exp(-delta[..., None] * rates) * state + driven[..., None] * b[:, None]
            return state, (state * c[:, None]).sum(-1)

        y = scan(step, jnp.zeros((x.shape[1], *rates.shape)), (delta, delta * u, b, c))[1]
        x += dense(p, f"{n}.down", (y + p[f"{n}.D"] * u) * nn.silu(z))
    return rms(p, "norm", x)


def deltanet(p: Any, x: Any) -> Any:
    def unit(vectors: Any) -> Any:
        return vectors * jax.lax.rsqrt((vectors * vectors).sum(-1, keepdims=True) + 1e-6)

    def step(state: Any, now: Any) -> Any:
        q, k, v, beta, alpha = now
        state = alpha[..., None, None] * state
        change = beta[..., None] * (v - (state * k[..., None, :]).sum(-1))
        state += change[..., None] * k[..., None, :]
        return state, (state * q[..., None, :]).sum(-1)

    x = dense(p, "embedding", x)
    for n in layers_of(p):
        u, heads = rms(p, f"{n}.norm", x), len(p[f"{n}.A_log"])
        qkv = nn.silu(convolved(p, f"{n}.convolution", dense(p, f"{n}.qkv", u)))
        q, k, v = (part.reshape(*x.shape[:2], heads, -1) for part in jnp.split(qkv, 3, -1))
        beta = 2 * nn.sigmoid(dense(p, f"{n}.beta", u))
        alpha = jnp.exp(-jnp.exp(p[f"{n}.A_log"]) * nn.softplus(dense(p, f"{n}.step", u)))
        y = scan(step, jnp.zeros((*v.shape[1:], v.shape[-1])), (unit(q), unit(k), v, beta, alpha))[
            1
        ]
        y = rms(p, f"{n}.head_norm", y).reshape(x.shape)
        x += dense(p, f"{n}.down", y * nn.silu(dense(p, f"{n}.gate", u)))
        gate, value = jnp.split(dense(p, f"{n}.mlp.up", rms(p, f"{n}.mlp_norm", x)), 2, -1)
        x += dense(p, f"{n}.mlp.down", nn.silu(gate) * value)
    return rms(p, "norm", x)
