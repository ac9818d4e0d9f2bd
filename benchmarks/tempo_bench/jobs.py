"""A unit of work that carries all it needs, so that any process on any machine can do it."""

import hashlib
import json
import platform
import tempfile
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import tempo_models
from tempo_bench.measures import TEST_SEED
from tempo_env.registry import get_task
from tempo_env.task import Task


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Setup:
    """A task under conditions: a built-in id with its arguments, or else the task itself."""

    source: str | Task
    arguments: dict[str, Any] = field(default_factory=dict)

    @property
    def task(self) -> Task:
        return get_task(self.source, **self.arguments)

    @cached_property
    def identity(self) -> dict[str, Any]:
        task = self.task
        return {"shapes": task.digest, "conditions": task.conditions.changes()}


@dataclass(frozen=True)
class Entrant:
    """A model to run. `files` holds the source of an outside one, which `spec` then names."""

    spec: str
    settings: dict[str, Any]
    identity: dict[str, Any]
    files: dict[str, bytes] = field(default_factory=dict)

    def make(self, chosen: dict[str, Any]) -> Any:
        spec = self.spec
        if self.files:
            spec = str(_unpacked(tuple(self.files.items())) / spec)
        return tempo_models.make(spec, **chosen | self.settings)


@dataclass(frozen=True)
class Job:
    """Train once and measure under each of `tests`; or, given a `grid`, choose from it."""

    title: str
    entrant: Entrant
    training: Setup
    presentations: int
    seed: int = 0
    tests: tuple[Setup, ...] = ()
    episodes: int = 0
    chosen: dict[str, Any] = field(default_factory=dict)
    grid: tuple[dict[str, Any], ...] = ()

    @cached_property
    def recipe(self) -> dict[str, Any]:
        """All that decides the trained model, but for the seed."""
        return {
            "model": self.entrant.identity, "chosen": self.chosen,
            "training": self.training.identity, "presentations": self.presentations,
        }  # fmt: skip

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that decides the outcome."""
        return self.recipe | {
            "seed": self.seed, "tests": [test.identity for test in self.tests],
            "episodes": self.episodes, "test_seed": TEST_SEED, "grid": self.grid,
            "tempo": versions()["tempo-env"],
        }  # fmt: skip

    @cached_property
    def key(self) -> str:
        return digest(self.identity)


_folders: list[tempfile.TemporaryDirectory[str]] = []  # kept until the process ends


@cache
def _unpacked(files: tuple[tuple[str, bytes], ...]) -> Path:
    """A folder with this very source, whatever has become of the user's files since."""
    _folders.append(tempfile.TemporaryDirectory(prefix="tempo-model-"))
    for name, content in files:
        path = Path(_folders[-1].name, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return Path(_folders[-1].name)


@cache
def versions() -> dict[str, str]:
    packages = ("tempo-env", "gymnasium", "numba", "numpy", "torch")
    return {"python": platform.python_version()} | {p: metadata.version(p) for p in packages}
