"""Seed the global random generators that users' modules and Stable-Baselines3 draw from."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

# All threads share these generators, so one thread at a time may have them.
_GENERATORS = threading.RLock()


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed torch, NumPy and `random` for a while, and then put them back as they were."""
    kind = torch.device(device).type
    on_cpu = kind == "cpu"
    devices = [] if on_cpu else range(torch.get_device_module(kind).device_count())
    with _GENERATORS, torch.random.fork_rng(devices, device_type="cuda" if on_cpu else kind):
        numpy_state, python_state = np.random.get_state(), random.getstate()
        seed_torch = torch.default_generator.manual_seed if on_cpu else torch.manual_seed
        seed_torch(seed % 2**63)
        seed_numpy_and_python(seed)
        try:
            yield
        finally:
            np.random.set_state(numpy_state)
            random.setstate(python_state)


def seed_numpy_and_python(seed: int) -> None:
    """Seed the global generators of NumPy and `random`. Call it inside `seeded`."""
    np.random.seed(seed % 2**32)
    random.seed(seed)


def private_generator(seed: int) -> torch.Generator:
    """A torch generator for Tempo's own networks, which can therefore train in parallel."""
    return torch.Generator().manual_seed(seed % 2**63)
