"""A job and what comes of it. A job carries all it needs, so that any machine can do it."""

import platform
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import metadata

import tempo_models
from tempo_bench.evaluation.adapter import Adapter, adapt
from tempo_bench.evaluation.measures import TEST_SEED
from tempo_bench.results.reads import Reads
from tempo_bench.results.rows import Json, Measures, Training
from tempo_bench.results.runs import Choice
from tempo_bench.runner.user_code.loading import loader_of
from tempo_bench.runner.user_code.source import Source
from tempo_bench.util.names import digest
from tempo_env.registry import get_task
from tempo_env.tasks.base import BaseTask


@dataclass(frozen=True)
class TaskSpec:
    """A task under conditions: a built-in id with its arguments, or else the task itself."""

    source: str | BaseTask
    arguments: Json = field(default_factory=dict)

    @cached_property
    def identity(self) -> Json:
        """All that decides the task's episodes."""
        task = self.task
        return {"shapes": task.digest, "conditions": task.conditions.changes()}

    @property
    def task(self) -> BaseTask:
        """The task, under those conditions."""
        return get_task(self.source, **self.arguments)

    def test_set_id(self, episodes: int) -> str:
        """Names this many test episodes: runs that share it were scored on the very same ones."""
        return digest([self.identity, episodes, TEST_SEED])


@dataclass(frozen=True)
class ModelSpec:
    """A model to run.

    Attributes:
        name: A zoo name, or "file.py:Class" without the file's folder.
        settings: Those that were given. They win over any from the model's grid.
        identity: The name, the settings with their defaults, and a hash of any user's code.
        source: Where a user's class is. None for a zoo model.
    """

    name: str
    settings: Json
    identity: Json
    source: Source | None = None

    def running(self) -> AbstractContextManager[None]:
        """The block in which the model is made and used, so that the files it reads are seen."""
        return loader_of(self.source).active() if self.source else nullcontext()

    def make(self, chosen: Json) -> Adapter:
        """A new agent, with these settings from its grid."""
        if self.source:
            return adapt(loader_of(self.source).make(chosen | self.settings))
        return adapt(tempo_models.make(self.name, **chosen | self.settings))

    def reads(self) -> Reads:
        """The user's files that the model has read in this process."""
        return loader_of(self.source).reads() if self.source else {}


@dataclass(frozen=True)
class Job:
    """Train once and measure under each of `tests`; or, given a `grid`, choose from it.

    Attributes:
        title: Its name in progress messages.
        model: What to train.
        training: What to train it on.
        presentations: The training budget.
        seed: The training seed.
        tests: What to score it on. With none, the job only trains and keeps the model.
        episodes: How many episodes each test has.
        chosen: The settings that tuning chose.
        grid: For a tuning job, the settings to choose among.
        side_by_side: How many seeds of this recipe one process may train at once. More than one
            needs a model with `fit_seeds`, which gives the same models as `fit`.
    """

    title: str
    model: ModelSpec
    training: TaskSpec
    presentations: int
    seed: int = 0
    tests: tuple[TaskSpec, ...] = ()
    episodes: int = 0
    chosen: Json = field(default_factory=dict)
    grid: tuple[Json, ...] = ()
    side_by_side: int = 1

    @cached_property
    def recipe(self) -> Json:
        """All that decides the trained model, but for the seed."""
        return {
            "model": self.model.identity,
            "chosen": self.chosen,
            "training": self.training.identity,
            "presentations": self.presentations,
        }

    @cached_property
    def identity(self) -> Json:
        """All that decides the outcome, but for the files that a user's model reads."""
        return self.recipe | {
            "seed": self.seed,
            "tests": [test.identity for test in self.tests],
            "episodes": self.episodes,
            "test_seed": TEST_SEED,
            "grid": self.grid,
            "tempo": versions()["tempo-env"],
        }

    @cached_property
    def key(self) -> str:
        """The hash of `identity`, under which the run is stored."""
        return digest(self.identity)

    @cached_property
    def test_set_ids(self) -> list[str]:
        """The name of each test's episodes."""
        return [test.test_set_id(self.episodes) for test in self.tests]


@dataclass(frozen=True)
class Outcome:
    """What a job that succeeded sends back.

    Attributes:
        choice: What a tuning job chose. None for any other job.
        training: How the training went. None for a tuning job.
        tests: The scores under each of the job's tests.
        model: The content of the trained model's file, if it has one.
        reads: For a user's model, the files that it read.
    """

    choice: Choice | None = None
    training: Training | None = None
    tests: list[Measures] = field(default_factory=list)
    model: bytes | None = None
    reads: Reads = field(default_factory=dict)


@dataclass(frozen=True)
class Failure:
    """Why a job failed, in one line, and the user's files that it had read by then."""

    error: str
    reads: Reads = field(default_factory=dict)


@cache
def versions() -> dict[str, str]:
    """The version of Python and of each package that scores may depend on."""
    packages = ("tempo-env", "gymnasium", "numba", "numpy", "torch")
    return {"python": platform.python_version()} | {p: metadata.version(p) for p in packages}
