"""The parts that many layers have, with torch's usual first weights."""

import numpy as np

from tempo_models.graphs.graph import Graph, Signal
from tempo_models.graphs.program import Code, Function

EPSILON = 1e-5


def uniform(graph: Graph, shape: tuple[int, ...], fan_in: int) -> np.ndarray:
    """Draws from U(−1/√fan_in, 1/√fan_in)."""
    return graph.random.uniform(-1, 1, shape) / np.sqrt(fan_in)


def dense(
    graph: Graph, name: str, x: Signal, size: int, *, bias: bool = True, plus: Signal | None = None
) -> Signal:
    """`torch.nn.Linear`, added to the signal `plus` if there is one."""
    matrix = graph.parameter(f"{name}.weight", uniform(graph, (size, x.size), x.size))
    if bias:
        offset = graph.vector(f"{name}.bias", uniform(graph, (size,), x.size))
        plus = offset if plus is None else plus + offset
    return graph.linear(matrix, x, plus)


def rms_norm(graph: Graph, name: str, x: Signal) -> Signal:
    """`torch.nn.RMSNorm`."""
    return graph.normalised(x, 1 / x.size, EPSILON) * graph.vector(
        f"{name}.weight", np.ones(x.size)
    )


def layer_norm(graph: Graph, name: str, x: Signal) -> Signal:
    """`torch.nn.LayerNorm`."""
    standard = graph.normalised(graph.emit(Code.CENTRE, [x], x.size), 1 / x.size, EPSILON)
    gain = graph.vector(f"{name}.weight", np.ones(x.size))
    return standard.times_plus(gain, graph.vector(f"{name}.bias", np.zeros(x.size)))


def convolution(graph: Graph, name: str, x: Signal, width: int, *, bias: bool = True) -> Signal:
    """A causal convolution over `width` steps, for each entry alone.

    Row k of the weights multiplies the input of k steps ago.
    """
    taps = graph.vector(f"{name}.weight", uniform(graph, (width, x.size), width)).split(width)
    if bias:
        result = x.times_plus(
            taps[0], graph.vector(f"{name}.bias", uniform(graph, (x.size,), width))
        )
    else:
        result = x * taps[0]
    for tap in taps[1:]:
        earlier = graph.state(x.size)
        graph.update(earlier, x)
        result, x = earlier.times_plus(tap, result), earlier
    return result


def mlp(graph: Graph, name: str, x: Signal, size: int, plus: Signal) -> Signal:
    """plus + two dense layers with `size` GELU units between them."""
    hidden = dense(graph, f"{name}.up", x, size).through(Function.GELU)
    return dense(graph, f"{name}.down", hidden, plus.size, plus=plus)


def step_size_bias(graph: Graph, size: int) -> np.ndarray:
    """Biases whose softplus is log-uniform from 0.001 to 0.1, as Mamba's step sizes begin."""
    return np.log(np.expm1(np.exp(graph.random.uniform(np.log(0.001), np.log(0.1), size))))
