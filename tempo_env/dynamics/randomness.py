"""A counter-based generator (SplitMix64), so that an episode is a pure function of its key."""

import hashlib
from typing import Any

import numpy as np

from tempo_env.compiled import inline
from tempo_env.compiled.simd.lanes import cast
from tempo_env.util.checks import check_choice, check_int

SPLITS = ("train", "validation", "test")

_STRIDE = np.uint64(0x9E3779B97F4A7C15)


def stream_key(seed: int, split: str) -> int:
    """The key of a stream of episodes. Other seeds and other splits give unrelated streams."""
    name = f"{check_choice('split', split, SPLITS)}:{check_int('seed', seed, 0)}"
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), "little")


@inline
def random_bits(key: Any, counter: Any) -> Any:
    """The 64 bits at place `counter` in the sequence of `key`."""
    bits = key + (cast(counter, np.uint64) + np.uint64(1)) * _STRIDE
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def uniform(key: Any, counter: Any) -> Any:
    """A draw from U[0, 1)."""
    return np.int64(random_bits(key, counter) >> np.uint64(11)) * 2.0**-53


@inline
def jitters_of(bits: Any) -> tuple[Any, Any]:
    """Two independent draws from U[−1, 1), one from each half of 64 random bits."""
    return cast(bits, np.int32) * 2.0**-31, cast(bits >> np.uint64(32), np.int32) * 2.0**-31


@inline
def two_jitters(key: Any, counter: Any) -> tuple[Any, Any]:
    """Two independent draws from U[−1, 1), for the price of one."""
    return jitters_of(random_bits(key, counter))
