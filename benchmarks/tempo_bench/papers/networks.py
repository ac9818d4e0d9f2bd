"""The networks that the reproduction needs: their jobs, and how they are tested."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import tempo_models
from tempo_bench.evaluation.evaluate import evaluate
from tempo_bench.papers.sinusoids import sinusoid_task
from tempo_bench.runner.job_runner import JobRunner
from tempo_bench.runner.jobs import Failure, Job, TaskSpec
from tempo_bench.runner.plan import checked_model
from tempo_bench.runner.pools import Pool
from tempo_bench.suite import Entry
from tempo_bench.util.tables import write_csv
from tempo_env.scoring.metrics import Scores
from tempo_env.tasks.conditions import Conditions
from tempo_models.base.model import Model

WALL, OBJECTS, SINUSOIDS = "TempoWall-v0", "TempoObjects-v0", "sinusoids"
SPEEDS = Conditions().steps or ()
UNBROKEN = 1000  # presentations without a reset
SIDE_BY_SIDE = 10  # seeds that one process trains at once


@dataclass(frozen=True)
class Experiment:
    """One way of training the 2007 paper's network."""

    env: str
    conditions: dict[str, Any] = field(default_factory=dict)
    objective: str = "both"


EXPERIMENTS = {
    "wall": Experiment(WALL),
    "objects": Experiment(OBJECTS),
    "category only": Experiment(OBJECTS, objective="category"),
    "no variation": Experiment(OBJECTS, {"steps": 64, "phase": 0}),
    "distance": Experiment(OBJECTS, {"distance": [2, 3]}),
    "size": Experiment(OBJECTS, {"size": [0.5, 1.8]}),
    **{f"{steps} steps": Experiment(OBJECTS, {"steps": steps}) for steps in SPEEDS},
}

Networks = dict[str, list[Model]]  # a network for each seed, by the name of the experiment


def trained(folder: Path, pool: Pool, seeds: int, presentations: int) -> Networks:
    """The networks of `EXPERIMENTS` and `SINUSOIDS`. Missing and damaged ones are trained first.

    They are kept in `folder`, whose `index.csv` names the file of each.

    Raises:
        ChildProcessError: If a training fails. The others are kept.
    """
    jobs = _jobs(seeds, presentations)
    runner = JobRunner(folder, pool)
    slowest_first = [job for group in reversed(jobs.values()) for job in group]
    runner.complete(slowest_first, "training")

    networks: Networks = {name: [] for name in jobs}
    index = []
    for name, group in jobs.items():
        for job in group:
            run = runner.results[job.key]
            if isinstance(run, Failure):
                raise ChildProcessError(f"{job.title}: {run.error}; run the command again to go on")
            assert run.model_file is not None
            networks[name].append(tempo_models.load(folder / run.model_file))
            index.append({"experiment": name, "seed": job.seed, "model_file": run.model_file})
    write_csv(folder / "index.csv", pd.DataFrame(index))
    return networks


def _jobs(seeds: int, presentations: int) -> dict[str, list[Job]]:
    """A job for each seed of each experiment. They train, and test nothing."""
    jobs = {}
    for name, experiment in EXPERIMENTS.items():
        settings = {"objective": experiment.objective, "keep": "last"}
        elman, _ = checked_model(Entry(model="elman-paper", settings=settings))
        task = TaskSpec(experiment.env, experiment.conditions | {"presentations": UNBROKEN})
        jobs[name] = [
            Job(f"{name}, seed {seed}", elman, task, presentations, seed, side_by_side=SIDE_BY_SIDE)
            for seed in range(seeds)
        ]
    rnnpb, _ = checked_model(Entry(model="rnnpb", settings={"pb_size": 3}))
    jobs[SINUSOIDS] = []
    for seed in range(seeds):
        task = TaskSpec(sinusoid_task(seed)[0])  # each seed has sinusoids of its own
        title = f"{SINUSOIDS}, seed {seed}"
        jobs[SINUSOIDS].append(Job(title, rnnpb, task, presentations // 10, seed))
    return jobs


def tested(model: Model, **conditions: Any) -> Scores:
    """Scores on 1,000 test presentations of the model's task, with a reset after each hundred."""
    return evaluate(model, model.record.task.rebuild(), 10, presentations=100, **conditions)


def measured(models: list[Model], score: str, **conditions: Any) -> np.ndarray:
    """(seeds,) one of the scores that `tested` gives."""
    return np.array([getattr(tested(model, **conditions), score) for model in models])


def by_speed(models: list[Model], score: str) -> np.ndarray:
    """(speeds, seeds) a score at each number of steps in `SPEEDS`."""
    return np.array([measured(models, score, steps=steps) for steps in SPEEDS])
