"""The kernel cache never gives old or damaged code, and never stops a run."""

import errno
import importlib
import os
import sys

import pytest
from numba.core import event

from helpers import python
from tempo_env.compiled import kernel_cache

IMPORTS = """
import operator, typing, numba, numpy as np
from numba.extending import intrinsic, overload, overload_method
from tempo_env.compiled import inline, kernel
"""
HELPER = "@inline\ndef value():\n    return VALUE\n"

# A callee, in which VALUE is edited, and the body of a kernel that reaches it.
ROUTES = {
    "function": (HELPER, "return callee.value()"),
    "nested attribute": (HELPER, "return parts.callee.value()"),
    "renamed module": (HELPER, "module = callee; return module.value()"),
    "nested function": (HELPER, "def inner(): return callee.value()\n    return inner()"),
    "constant": ("value = VALUE", "return callee.value"),
    "tuple": ("value = (0, (VALUE,))", "return callee.value[1][0]"),
    "array": ("value = np.full(2000, 0); value[1000] = VALUE", "return callee.value[1000]"),
    "text": ("value = 'x' * VALUE", "return len(callee.value)"),
    "named tuple": (
        "class Pair(typing.NamedTuple):\n    a: int\n    b: int\nvalue = Pair(0, VALUE)",
        "return callee.value.b",
    ),
    "default": ("@inline\ndef value(x=VALUE):\n    return x", "return callee.value()"),
    "closure": (
        "def make(x):\n    return inline(lambda: x)\nvalue = make(VALUE)",
        "return callee.value()",
    ),
    "choice of function": (
        "one, two = inline(lambda: 1), inline(lambda: 2)\nvalue = (one, two)[VALUE - 1]",
        "return callee.value()",
    ),
    "tuple of functions": (
        "functions = (lambda: 0, lambda: VALUE)\ndef value(): ...\n"
        "@overload(value)\ndef typed():\n    return functions[1]",
        "return callee.value()",
    ),
    "compiled function": ("@numba.njit\ndef value():\n    return VALUE", "return callee.value()"),
    "intrinsic": (
        "@intrinsic\ndef value(typing):\n    def generate(context, *_):\n"
        "        return context.get_constant(numba.int64, VALUE)\n"
        "    return numba.int64(), generate",
        "return callee.value()",
    ),
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Imports a kernel afresh, as a new process would, and gives its result and if it compiled."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/__init__.py").touch()

    def forget():
        for name in ("parts", "parts.callee", "caller", "edited"):
            sys.modules.pop(name, None)
        importlib.invalidate_caches()

    def run(value, route="function"):
        callee, body = ROUTES[route]
        # The value is in a file of its own, which has no function that the kernel reaches.
        (tmp_path / "edited.py").write_text(f"VALUE = {value}")
        (tmp_path / "parts/callee.py").write_text(f"{IMPORTS}from edited import VALUE\n{callee}")
        caller = f"import parts\nfrom parts import callee\n@kernel\ndef run():\n    {body}"
        (tmp_path / "caller.py").write_text(IMPORTS + caller)
        forget()
        with event.install_recorder("numba:compile") as compiling:
            return importlib.import_module("caller").run(), bool(compiling.buffer)

    yield run
    forget()


@pytest.mark.parametrize("route", ROUTES)
def test_an_edit_takes_effect_and_no_edit_compiles_nothing(run, route):
    assert [run(value, route) for value in (1, 2, 1)] == [(1, True), (2, True), (1, False)]


def test_edits_take_effect_that_a_kernel_does_not_name(tmp_path):
    (tmp_path / "caller.py").write_text(f"""{IMPORTS}import callee
@kernel
def by_operator(): return None @ None
@kernel
def by_method(x): return x.edited()
@kernel
def by_field(pair): return pair.a
@kernel
def by_later_helper(): return later()
later = callee.value
""")
    program = """
import caller as c, callee
print(c.by_operator(), c.by_method(0), c.by_field(callee.Pair(1, 2)), c.by_later_helper())
"""
    for value, fields in ((1, "a b"), (2, "b a")):
        (tmp_path / "callee.py").write_text(f"""{IMPORTS}import collections
Pair = collections.namedtuple("Pair", "{fields}")
value = inline(lambda: {value})
@overload(operator.matmul)
def matmul(a, b): return lambda a, b: {value}
@overload_method(numba.types.Integer, "edited")
def method(x): return lambda x: {value}
""")
        fresh = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        assert python(program, cwd=tmp_path, env=fresh).split() == [str(value)] * 4


def test_an_edit_between_the_import_and_the_compilation_does_not_spoil_the_cache(tmp_path):
    (tmp_path / "callee.py").write_text(IMPORTS + HELPER.replace("VALUE", "1"))
    (tmp_path / "caller.py").write_text(
        f"{IMPORTS}from callee import value\n@kernel\ndef run():\n    return value()"
    )
    edit = "import callee, pathlib; p = pathlib.Path('callee.py'); "
    edit += "p.write_text(p.read_text().replace('return 1', 'return 22')); "
    assert python(edit + "import caller; print(caller.run())", cwd=tmp_path) == "1\n"
    assert python("import caller; print(caller.run())", cwd=tmp_path) == "22\n"


DAMAGE = {
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "one bit": lambda content: content[:500] + bytes([content[500] ^ 1]) + content[501:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_compiled_again(run, tmp_path, damage):
    run(7)
    (saved,) = tmp_path.glob("__pycache__/*.nbc")
    saved.write_bytes(DAMAGE[damage](saved.read_bytes()))
    assert [run(7), run(7)] == [(7, True), (7, False)]


def test_kernels_run_on_a_full_disk(run, tmp_path, monkeypatch, capsys):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    kernel_cache._say_unsaved.cache_clear()
    monkeypatch.setattr(os, "fsync", full)
    assert [run(7), run(7)] == [(7, True), (7, True)]
    assert capsys.readouterr().err.count("No space left on device") == 1
    assert not list(tmp_path.glob("__pycache__/*"))


def test_kernels_run_where_no_cache_folder_can_be_made(tmp_path):
    (tmp_path / "caller.py").write_text(f"{IMPORTS}@kernel\ndef run():\n    return 5")
    (blocked := tmp_path / "__pycache__").write_text("a file, so that not even root can write here")
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    printed = python("import caller; print(caller.run())", cwd=tmp_path, env=os.environ | homes)
    assert printed == "5\n"
