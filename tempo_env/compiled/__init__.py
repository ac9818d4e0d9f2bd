"""How Tempo's kernels are compiled and cached.

Kernels are serial, so that forked workers survive. They keep NaN and infinity, and they never
allocate: without reference counting, handing arrays to a helper costs nothing.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

from tempo_env.compiled.fingerprint import fingerprint
from tempo_env.compiled.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy"}


class _Notice(event.Listener):
    """Says once that the wait is for the compiler. Loading from the disk cache is not compiling."""

    said = False

    def on_start(self, happening: Any) -> None:
        if not self.said and happening.data["dispatcher"].py_func.__module__.startswith("tempo_"):
            self.said = True
            with suppress(OSError):  # the log may be on a full disk
                print("Tempo is compiling; later runs reuse the result.\n", end="", file=sys.stderr)

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _Notice())


def inline(function: Function) -> Function:
    """Make a function usable inside kernels. In Python it stays an ordinary function."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def inline_closure(function: Function) -> Function:
    """`inline` for a local function. Each closure gets a name of its own in the machine code."""
    function.__qualname__ = f"{function.__name__}_{fingerprint(function)}"
    return inline(function)


def subroutine(function: Function) -> Function:
    """Like `inline`, for code that is large or rarely run, and so better left as a call."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def kernel(function: Function, *, nogil: bool = True) -> Function:
    """Compile a function on its first call, and keep the machine code on disk.

    The kernel is compiled again after an edit to any helper or constant that it reaches.
    With `nogil=False` it holds the GIL, so that no other thread can interleave with a call.
    """
    if "<locals>" in function.__qualname__:  # each closure needs its own name in the machine code
        function.__qualname__ = f"{function.__name__}_{fingerprint(function)}"
    compiled = numba.njit(nogil=nogil, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def specialise(compiled: Any, *examples: Any) -> Callable[..., Any]:
    """Return a kernel's entry point for arguments typed like `examples`.

    It skips numba's dispatch, which costs more than a step of the world. Nothing checks the
    arguments any more: they must match the examples in dtype, dimensions and contiguity.
    """
    return cast(Callable[..., Any], compiled.compile(tuple(map(numba.typeof, examples))))
