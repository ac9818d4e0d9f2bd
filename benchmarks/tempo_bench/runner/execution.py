"""Doing a job: tuning, or training and measuring."""

import random
import sys
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import tempo_models
from tempo_bench.evaluation.adapter import Adapter
from tempo_bench.evaluation.evaluate import evaluate
from tempo_bench.evaluation.measures import measure
from tempo_bench.runner.jobs import Job, digest, versions
from tempo_bench.runner.user_source import Reads
from tempo_bench.runner.watching import is_the_users
from tempo_env.scoring.metrics import Scores
from tempo_env.tasks.base import BaseTask
from tempo_env.tasks.conditions import for_fit
from tempo_models.base.training_run import validation_loss

TUNING_SHARE = 4  # each candidate gets this fraction of the budget
TUNING_EPISODES = 500

_ONE_AT_A_TIME = threading.Lock()  # jobs seed global generators, and a Dask worker has threads


class Outcome(NamedTuple):
    """What a job found, and its trained model's file; or why it failed."""

    found: dict[str, Any]
    model: bytes | None = None
    error: str | None = None
    reads: Reads = {}  # the user's files that it rests on


def execute(job: Job) -> Outcome:
    """Do a job on one thread. Whatever the model raises becomes the outcome's error."""
    with _ONE_AT_A_TIME:
        try:
            with threadpool_limits(1), job.entrant.running():
                _seed_globals(0)  # for what a user's file draws as it is imported
                outcome = _tune(job) if job.grid else _run(job)
        except (Exception, SystemExit) as error:
            outcome = Outcome({}, error=_reason(error))
        return outcome._replace(reads=job.entrant.reads())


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
    return Outcome({"chosen": chosen, "shortfalls": losses})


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


def _run(job: Job) -> Outcome:
    _warm_up(job)
    wall, processor = time.perf_counter(), time.process_time()
    agent = _trained(job, job.chosen, job.presentations)
    found = {
        "train_seconds": round(time.perf_counter() - wall, 3),
        "train_cpu_seconds": round(time.process_time() - processor, 3),
        "parameters": agent.n_parameters,
        "history": agent.history,
        "versions": versions(),
        "tests": [
            measure(agent, test.task, job.episodes, traced=job.seed == 0) for test in job.tests
        ],
    }
    if job.training.task.held_out_share:
        found["validation_accuracy"] = _validation_accuracy(agent, job)
    return Outcome(found, _saved(agent))


def _validation_accuracy(agent: Adapter, job: Job) -> float:
    if agent.absorbs_validation:
        return float(agent.history[-1]["final_accuracy"])
    return evaluate(agent, job.training.task.for_seed(job.seed), split="validation").final_accuracy


def _trained(job: Job, chosen: dict[str, Any], presentations: int) -> Adapter:
    _seed_globals(job.seed)
    agent = job.entrant.make(chosen)
    _seed_globals(job.seed)  # again, since making it may have imported torch
    arguments = for_fit(job.training.arguments)
    source = job.training.source
    source = source.for_seed(job.seed) if isinstance(source, BaseTask) else source
    agent.fit(source, quietly=True, presentations=presentations, seed=job.seed, **arguments)
    return agent


_warm: set[str] = set()


def _warm_up(job: Job) -> None:
    """Import and compile first, so that the training time is that of training."""
    name = digest([job.entrant.identity, job.training.identity["shapes"]])
    if name not in _warm and job.entrant.make(job.chosen).model is not None:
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
    if not (agent.learns and agent.can_save):
        return None
    with tempfile.TemporaryDirectory() as folder:
        agent.save(Path(folder, "model"))
        files = [path for path in Path(folder).iterdir() if path.is_file()]
        return files[0].read_bytes() if len(files) == 1 else None
