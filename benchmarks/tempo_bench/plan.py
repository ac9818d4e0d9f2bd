"""From a suite to its jobs. Everything is checked here, before any of them starts."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import tempo_models
from tempo_bench.jobs import Entrant, Job, Setup
from tempo_bench.suite import Condition, Entry, Suite
from tempo_env.registry import get_task
from tempo_env.task import Task
from tempo_env.tasks import BUILT_IN
from tempo_models.sources import is_file_spec, source_files, split_spec

GRID_SIZE = 2
YARDSTICKS = IDEAL, NEAREST = "ideal", "nearest-neighbour"


class Run(NamedTuple):
    """A job, with the names under which its results appear."""

    env: str
    model: str
    training: Condition
    tests: list[Condition]
    job: Job
    tuning: Job | None = None
    yardstick: bool = False  # whether skills are measured against it
    asked_for: bool = True
    tuned: bool = False  # whether its suite lets models choose from their grids


def plan(suite: Suite, tasks: Mapping[str, Task]) -> list[Run]:
    """The runs of a suite. `tasks` holds those of its envs that are not registered."""
    labels = [entry.label for entry in suite.models]
    if len(set(labels)) < len(labels):
        raise ValueError(f"two models share a name among {labels}; give each a name of its own")
    entries = [entry for entry in suite.models if entry not in map(_plain, YARDSTICKS)]
    if taken := set(YARDSTICKS) & {entry.label for entry in entries}:
        raise ValueError(f"{taken.pop()!r} names a yardstick; give a changed one a name of its own")
    entrants, runs = [(entry, *_entrant(entry)) for entry in entries], []
    ideal, nearest = (_entrant(_plain(name))[0] for name in YARDSTICKS)
    as_entrant = [(_plain(NEAREST), *_entrant(_plain(NEAREST)))] if NEAREST in labels else []
    for only, env, training, tests, setup, exams in _cells(suite, tasks):
        task, episodes, where = setup.task, suite.episodes, f"{env}, {training.name}"
        if task.recorded:
            episodes = len(task.for_split("test").labels)
            job = Job(f"{NEAREST}, {where}", nearest, setup, 1, 0, exams, episodes)
            runs.append(Run(env, NEAREST, training, tests, job, None, True))
        else:
            for test, exam in zip(tests, exams, strict=True):
                job = Job(f"{IDEAL}, {env}, {test.name}", ideal, exam, 1, 0, (exam,), episodes)
                runs.append(Run(env, IDEAL, training, [test], job, None, True, IDEAL in labels))
        budget = suite.budget(task)
        for entry, entrant, grid in entrants if task.recorded else entrants + as_entrant:
            if only is not None and entry.label not in only:
                continue
            job = Job(f"{entry.label}, {where}", entrant, setup, budget)
            tuning = None
            if suite.tune and len(grid) > 1:
                tuning = replace(job, title=f"tuning {job.title}", grid=grid)
            for seed in range(entry.seeds or suite.seeds):
                title = f"{job.title}, seed {seed}"
                seeded = replace(job, title=title, seed=seed, tests=exams, episodes=episodes)
                runs.append(
                    Run(env, entry.label, training, tests, seeded, tuning, tuned=suite.tune)
                )
    if idle := {entry.label for entry in entries} - {run.model for run in runs}:
        raise ValueError(f"no study of this suite runs {idle.pop()}; add it to a study's models")
    return runs


def _plain(model: str) -> Entry:
    return Entry(model=model)


def _cells(suite: Suite, tasks: Mapping[str, Task]) -> list[Any]:
    cells, named = [], set()
    for study in suite.study:
        for env in dict.fromkeys(study.envs):
            for training, tests in study.trainings():
                for test in tests:
                    if (env, training.name, test.name) in named:
                        raise ValueError(f"{env} has two conditions named {test.name!r}")
                    named.add((env, training.name, test.name))
                setup = _setup(tasks.get(env, env), training)
                exams = [setup if t is training else _setup(tasks.get(env, env), t) for t in tests]
                cells.append((study.models, env, training, tests, setup, tuple(exams)))
    return cells


def _setup(env: str | Task, condition: Condition) -> Setup:
    task = get_task(env, **condition.values)
    return Setup(env, condition.values) if env in BUILT_IN else Setup(task)


def _entrant(entry: Entry) -> tuple[Entrant, tuple[dict[str, Any], ...]]:
    """A model and its grid. Its identity includes its defaults, since those may change too."""
    agent, spec, files = tempo_models.make(entry.model, **entry.settings), entry.model, {}
    if is_file_spec(spec):
        files, spec = source_files(spec), f"{Path(split_spec(spec)[0]).name}:{split_spec(spec)[1]}"
    defaults = agent.settings if isinstance(agent, tempo_models.Model) else {}
    identity = {
        "name": spec,
        "settings": json.loads(json.dumps(defaults | entry.settings)),
        "source": {name: hashlib.sha256(text).hexdigest()[:16] for name, text in files.items()},
    }
    grid = getattr(agent, "grid", [{}])
    if not (isinstance(grid, list) and all(isinstance(candidate, dict) for candidate in grid)):
        grid = [{}]  # an attribute that happens to have this name
    if len(grid) > GRID_SIZE:
        raise ValueError(f"{entry.label} has a grid of {len(grid)}; every model gets {GRID_SIZE}")
    free = [{k: v for k, v in c.items() if k not in entry.settings} for c in grid]
    distinct = tuple(c for i, c in enumerate(free) if c not in free[:i])
    return Entrant(spec, entry.settings, identity, files), distinct
