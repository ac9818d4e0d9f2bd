"""Doing a job in a worker: tuning, or training and measuring."""

import random
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import tempo_models
from tempo_bench.evaluation.adapter import Adapter, adapt
from tempo_bench.evaluation.evaluate import evaluate
from tempo_bench.evaluation.measures import measure
from tempo_bench.results.rows import Measures, Training
from tempo_bench.results.runs import Choice
from tempo_bench.runner.jobs import Failure, Job, Outcome, versions
from tempo_bench.runner.user_code.watching import is_the_users
from tempo_bench.util.names import digest
from tempo_env.scoring.metrics import Scores
from tempo_env.tasks.base import BaseTask
from tempo_env.tasks.conditions import for_fit
from tempo_models.base.training_run import validation_loss

TUNING_SHARE = 4  # each candidate gets this fraction of the budget
TUNING_EPISODES = 500

_ONE_AT_A_TIME = threading.Lock()  # jobs seed global generators, and a Dask worker has threads


def execute(jobs: Sequence[Job]) -> list[Outcome | Failure]:
    """Do one job, or several seeds of one recipe side by side, on one thread.

    Whatever the model raises becomes a `Failure` of each of them.
    """
    first = jobs[0]
    outcomes: Sequence[Outcome | Failure]
    with _ONE_AT_A_TIME:
        try:
            with threadpool_limits(1), first.model.running():
                _seed_globals(0)  # for what a user's file draws as it is imported
                outcomes = [_tune(first)] if first.grid else _train_and_measure(jobs)
        except (Exception, SystemExit) as error:
            outcomes = [Failure(_reason(error))] * len(jobs)
        return [replace(outcome, reads=first.model.reads()) for outcome in outcomes]


def _reason(error: BaseException) -> str:
    """An error in one line, with the last place in the user's code that it passed through."""
    reason = f"{type(error).__name__}: {error}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if Path(frame.filename).is_absolute() and is_the_users(frame.filename):
            return f"{reason} ({Path(frame.filename).name}:{frame.lineno})"
    return reason


def _tune(job: Job) -> Outcome:
    budget, losses, failure = max(1, job.presentations // TUNING_SHARE), {}, None
    for index, candidate in enumerate(job.grid):
        try:
            agent = _trained(job, candidate, budget)
            scores = _validation_scores(agent, job.training.task.for_seed(job.seed))
            losses[index] = validation_loss(scores, agent.objective)
        except ValueError as error:  # one candidate may diverge and the other be fine
            failure = error
    if failure and not losses:
        raise failure
    chosen = job.grid[min(losses, key=losses.__getitem__)]
    return Outcome(choice=Choice(chosen=chosen, validation_losses=losses))


def _validation_scores(agent: Adapter, task: BaseTask) -> Scores:
    """Scores on validation episodes that the agent has not learnt from."""
    if task.is_simulated:
        return evaluate(agent, task, TUNING_EPISODES, split="validation")
    if not agent.absorbs_validation:
        return evaluate(agent, task, split="validation")
    # Such a model ends by learning the validation series, and notes its scores just before. The
    # trivial baseline's scores on those series are the same for any agent.
    baseline = evaluate(tempo_models.make("copy"), task, split="validation")
    noted = agent.history[-1]
    return replace(baseline, mse=noted["mse"], step_accuracy=noted["step_accuracy"])


def _train_and_measure(jobs: Sequence[Job]) -> list[Outcome]:
    first = jobs[0]
    if first.tests:  # only then does a report show the training time
        _warm_up(first)
    clock, processor = time.perf_counter(), time.process_time()
    if len(jobs) == 1:
        agents = [_trained(first, first.chosen, first.presentations)]
    else:
        agents = _trained_side_by_side(jobs)
    seconds = (time.perf_counter() - clock) / len(jobs)
    cpu_seconds = (time.process_time() - processor) / len(jobs)

    outcomes = []
    for job, agent in zip(jobs, agents, strict=True):
        tests = [
            Measures(**measure(agent, test.task, job.episodes, traced=job.seed == 0))
            for test in job.tests
        ]
        training = Training(
            parameters=agent.n_parameters,
            train_seconds=round(seconds, 3),
            train_cpu_seconds=round(cpu_seconds, 3),
            versions=versions(),
            history=agent.history,
            validation_accuracy=_validation_accuracy(agent, job),
        )
        outcomes.append(Outcome(training=training, tests=tests, model=_saved(agent)))
    return outcomes


def _validation_accuracy(agent: Adapter, job: Job) -> float | None:
    """The final accuracy on the training items that are held out, if the task has such."""
    task = job.training.task
    if not task.held_out_share:
        return None
    if agent.absorbs_validation:
        return float(agent.history[-1]["final_accuracy"])
    return evaluate(agent, task.for_seed(job.seed), split="validation").final_accuracy


def _trained_side_by_side(jobs: Sequence[Job]) -> list[Adapter]:
    first, seeds = jobs[0], [job.seed for job in jobs]
    source, arguments = first.training.source, for_fit(first.training.arguments)
    untrained = first.model.make(first.chosen).agent
    models = untrained.fit_seeds(source, seeds, first.presentations, progress=False, **arguments)
    return [adapt(model) for model in models]


def _trained(job: Job, chosen: dict[str, Any], presentations: int) -> Adapter:
    _seed_globals(job.seed)
    agent = job.model.make(chosen)
    _seed_globals(job.seed)  # again, since making it may have imported torch
    arguments = for_fit(job.training.arguments)
    source = job.training.source
    source = source.for_seed(job.seed) if isinstance(source, BaseTask) else source
    agent.fit(source, quietly=True, presentations=presentations, seed=job.seed, **arguments)
    return agent


_warm: set[str] = set()


def _warm_up(job: Job) -> None:
    """Import and compile first, so that the training time is that of training."""
    name = digest([job.model.identity, job.training.identity["shapes"], job.training.task.layout])
    if name not in _warm and job.model.make(job.chosen).model is not None:
        with suppress(ValueError):  # the real run will say it
            _trained(job, job.chosen, 1)
    _warm.add(name)


def _seed_globals(seed: int) -> None:
    """An outside agent may draw from these, and a resumed command must give the same scores."""
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def _saved(agent: Adapter) -> bytes | None:
    """The content of the agent's file, if it has learnt something and saves it as one file."""
    if not (agent.learns and agent.can_save):
        return None
    with tempfile.TemporaryDirectory() as folder:
        agent.save(Path(folder, "model"))
        files = [path for path in Path(folder).iterdir() if path.is_file()]
        return files[0].read_bytes() if len(files) == 1 else None
