"""A results folder. Finished jobs are added to it one file at a time, and never replaced."""

import json
from pathlib import Path
from typing import Any

from filelock import FileLock

from tempo_bench.rows import FORMAT
from tempo_env.files import write_atomically


def checked_format(content: Any, path: Path) -> dict[str, Any]:
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise ValueError(f"{path} is not a Tempo results file")
    if content["format"] > FORMAT:
        raise ValueError(
            f"{path} has results format {content['format']}, from a newer Tempo; this one reads "
            f"formats up to {FORMAT}, so upgrade Tempo"
        )
    return content


class Store:
    """`runs/KEY.json` holds a job's settings and findings, and `runs/KEY.safetensors` its model."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / "runs").mkdir(parents=True, exist_ok=True)
        self.lock = FileLock(folder / ".lock")

    def get(self, key: str) -> dict[str, Any] | None:
        path = self.folder / "runs" / f"{key}.json"
        if not path.exists():
            return None
        try:
            return checked_format(json.loads(path.read_bytes()), path)
        except (json.JSONDecodeError, UnicodeDecodeError):
            raise ValueError(f"{path} is damaged; delete it to have that run done again") from None

    def put(self, key: str, record: dict[str, Any], model: bytes | None = None) -> dict[str, Any]:
        """Store a record unless another command got there first. Returns the one that is stored."""
        with self.lock:
            if self.get(key) is None:
                file = None
                if model is not None:
                    file = f"runs/{key}.{'safetensors' if model[8:9] == b'{' else 'model'}"
                    write_atomically(self.folder / file, model)
                content = {"format": FORMAT, **record, "model_file": file}
                write_atomically(self.folder / "runs" / f"{key}.json", json.dumps(content))
            stored = self.get(key)
        assert stored is not None
        return stored
