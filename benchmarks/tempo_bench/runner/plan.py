"""From a suite to its jobs. Everything is checked here, before any of them starts."""

import json
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from tempo_bench.results.rows import IDEAL, NEAREST, YARDSTICKS
from tempo_bench.runner.jobs import Job, ModelSpec, TaskSpec
from tempo_bench.runner.user_code.source import Source
from tempo_bench.suite import Condition, Entry, Suite
from tempo_env.registry import get_task
from tempo_env.tasks import BUILT_IN
from tempo_env.tasks.base import BaseTask
from tempo_models.plugins.sources import is_file_spec

log = logging.getLogger(__name__)

Grid = tuple[dict[str, Any], ...]

GRID_SIZE = 2
DEFAULT_EPISODES = 2000


@dataclass(frozen=True)
class PlannedRun:
    """A job, with the names under which its results appear.

    Attributes:
        env, model: Their names in the suite.
        training, tests: The conditions of the job's training, and of each of its tests.
        job: The work itself.
        tuning: The job that must first choose the model's settings, if there is a choice.
        yardstick, asked_for, tuned: As in a row's `Heading`.
    """

    env: str
    model: str
    training: Condition
    tests: list[Condition]
    job: Job
    tuning: Job | None = None
    yardstick: bool = False
    asked_for: bool = True
    tuned: bool = False


class _Trial(NamedTuple):
    """One env under one training condition, with its tests and the labels of its models."""

    env: str
    models: list[str]
    training: Condition
    tests: list[Condition]
    training_task: TaskSpec
    test_tasks: tuple[TaskSpec, ...]
    episodes: int


def plan(suite: Suite, tasks: Mapping[str, BaseTask]) -> list[PlannedRun]:
    """The runs of a suite, with a yardstick for each test.

    Args:
        suite: What to run.
        tasks: Those of its envs that are not registered, by name.

    Raises:
        ValueError: If a model cannot be made, a condition does not suit its task, names clash, or
            a test has another number of sensors than its training.
    """
    labels = [entry.label for entry in suite.models]
    if len(set(labels)) < len(labels):
        raise ValueError(f"two models share a name among {labels}; give each a name of its own")
    yardsticks = {name: Entry(model=name) for name in YARDSTICKS}
    entries = [entry for entry in suite.models if entry not in yardsticks.values()]
    if taken := yardsticks.keys() & {entry.label for entry in entries}:
        raise ValueError(f"{taken.pop()!r} names a yardstick; give a changed one a name of its own")
    models = {entry.label: checked_model(entry, tune=suite.tune) for entry in entries}
    models |= {name: checked_model(entry) for name, entry in yardsticks.items()}

    runs: list[PlannedRun] = []
    for trial in _trials(suite, tasks):
        task = trial.training_task.task
        yardstick, budget = yardstick_of(task), suite.budget(task)
        runs += _yardstick_runs(trial, models[yardstick][0])
        # In a simulation, the nearest neighbour competes like any other model.
        competitors = [*entries, yardsticks[NEAREST]] if yardstick == IDEAL else entries
        for entry in competitors:
            if entry.label in trial.models:
                runs += _model_runs(suite, trial, entry, *models[entry.label], budget)
    if IDEAL in labels and not any(run.model == IDEAL for run in runs):
        log.warning(f"recordings have no ideal observer; their yardstick is {NEAREST}")
    if idle := {entry.label for entry in entries} - {run.model for run in runs}:
        raise ValueError(f"no study of this suite runs {idle.pop()}; add it to a study's models")
    return runs


def yardstick_of(task: BaseTask) -> Literal["ideal", "nearest-neighbour"]:
    """The model whose scores on a task count as a skill of 1."""
    return IDEAL if task.is_simulated else NEAREST


def _yardstick_runs(trial: _Trial, model: ModelSpec) -> Iterator[PlannedRun]:
    """The nearest neighbour is trained once. The ideal observer is told each test's laws."""
    env, training, episodes = trial.env, trial.training, trial.episodes
    if model.name == NEAREST:
        title = f"{NEAREST}, {env}, {training.name}"
        job = Job(title, model, trial.training_task, 1, tests=trial.test_tasks, episodes=episodes)
        yield PlannedRun(env, NEAREST, training, trial.tests, job, yardstick=True)
        return
    asked_for = IDEAL in trial.models
    for test, task in zip(trial.tests, trial.test_tasks, strict=True):
        job = Job(f"{IDEAL}, {env}, {test.name}", model, task, 1, tests=(task,), episodes=episodes)
        yield PlannedRun(env, IDEAL, training, [test], job, yardstick=True, asked_for=asked_for)


def _model_runs(
    suite: Suite, trial: _Trial, entry: Entry, model: ModelSpec, grid: Grid, budget: int
) -> Iterator[PlannedRun]:
    """A run for each seed. They share one tuning job, if the grid leaves a choice."""
    title = f"{entry.label}, {trial.env}, {trial.training.name}"
    job, tuning = Job(title, model, trial.training_task, budget), None
    if len(grid) > 1:
        tuning = replace(job, title=f"tuning {title}", grid=grid)
    else:
        job = replace(job, chosen=grid[0])
    job = replace(job, tests=trial.test_tasks, episodes=trial.episodes)
    for seed in range(entry.seeds or suite.seeds):
        seeded = replace(job, title=f"{title}, seed {seed}", seed=seed)
        yield PlannedRun(
            trial.env, entry.label, trial.training, trial.tests, seeded, tuning, tuned=suite.tune
        )


def _trials(suite: Suite, tasks: Mapping[str, BaseTask]) -> list[_Trial]:
    trials, cells = [], set()
    for study in suite.study:
        models = [entry.label for entry in suite.models] if study.models is None else study.models
        for env in dict.fromkeys(study.envs):
            source = tasks.get(env, env)
            for training, tests in study.trainings():
                trained = _task_spec(source, training)
                tested = tuple(trained if t is training else _task_spec(source, t) for t in tests)
                for test, spec in zip(tests, tested, strict=True):
                    if (env, training.name, test.name) in cells:
                        raise ValueError(f"{env} has two conditions named {test.name!r}")
                    cells.add((env, training.name, test.name))
                    _check_sensors(f"{env}, {test.name}", trained.task, spec.task)
                episodes = _test_episodes(suite, env, trained.task)
                trials.append(_Trial(env, models, training, tests, trained, tested, episodes))
    return trials


def _task_spec(env: str | BaseTask, condition: Condition) -> TaskSpec:
    """A built-in task travels as its id, and any other whole, since a worker cannot look it up."""
    task = get_task(env, **condition.values)
    return TaskSpec(env, condition.values) if env in BUILT_IN else TaskSpec(task)


def _check_sensors(test_name: str, training: BaseTask, test: BaseTask) -> None:
    trained, tested = training.layout.channels, test.layout.channels
    if trained != tested:
        raise ValueError(
            f"the test {test_name} has {tested} sensor(s), but its training has {trained}, and a "
            "model has one input and one prediction for each sensor that it was trained with. "
            "Test at other angles of as many sensors, or use sweep to train at each level"
        )


def checked_model(entry: Entry, *, tune: bool = False) -> tuple[ModelSpec, Grid]:
    """A model that is known to be makeable, and the settings to choose among.

    Its identity includes its defaults, since those may change too. Without `tune`, the grid has
    one empty candidate.

    Raises:
        ValueError: If the model cannot be made with its settings, or with those of its grid.
    """
    name, source = entry.model, None
    if is_file_spec(name):
        source = Source.of(name, entry.settings)
        name = f"{source.file_name}:{source.class_name}"
    model = ModelSpec(name, entry.settings, {}, source)
    with model.running():
        try:
            agent = model.make({})
        except TypeError as error:
            raise ValueError(f"{entry.label} cannot be made with its settings: {error}") from None
        if source:
            source.loaded = model.reads()
        grid = _grid(entry.label, model, agent.grid) if tune else ({},)
    if source:
        for file in source.loaded:
            source.expect(file)
    identity = {
        "name": name,
        "settings": json.loads(json.dumps(agent.settings | entry.settings)),
        "source": source.code if source else {},
    }
    return replace(model, identity=identity), grid


def _grid(label: str, model: ModelSpec, grid: Any) -> Grid:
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
            free = {name: candidate[name] for name in candidate if name not in model.settings}
            model.make(free)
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
