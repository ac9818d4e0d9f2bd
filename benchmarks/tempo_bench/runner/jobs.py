"""A unit of work that carries all it needs, so that any process on any machine can do it."""

import hashlib
import json
import platform
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import metadata
from typing import Any

import tempo_models
from tempo_bench.evaluation.adapter import Adapter, adapt
from tempo_bench.evaluation.measures import TEST_SEED
from tempo_bench.runner.user_source import Reads, Source, session_of
from tempo_env.registry import get_task
from tempo_env.tasks.base import BaseTask


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Setup:
    """A task under conditions: a built-in id with its arguments, or else the task itself."""

    source: str | BaseTask
    arguments: dict[str, Any] = field(default_factory=dict)

    @property
    def task(self) -> BaseTask:
        return get_task(self.source, **self.arguments)

    @cached_property
    def identity(self) -> dict[str, Any]:
        task = self.task
        return {"shapes": task.digest, "conditions": task.conditions.changes()}


def exam_id(test: Setup, episodes: int) -> str:
    """Names the test episodes: runs that share it were scored on the very same ones."""
    return digest([test.identity, episodes, TEST_SEED])


@dataclass(frozen=True)
class Entrant:
    """A model to run: a zoo name as `spec`, or else a class in a user's `source`."""

    spec: str
    settings: dict[str, Any]
    identity: dict[str, Any]
    source: Source | None = None

    def running(self) -> AbstractContextManager[None]:
        """The block in which the model is made and used, so that the files it reads are seen."""
        return session_of(self.source).active() if self.source else nullcontext()

    def make(self, chosen: dict[str, Any]) -> Adapter:
        """A new agent, with these settings from its grid."""
        if self.source:
            return adapt(session_of(self.source).make(chosen | self.settings))
        return adapt(tempo_models.make(self.spec, **chosen | self.settings))

    def reads(self) -> Reads:
        """The user's files that the model has read in this process."""
        return session_of(self.source).reads() if self.source else {}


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
        """All that decides the outcome, but for the files that a user's model reads."""
        return self.recipe | {
            "seed": self.seed, "tests": [test.identity for test in self.tests],
            "episodes": self.episodes, "test_seed": TEST_SEED, "grid": self.grid,
            "tempo": versions()["tempo-env"],
        }  # fmt: skip

    @cached_property
    def key(self) -> str:
        return digest(self.identity)


@cache
def versions() -> dict[str, str]:
    packages = ("tempo-env", "gymnasium", "numba", "numpy", "torch")
    return {"python": platform.python_version()} | {p: metadata.version(p) for p in packages}
