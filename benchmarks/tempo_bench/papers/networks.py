"""The networks that the reproduction needs, trained once and kept as model files."""

import logging
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import tempo_models
from tempo_bench.evaluation.evaluate import evaluate
from tempo_bench.papers.sinusoids import sinusoid_task
from tempo_bench.runner.jobs import digest, versions
from tempo_bench.runner.pools import Lost, Pool
from tempo_bench.runner.progress import Board
from tempo_env.scoring.metrics import Scores
from tempo_env.tasks.conditions import Conditions
from tempo_models.base.model import Model

log = logging.getLogger(__name__)

WALL, OBJECTS, SINUSOIDS = "TempoWall-v0", "TempoObjects-v0", "sinusoids"
SPEEDS = Conditions().steps or ()
UNBROKEN = 1000  # presentations without a reset
BLOCK = 10  # seeds that train side by side


@dataclass(frozen=True)
class Arm:
    """One way of training."""

    env: str
    conditions: dict[str, Any] = field(default_factory=dict)
    objective: str = "both"


ARMS = {
    "wall": Arm(WALL),
    "objects": Arm(OBJECTS),
    "category only": Arm(OBJECTS, objective="category"),
    "no variation": Arm(OBJECTS, {"steps": 64, "phase": 0}),
    "distance": Arm(OBJECTS, {"distance": [2, 3]}),
    "size": Arm(OBJECTS, {"size": [0.5, 1.8]}),
    **{f"{steps} steps": Arm(OBJECTS, {"steps": steps}) for steps in SPEEDS},
    SINUSOIDS: Arm(SINUSOIDS),
}

Networks = dict[str, list[Model]]


@dataclass(frozen=True)
class _Block:
    title: str
    arm: Arm
    presentations: int
    files: dict[int, Path]  # by seed


def _train(block: _Block) -> None:
    arm, budget = block.arm, block.presentations
    with threadpool_limits(1):
        if arm.env == SINUSOIDS:
            for seed, file in block.files.items():
                model = tempo_models.make("rnnpb", pb_size=3)
                model.fit(sinusoid_task(seed)[0], budget // 10, seed, progress=False).save(file)
            return
        models = tempo_models.make("elman-paper", objective=arm.objective, keep="last").fit_seeds(
            arm.env, list(block.files), budget, progress=False,
            presentations_per_episode=UNBROKEN, **arm.conditions,
        )  # fmt: skip
    for model, file in zip(models, block.files.values(), strict=True):
        model.save(file)


def _is_whole(file: Path) -> bool:
    """Whether a network is stored and loads. A damaged one is reported."""
    if not file.exists():
        return False
    try:
        tempo_models.load(file)
    except ValueError as error:
        log.warning(f"{error}; it is trained again")
        return False
    return True


def trained(folder: Path, pool: Pool, seeds: int, presentations: int) -> Networks:
    """Each arm's network for each seed. Missing and damaged ones are trained first."""
    files, blocks = {}, []
    for name, arm in ARMS.items():
        recipe = digest([asdict(arm), presentations, UNBROKEN, versions()["tempo-env"]])[:8]
        home = folder / f"{name.replace(' ', '-')}-{recipe}"
        files[name] = {seed: home / f"seed-{seed}.safetensors" for seed in range(seeds)}
        missing = [(seed, file) for seed, file in files[name].items() if not _is_whole(file)]
        for first in range(0, len(missing), BLOCK):
            part = dict(missing[first : first + BLOCK])
            blocks.append(
                _Block(f"{name}, seeds {min(part)} to {max(part)}", arm, presentations, part)
            )
    with Board("training", len(blocks)) as board:
        for block, result in pool.run(_train, blocks[::-1], lambda block: board.start(block.title)):
            if isinstance(result, Lost):
                raise ChildProcessError(f"{block.title}: {result}; run the command again to go on")
            board.finish(block.title)
    return {name: list(map(tempo_models.load, paths.values())) for name, paths in files.items()}


def tested(model: Model, **conditions: Any) -> Scores:
    """On 1,000 test presentations of its own task, with a reset only after each hundred."""
    return evaluate(model, model.record.task.rebuild(), 10, presentations=100, **conditions)


def measured(models: list[Model], score: str, **conditions: Any) -> np.ndarray:
    return np.array([getattr(tested(model, **conditions), score) for model in models])


def by_speed(models: list[Model], score: str) -> np.ndarray:
    """(speeds, seeds) of a score."""
    return np.array([measured(models, score, steps=steps) for steps in SPEEDS])
