"""The model file: safetensors, with versioned JSON metadata. Reading one runs no code from it."""

import hashlib
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from tempo_env.util.files import write_atomically

FORMAT = 2
UNREADABLE = safetensors.SafetensorError, json.JSONDecodeError, AttributeError, KeyError, TypeError


def to_bytes(record: dict[str, Any], tensors: dict[str, np.ndarray]) -> bytes:
    """The content of a model file."""
    tensors = {name: np.array(values, order="C") for name, values in tensors.items()}
    record = json.loads(json.dumps(record, default=lambda value: np.asarray(value).tolist()))
    text = json.dumps({"format": FORMAT, **record, "checksum": _checksum(FORMAT, record, tensors)})
    return safetensors.numpy.save(tensors, {"tempo": text})


def write(
    path: str | os.PathLike[str], record: dict[str, Any], tensors: dict[str, np.ndarray]
) -> None:
    """Write a model file. If that fails, an earlier file at `path` stays as it was."""
    write_atomically(path, to_bytes(record, tensors))


def read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A model file's record and tensors."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"there is no model file at {path}")
    if Path(path).suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        raise ValueError(
            f"{path} is a zip file and not a Tempo model. If it is a Stable-Baselines3 policy, "
            "load it with that library and give it to tempo_bench.evaluate or tempo_bench.film"
        )
    try:
        with safetensors.safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            if "tempo" not in metadata:
                raise ValueError(f"{path} is a safetensors file, but not a Tempo model")
            names = file.keys()
            tensors = {name: np.array(file.get_tensor(name)) for name in names}
        record = json.loads(metadata["tempo"])
        version = record.pop("format")
        if version > FORMAT:
            raise ValueError(
                f"{path} has model format {version}, from a newer Tempo; this one reads formats "
                f"up to {FORMAT}, so upgrade Tempo"
            )
        if record.pop("checksum") != _checksum(version, record, tensors):
            raise ValueError(f"{path} is damaged: its content does not match its checksum")
    except UNREADABLE as error:
        raise ValueError(
            f"{path} is damaged, truncated or not a Tempo model file ({error})"
        ) from None
    return record, tensors


def _checksum(version: int, record: dict[str, Any], tensors: dict[str, np.ndarray]) -> str:
    """Format 1 covers the tensors' names and bytes. Later formats cover everything."""
    digest = hashlib.sha256()
    if version != 1:
        layouts = {name: (values.dtype.str, values.shape) for name, values in tensors.items()}
        digest.update(json.dumps([version, record, layouts], sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].tobytes())
    return digest.hexdigest()[:16]
