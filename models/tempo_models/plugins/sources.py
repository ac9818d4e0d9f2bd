"""Users' own model files, given as "file.py:Class"."""

import ast
import hashlib
import os
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MOST_JOINS = 3  # strings that make up one path

_homes: dict[str, str] = {}  # the folder that each model's neighbour was imported from


def is_file_spec(name: str) -> bool:
    """Whether a model's name is a user's file, and not a name in the zoo."""
    return isinstance(name, str) and (".py:" in name or name.endswith(".py"))


def split_spec(spec: str) -> tuple[Path, str]:
    """The file and the class name. The file must exist."""
    file, _, name = spec.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise ValueError(f"a model file must be given as file.py:Class, got {spec!r}")
    if not Path(file).is_file():
        raise FileNotFoundError(f"there is no model file {file}")
    return Path(file).resolve(), name


def code_files(spec: str) -> list[Path]:
    """A model's file, and the files in its folder that import statements lead to from there."""
    model_file = split_spec(spec)[0]
    found = [model_file]
    for file in found:
        for imported in _imported(ast.parse(file.read_bytes(), file), file, model_file.parent):
            if imported not in found and os.path.isfile(imported):
                found.append(imported)
    return found


def named_files(spec: str, settings: dict[str, Any]) -> list[Path]:
    """The other files that strings in a model's code or settings name.

    Strings are joined as in `folder / "weights" / "last.safetensors"`. Paths in the model's folder
    are absolute, and those in the working folder are relative.
    """
    code = code_files(spec)
    strings = set(_strings_in_settings(settings))
    for file in code:
        strings.update(_strings_in_code(ast.parse(file.read_bytes(), file)))
    found = [Path(string) for string in strings if os.path.isabs(string) and os.path.isfile(string)]
    relative = [string for string in strings if not os.path.isabs(string)]

    starts = {file.parent for file in code} | {Path()}
    for start in starts:
        folders = {start}
        for _ in range(MOST_JOINS):
            paths = {
                Path(os.path.normpath(folder / name)) for folder in folders for name in relative
            }
            found += filter(os.path.isfile, paths)
            folders = set(filter(os.path.isdir, paths))
    return sorted({file for file in found if file.absolute() not in code})


def _strings_in_settings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings_in_settings(item)


def _strings_in_code(node: ast.AST) -> Iterator[str]:
    """The string constants, but for those in the part that only runs as a script."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"):
        for child in ast.iter_child_nodes(node):
            yield from _strings_in_code(child)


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
    code = [file.relative_to(path.parent) for file in code_files(spec)]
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
