"""Users' own model files, given as "file.py:Class"."""

import ast
import hashlib
import os
import sys
import types
from collections.abc import Iterator
from pathlib import Path

MAX_DATA = 2**26  # bytes

_homes: dict[str, str] = {}  # the folder that each model's neighbour was imported from


def is_file_spec(name: str) -> bool:
    return isinstance(name, str) and (".py:" in name or name.endswith(".py"))


def split_spec(spec: str) -> tuple[Path, str]:
    """The file and the class name. The file must exist."""
    file, _, name = spec.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise ValueError(f"a model file must be given as file.py:Class, got {spec!r}")
    if not Path(file).is_file():
        raise FileNotFoundError(f"there is no model file {file}")
    return Path(file).resolve(), name


def source_files(spec: str) -> dict[str, bytes]:
    """A model's file and the neighbours that it imports or names, by their relative paths."""
    path = split_spec(spec)[0]
    found, waiting = {}, [path]
    while waiting:
        file = waiting.pop()
        name = file.relative_to(path.parent).as_posix()
        if name not in found:
            found[name] = file.read_bytes()
            if file.suffix == ".py":
                tree = ast.parse(found[name], file)
                near = *_imported(tree, file, path.parent), *_named(tree, path.parent)
                waiting += filter(os.path.isfile, near)
    return found


def _named(tree: ast.AST, folder: Path) -> Iterator[Path]:
    """Every small file in `folder` that a string in the code names, such as its settings."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            file = Path(os.path.normpath(folder / node.value))
            if (
                os.path.isfile(file)
                and file.is_relative_to(folder)
                and file.stat().st_size < MAX_DATA
            ):
                yield file


def _imported(tree: ast.AST, file: Path, folder: Path) -> Iterator[Path]:
    """Every file in `folder` that an import statement in `file` could mean."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
            for alias in node.names:
                place = file.parents[level - 1] if level else folder
                for part in f"{package}.{alias.name}".strip(".").split("."):
                    place /= part
                    if place.is_relative_to(folder):
                        yield from (place.with_suffix(".py"), place / "__init__.py")


def _enter(folder: str, names: set[str]) -> None:
    """Make these names import from `folder`, even if another model's folder had them first."""
    stale = {name for name in names if _homes.get(name, folder) != folder}
    for name in [name for name in sys.modules if name.partition(".")[0] in stale]:
        del sys.modules[name]
    _homes.update({name: folder for name in names if name not in sys.modules})
    sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]


def class_from_file(spec: str) -> type:
    """Run a file and return its class. As in a script, the file can import its neighbours."""
    path, name = split_spec(spec)
    source = path.read_bytes()
    code = [Path(file) for file in source_files(spec) if file.endswith(".py")]
    _enter(str(path.parent), {file.parts[0].removesuffix(".py") for file in code})
    # A name of its own keeps two files called models.py apart, and notices an edit.
    module_name = "tempo_user_" + hashlib.sha256(bytes(path) + source).hexdigest()[:16]
    if module_name not in sys.modules:
        module = sys.modules[module_name] = types.ModuleType(module_name)
        module.__file__ = str(path)
        try:
            exec(compile(source, path, "exec", dont_inherit=True), module.__dict__)
        except BaseException:
            del sys.modules[module_name]
            raise
    classes = {k: v for k, v in vars(sys.modules[module_name]).items() if isinstance(v, type)}
    if name not in classes:
        own = [key for key, value in classes.items() if value.__module__ == module_name]
        raise ValueError(f"{path.name} has no class {name}; it defines {', '.join(own) or 'none'}")
    return classes[name]
