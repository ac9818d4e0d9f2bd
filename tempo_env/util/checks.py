"""Argument checks whose messages name the argument and what it may be."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


def check_int(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    """Return `value` as an int from `low` to `high`. 1e6 passes; 2.5 and True do not."""
    integral = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not integral or not low <= value <= high:
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
        raise ValueError(f"{name} must be a whole number {span}, got {value!r}")
    return int(value)


def check_float(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, above: bool = False
) -> float:
    """Return `value` as a finite float from `low` (exclusive if `above`) to `high`."""
    real = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not real or not low <= value <= high or (above and value == low):
        lower = f" {'above' if above else 'from'} {low:g}" if low > -math.inf else ""
        upper = f" up to {high:g}" if high < math.inf else ""
        raise ValueError(f"{name} must be a finite number{lower}{upper}, got {value!r}")
    return float(value)


def check_choice(name: str, value: Any, allowed: Collection[Any]) -> Any:
    """Return `value` if it is among `allowed`."""
    if value not in list(allowed):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, got {value!r}")
    return value


def available_memory() -> int:
    """The bytes that this process can still use, within any cgroup limit (Docker, Slurm)."""
    import proclimits
    import psutil

    on_the_machine = psutil.virtual_memory().available
    limited = proclimits.get_memory_budget()
    return on_the_machine if limited is None else min(on_the_machine, limited.available)


def check_memory(request: str, size: float, remedy: str) -> None:
    """Refuse a request for `size` bytes that this process cannot hold."""
    if size < 2**27:  # asking the system would cost more than a small request itself
        return
    available = available_memory()
    if size > available:
        raise MemoryError(
            f"{request} needs {size / 2**30:,.1f} GiB, "
            f"but {available / 2**30:,.1f} GiB of memory is available; {remedy}"
        )
