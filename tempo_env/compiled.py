"""How Tempo's kernels are compiled and cached.

Kernels are serial, so that forked workers survive. They keep NaN and infinity, and they never
allocate: without reference counting, handing arrays to a helper costs nothing.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_SIMD = sorted(Path(__file__).with_name("simd").glob("*.py"))  # reached through operators


class _Notice(event.Listener):
    """Says once that the wait is for the compiler. Loading from the disk cache is not compiling."""

    said = False

    def on_start(self, happening: Any) -> None:
        if not self.said and happening.data["dispatcher"].py_func.__module__.startswith("tempo_"):
            self.said = True
            print("Tempo is compiling; later runs reuse the result.\n", end="", file=sys.stderr)

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _Notice())


def inline(function: Function) -> Function:
    """Make a function usable inside kernels. In Python it stays an ordinary function."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def inline_closure(function: Function) -> Function:
    """`inline` for a local function that closes only over whole numbers and others of its kind.

    numba keys its cache on a pickle of a kernel's closure, which is the same in every process only
    if the functions there can be imported. So this one gets a name in its module.
    """
    held = [cell.cell_contents for cell in function.__closure__ or ()]
    assert all(isinstance(value, int) or inspect.isfunction(value) for value in held)
    function.__qualname__ = f"{function.__name__}_{_digest(function)}"
    setattr(sys.modules[function.__module__], function.__qualname__, function)
    return inline(function)


def subroutine(function: Function) -> Function:
    """Like `inline`, for code that is large or rarely run, and so better left as a call."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def kernel(function: Function) -> Function:
    """Compile a function on its first call, and keep the machine code on disk.

    numba only notices edits to the kernel's own file. Naming the cache entry after all that the
    kernel reaches makes an edited helper or constant take effect too. Define helpers first.
    """
    function.__qualname__ += "_" + _digest(function)
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:  # no folder is writable
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))


def specialise(compiled: Any, *examples: Any) -> Callable[..., Any]:
    """Return a kernel's entry point for arguments typed like `examples`.

    It skips numba's dispatch, which costs more than a step of the world. Nothing checks the
    arguments any more: they must match the examples in dtype, dimensions and contiguity.
    """
    return cast(Callable[..., Any], compiled.compile(tuple(map(numba.typeof, examples))))


def _digest(function: Callable[..., Any]) -> str:
    parts = [*map(_file_digest, _SIMD), *_reached(function, set())]
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:12]


def _reached(value: Any, seen: set[Any]) -> Iterator[str]:
    """The files and constants that `value` depends on, in a stable order."""
    function = getattr(value, "__wrapped__", value)
    if isinstance(value, int | float | np.generic | np.dtype):
        yield repr(value)
    elif inspect.isfunction(function) and function not in seen:
        seen.add(function)
        yield function.__module__ + _file_digest(function.__code__.co_filename)
        named = [function.__globals__.get(name) for name in function.__code__.co_names]
        for used in named + [cell.cell_contents for cell in function.__closure__ or ()]:
            yield from _reached(used, seen)


@cache
def _file_digest(filename: str | Path) -> str:
    return hashlib.sha256(Path(filename).read_bytes()).hexdigest()
