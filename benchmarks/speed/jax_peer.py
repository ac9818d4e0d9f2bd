"""Train one network in JAX for each line of input: `jax_peer.py NAME WEIGHTS.npz EPISODES.npz`.

It runs in an environment of its own. First it prints the loss of the first batch, which lets the
caller check that this is the same network.
"""

import sys
from typing import Any

import jax
import jax.numpy as jnp
import jax_networks
import numpy as np
import optax


def main(name: str, weights_file: str, episodes_file: str) -> None:
    weights = {key: jnp.asarray(values) for key, values in np.load(weights_file).items()}
    arrays = [jnp.asarray(values) for values in np.load(episodes_file).values()]
    buckets = list(zip(arrays[::3], arrays[1::3], arrays[2::3], strict=True))
    optimiser = optax.chain(optax.clip_by_global_norm(1), optax.adam(0.001))

    def loss(p: Any, inputs: Any, changes: Any, labels: Any) -> Any:
        outputs = jax_networks.dense(p, "readout", getattr(jax_networks, name)(p, inputs))
        entropy = optax.softmax_cross_entropy_with_integer_labels(outputs[..., 1:], labels)
        return jnp.mean((outputs[..., :1] - changes) ** 2) + entropy.mean()

    def update(carried: Any, batch: Any) -> Any:
        changes, state = optimiser.update(jax.grad(loss)(carried[0], *batch), carried[1])
        return (optax.apply_updates(carried[0], changes), state), None

    train = jax.jit(lambda carried, bucket: jax.lax.scan(update, carried, bucket)[0])
    first = weights, optimiser.init(weights)
    print(jax.jit(loss)(weights, *(part[0] for part in buckets[0])), flush=True)
    for _ in sys.stdin:
        carried = first
        for bucket in buckets:
            carried = train(carried, bucket)
        jax.block_until_ready(carried)
        print("done", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
