"""Side-by-side timing, and peak memory. The latter needs Linux."""

import ctypes
import gc
import math
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple


class Row(NamedTuple):
    """One path beside its fastest peer. Rates are in `unit`s a second, and `peak` in MB."""

    path: str
    unit: str
    rate: float
    peak: float
    peer: str
    peer_rate: float
    target: float | None


# A contender does some work and returns how many units that was.
Contender = Callable[[], float]


def doing(
    units: float, work: Callable[..., object], *arguments: object, **named: object
) -> Contender:
    def contender() -> float:
        work(*arguments, **named)
        return units

    return contender


def _status(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _reset_peak() -> float:
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _status("VmRSS")


def race(
    path: str,
    unit: str,
    ours: Contender,
    peers: Mapping[str, Contender] | None = None,
    target: float | None = None,
    rounds: int = 3,
) -> Row:
    """Let all take turns, and keep each one's best round after the first.

    The peak is how far our first timed round raised the process's resident memory.
    """
    contenders = {"": ours, **(peers or {})}
    rates = dict.fromkeys(contenders, 0.0)
    for turn in range(rounds + 1):
        for name, contender in contenders.items():
            before = _reset_peak() if (turn, name) == (1, "") else None
            start = time.perf_counter()
            units = contender()
            if turn > 0:
                rates[name] = max(rates[name], units / (time.perf_counter() - start))
            if before is not None:
                peak = max(0, _status("VmHWM") - before)
    rate = rates.pop("")
    fastest = max(rates, key=rates.__getitem__, default="")
    return Row(path, unit, rate, peak, fastest, rates.get(fastest, math.nan), target)
