"""A folder's report, tables and figures. A manifest lists them, so that old ones can be removed.

A file is removed only if the manifest has its name and its hash. Any other file is the user's.
"""

import base64
import json
from collections.abc import Mapping
from pathlib import Path

from tempo_bench.util.names import hash_of
from tempo_bench.util.outputs import LOCK, MANIFEST, REPORT, TABLE_SUFFIXES, TABLES, lock_of
from tempo_env.util.files import write_atomically


def replace_exports(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write `files`, by their paths in `folder`, and remove the earlier exports that they lack."""
    folder.mkdir(parents=True, exist_ok=True)
    with lock_of(folder):
        earlier = _exports_in(folder)
        hashes = {name: hash_of(content) for name, content in files.items()}
        for name in earlier.keys() - files.keys():
            (folder / name).unlink()
        # If this is interrupted, each file is then still listed, with either of its contents.
        _write_manifest(folder, [*earlier.items(), *hashes.items()])
        for name, content in files.items():
            write_atomically(folder / name, content)
        _write_manifest(folder, list(hashes.items()))


def _write_manifest(folder: Path, entries: list[tuple[str, str]]) -> None:
    write_atomically(folder / MANIFEST, json.dumps(entries))


def _exports_in(folder: Path) -> dict[str, str]:
    """The hash of each export that is still as Tempo wrote it."""
    present = {
        path.relative_to(folder).as_posix(): hash_of(path.read_bytes())
        for pattern in REPORT
        for path in folder.glob(pattern)
        if pattern not in (LOCK, MANIFEST) and path.is_file()
    }
    try:
        listed = {(name, found) for name, found in json.loads((folder / MANIFEST).read_bytes())}
    except (FileNotFoundError, ValueError, TypeError):
        return {name: present[name] for name in _shown_in_report(folder) if name in present}
    return {name: found for name, found in present.items() if (name, found) in listed}


def _shown_in_report(folder: Path) -> list[str]:
    """The exports of a folder that has no manifest, as Tempo 0.1 left it."""
    report = folder / "report.html"
    page = report.read_bytes() if report.is_file() else b""
    if b"Tempo" not in page or b"data:image/png;base64," not in page:
        return []
    names = ["report.html"]
    for picture in folder.glob("figures/*.png"):
        if picture.stat().st_size and base64.b64encode(picture.read_bytes()) in page:
            names += [f"figures/{picture.stem}.png", f"figures/{picture.stem}.pdf"]
    for table in TABLES:
        forms = [f"tables/{table}{suffix}" for suffix in TABLE_SUFFIXES]
        if all((folder / form).is_file() for form in forms):
            names += forms
    return names
