"""Side-by-side timing."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple


class Row(NamedTuple):
    """One path beside its fastest peer. Rates are in `unit`s a second."""

    path: str
    unit: str
    rate: float
    peer: str
    peer_rate: float
    target: float | None


# A contender does some work and returns how many units that was.
Contender = Callable[[], float]


def race(
    path: str,
    unit: str,
    ours: Contender,
    peers: Mapping[str, Contender],
    target: float | None = None,
    rounds: int = 5,
) -> Row:
    """Warm everyone up, let them take turns, and keep each one's best round."""
    contenders = {"": ours, **peers}
    rates = dict.fromkeys(contenders, 0.0)
    for turn in range(rounds + 1):
        for name, contender in contenders.items():
            start = time.perf_counter()
            units = contender()
            if turn > 0:
                rates[name] = max(rates[name], units / (time.perf_counter() - start))
    fastest = max(peers, key=rates.__getitem__)
    return Row(path, unit, rates[""], fastest, rates[fastest], target)
