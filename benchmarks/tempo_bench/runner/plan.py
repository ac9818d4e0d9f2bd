"""From a suite to its jobs. Everything is checked here, before any of them starts."""

import json
import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from tempo_bench.runner.jobs import Entrant, Job, Setup
from tempo_bench.runner.user_source import Source
from tempo_bench.suite import Condition, Entry, Suite
from tempo_env.registry import get_task
from tempo_env.tasks import BUILT_IN
from tempo_env.tasks.base import BaseTask
from tempo_models.plugins.sources import is_file_spec

log = logging.getLogger(__name__)

Grid = tuple[dict[str, Any], ...]

GRID_SIZE = 2
DEFAULT_EPISODES = 2000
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


def plan(suite: Suite, tasks: Mapping[str, BaseTask]) -> list[Run]:
    """The runs of a suite. `tasks` holds those of its envs that are not registered."""
    labels = [entry.label for entry in suite.models]
    if len(set(labels)) < len(labels):
        raise ValueError(f"two models share a name among {labels}; give each a name of its own")
    entries = [entry for entry in suite.models if entry not in map(_plain, YARDSTICKS)]
    if taken := set(YARDSTICKS) & {entry.label for entry in entries}:
        raise ValueError(f"{taken.pop()!r} names a yardstick; give a changed one a name of its own")
    entrants, runs = [(entry, *_entrant(entry, suite.tune)) for entry in entries], []
    ideal, nearest = (_entrant(_plain(name))[0] for name in YARDSTICKS)
    as_entrant = [(_plain(NEAREST), *_entrant(_plain(NEAREST)))] if NEAREST in labels else []
    for only, env, training, tests, setup, exams in _cells(suite, tasks):
        task, where = setup.task, f"{env}, {training.name}"
        episodes = _test_episodes(suite, env, task)
        if not task.is_simulated:
            job = Job(f"{NEAREST}, {where}", nearest, setup, 1, 0, exams, episodes)
            runs.append(Run(env, NEAREST, training, tests, job, None, True))
        else:
            asked_for = IDEAL in (labels if only is None else only)
            for test, exam in zip(tests, exams, strict=True):
                job = Job(f"{IDEAL}, {env}, {test.name}", ideal, exam, 1, 0, (exam,), episodes)
                runs.append(Run(env, IDEAL, training, [test], job, None, True, asked_for))
        budget = suite.budget(task)
        for entry, entrant, grid in entrants + as_entrant if task.is_simulated else entrants:
            if only is not None and entry.label not in only:
                continue
            job = Job(f"{entry.label}, {where}", entrant, setup, budget)
            tuning = None
            if len(grid) > 1:
                tuning = replace(job, title=f"tuning {job.title}", grid=grid)
            else:
                job = replace(job, chosen=grid[0])
            for seed in range(entry.seeds or suite.seeds):
                title = f"{job.title}, seed {seed}"
                seeded = replace(job, title=title, seed=seed, tests=exams, episodes=episodes)
                runs.append(
                    Run(env, entry.label, training, tests, seeded, tuning, tuned=suite.tune)
                )
    if IDEAL in labels and not any(run.model == IDEAL for run in runs):
        log.warning(f"recordings have no ideal observer; their yardstick is {NEAREST}")
    if idle := {entry.label for entry in entries} - {run.model for run in runs}:
        raise ValueError(f"no study of this suite runs {idle.pop()}; add it to a study's models")
    return runs


def _plain(model: str) -> Entry:
    return Entry(model=model)


def _cells(suite: Suite, tasks: Mapping[str, BaseTask]) -> list[Any]:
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


def _setup(env: str | BaseTask, condition: Condition) -> Setup:
    task = get_task(env, **condition.values)
    return Setup(env, condition.values) if env in BUILT_IN else Setup(task)


def _entrant(entry: Entry, tune: bool = False) -> tuple[Entrant, Grid]:
    """A model and, if it is to be tuned, its grid.

    Its identity includes its defaults, since those may change too.
    """
    spec, source = entry.model, None
    if is_file_spec(spec):
        source = Source.of(spec, entry.settings)
        spec = f"{source.file_name}:{source.class_name}"
    entrant = Entrant(spec, entry.settings, {}, source)
    with entrant.running():
        try:
            agent = entrant.make({})
        except TypeError as error:
            raise ValueError(f"{entry.label} cannot be made with its settings: {error}") from None
        if source:
            source.loaded = entrant.reads()
        grid = _grid(entry.label, entrant, agent.grid) if tune else ({},)
    if source:
        for name in source.loaded:
            source.expect(name)
    identity = {
        "name": spec,
        "settings": json.loads(json.dumps(agent.settings | entry.settings)),
        "source": source.code if source else {},
    }
    return replace(entrant, identity=identity), grid


def _grid(label: str, entrant: Entrant, grid: Any) -> Grid:
    """The distinct candidates in an agent's `grid`, without the settings that the suite fixes."""
    is_list = isinstance(grid, list | tuple) and len(grid) > 0
    if not is_list or not all(isinstance(candidate, dict) for candidate in grid):
        raise ValueError(
            f"{label}'s grid must be a list of settings to try, such as "
            f'[{{}}, {{"width": 64}}], got {grid!r:.80}'
        )
    if len(grid) > GRID_SIZE:
        raise ValueError(f"{label} has a grid of {len(grid)}; every model gets {GRID_SIZE}")
    distinct = []
    for candidate in grid:
        try:
            json.dumps(candidate)  # the choice is stored
            free = {name: candidate[name] for name in candidate if name not in entrant.settings}
            entrant.make(free)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{label} cannot use {candidate} from its grid: {error}") from None
        if free not in distinct:
            distinct.append(free)
    return tuple(distinct)


def _test_episodes(suite: Suite, env: str, task: BaseTask) -> int:
    """A recording is tested at most once, since a repeat would be no new evidence."""
    series = task.for_split("test").n_episodes
    if series is None:
        return suite.episodes or DEFAULT_EPISODES
    if suite.episodes and suite.episodes > series:
        log.warning(f"{env} has {series} test series, so there are {series} test episodes")
    return min(suite.episodes or series, series)
