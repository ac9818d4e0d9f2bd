"""The lock that lets threads share an env or a stream."""

from _thread import RLock
from typing import Any


class Lock(RLock):  # type: ignore[misc]
    """A reentrant lock whose owner can still be pickled and copied. The copy gets a new lock."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Lock, ()
