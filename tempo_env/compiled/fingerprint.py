"""A fingerprint of all that goes into a kernel's machine code.

numba copies helpers and constants into a kernel when it compiles it, but its own cache notices only
edits to the kernel's file. The fingerprint follows every way in which a kernel can reach a value:

- a global, a closure or a default argument, also from a nested function;
- an attribute of a module, class or object, to any depth;
- an item of a tuple or another container;
- the Python function behind an intrinsic or another compiled function;
- an `overload` or a `lower_builtin`, which a kernel uses without naming its implementation.

It is the same in every process that runs the same code.
"""

import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import imputils
from numba.core.typing import templates

# The code of these packages is not followed. Their versions stand for it.
_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}
_VERSIONS = f"{llvmlite.__version__} {numba.__version__} {np.__version__} {sys.version_info[:2]}"

# numba's settings that change the machine code. Its own cache would mix checked and unchecked code.
_SETTINGS = ("BOUNDSCHECK", "FULL_TRACEBACKS", "DEBUGINFO_DEFAULT", "OPT")

_CONSTANTS = (int, float, complex, str, bytes, np.generic, np.dtype, type(None))
_SIMD_PACKAGE = "tempo_env.compiled.simd"


@cache
def _file_digest(filename: str | Path) -> str:
    try:
        return hashlib.sha256(Path(filename).read_bytes()).hexdigest()
    except OSError:  # code that was typed at a prompt has only its bytecode
        return ""


# Every kernel depends on the compiler's options, and on the SIMD types through their operators.
_FOLDER = Path(__file__).parent
_SHARED_FILES = [_FOLDER / "__init__.py", *sorted(_FOLDER.glob("simd/*.py"))]
_SHARED = " ".join([_VERSIONS, *map(_file_digest, _SHARED_FILES)])


def fingerprint(*values: Any) -> str:
    """Sixteen hex digits that change whenever anything that `values` can reach changes."""
    settings = [getattr(numba.config, name) for name in _SETTINGS]
    digest = hashlib.sha256(f"{_SHARED} {settings}".encode())
    for line in _Walk(values).lines():
        digest.update(line.encode(errors="backslashreplace") + b"\n")
    return digest.hexdigest()[:16]


class _Walk:
    """Visits each reachable value once. A value's line refers to its parts by their numbers."""

    def __init__(self, roots: tuple[Any, ...]) -> None:
        self._values: list[Any] = []
        self._numbers: dict[int, int] = {}  # by id; `_values` keeps the ids from being reused
        self._names: set[str] = set()  # the globals and attributes that the visited code names
        self._modules: list[ModuleType] = []
        self._refer(roots)

    def lines(self) -> Iterator[str]:
        """A description of each value, then of which value each indirect route leads to."""
        visited, routes = 0, list[str]()
        while visited < len(self._values):
            while visited < len(self._values):
                label, parts = self._describe(self._values[visited])
                yield " ".join([label, *map(self._refer, parts)])
                visited += 1
            # The code seen so far decides these, and they may lead to further code.
            routes = [f"{route} {self._refer(value)}" for route, value in self._indirect()]
        yield from routes

    def _refer(self, value: Any) -> str:
        if isinstance(value, _CONSTANTS):
            return repr(value)
        if type(value) is tuple:  # by content, since Python may or may not share equal tuples
            return f"({' '.join(map(self._refer, value))})"
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self._values)
            self._values.append(value)
        return f"#{self._numbers[id(value)]}"

    def _describe(self, value: Any) -> tuple[str, list[Any]]:
        """A value's own text, and the values that it holds."""
        if isinstance(value, ModuleType):
            if not _is_library(value.__name__):
                self._modules.append(value)
            return f"module {value.__name__}", []
        if isinstance(value, CodeType):
            self._names.update(value.co_names)
            return f"code {value.co_code.hex()} {value.co_names}", list(value.co_consts)
        if isinstance(value, np.ndarray):
            content = hashlib.sha256(value.tobytes()).hexdigest()
            return f"array {value.dtype!r} {value.shape} {content}", []
        if isinstance(value, numba.types.Type):
            # The name of a named tuple's type leaves out the order of its fields.
            members = getattr(value, "types", ())
            return f"type {value.name} {getattr(value, 'fields', None)}", list(members)
        if isinstance(value, tuple | list):
            return "sequence", [type(value), *value]
        if isinstance(value, set | frozenset):
            return "set", sorted(value, key=repr)
        if isinstance(value, Mapping):
            return "mapping", [part for pair in value.items() for part in pair]
        if isinstance(value, partial):
            return "partial", [value.func, value.args, value.keywords]
        if isinstance(value, property):
            return "property", [value.fget]
        if inspect.ismethod(value):
            return "method", [value.__func__, value.__self__]
        if inspect.isfunction(value) or inspect.isclass(value):
            name = f"{value.__module__}.{value.__qualname__}"
            if _is_library(value.__module__):
                return name, []
            return name, _class_parts(value) if inspect.isclass(value) else _function_parts(value)
        if hasattr(value, "__wrapped__"):  # an intrinsic, a compiled function or a cached one
            return type(value).__name__, [value.__wrapped__, getattr(value, "targetoptions", None)]
        if _is_library(type(value).__module__):
            text = repr(value)
            return type(value).__name__ if " at 0x" in text else text, []
        return "object", [type(value), getattr(value, "__dict__", None)]

    def _indirect(self) -> Iterator[tuple[str, Any]]:
        """What is reached as `module.attribute`, or through one of numba's registries.

        A module can be renamed or passed on, so any name in the code may be one of its attributes.
        """
        for module in self._modules:
            for name in sorted(self._names & vars(module).keys()):
                if not name.startswith("__"):
                    yield f"{module.__name__}.{name}", vars(module)[name]
        for target, implementation in _extensions():
            name = target if isinstance(target, str) else getattr(target, "__name__", "")
            module_name = getattr(target, "__module__", None)
            named_in_library = _is_library(module_name) and name in self._names
            if id(target) in self._numbers or named_in_library or module_name == "_operator":
                yield f"extension of {name}", implementation


def _function_parts(function: Any) -> list[Any]:
    code = function.__code__
    named = [function.__globals__.get(name) for name in _names_in(code)]
    closure = [_content(cell) for cell in function.__closure__ or ()]
    # The bytecode is what runs, even if the file was edited after the import. The file adds what
    # the bytecode leaves out, such as decorators and the types that are registered beside it.
    source = [code, _file_digest(code.co_filename)]
    return [*source, function.__defaults__, function.__kwdefaults__, *named, *closure]


def _class_parts(cls: type) -> list[Any]:
    members = {
        name: value
        for name, value in vars(cls).items()
        if not name.startswith("__") or inspect.isfunction(value)
    }
    return [cls.__bases__, members]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _content(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has not been assigned yet
        return None


def _extensions() -> list[tuple[Any, Any]]:
    """Each function or attribute that our code or a user's has taught numba, with its code."""
    typing = templates.builtin_registry
    found = [
        (getattr(template, "_attr", template.key), template._overload_func)
        for template in (*typing.functions, *typing.attributes)
        if hasattr(template, "_overload_func")
    ]
    found += [(target, lowering) for lowering, target, _ in imputils.builtin_registry.functions]
    own = [
        (target, function)
        for target, function in found
        if not _is_library(function.__module__)
        and not function.__module__.startswith(_SIMD_PACKAGE)
    ]
    return sorted(own, key=lambda pair: pair[1].__module__)  # the order of imports must not matter


def _is_library(module: str | None) -> bool:
    return (module or "builtins").partition(".")[0] in _LIBRARIES
