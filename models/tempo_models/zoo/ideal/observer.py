"""The ideal observer as an agent."""

import copy
import hashlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tempo_env.dynamics.world import pack
from tempo_env.geometry.shapes import Object, Wall
from tempo_env.tasks.base import BaseTask
from tempo_env.tasks.controls import ANSWER
from tempo_env.tasks.task import Task
from tempo_env.util.checks import check_int, check_memory
from tempo_models.base.abilities import Tensors
from tempo_models.base.model import Model
from tempo_models.base.training_run import TrainingRun
from tempo_models.zoo.ideal.choosing import BINS, SAMPLES
from tempo_models.zoo.ideal.filtering import observe
from tempo_models.zoo.ideal.particles import NO_REGIONS, PARTICLE, STATE, Cloud
from tempo_models.zoo.ideal.planning import MAX_COHORT, make_plan
from tempo_models.zoo.ideal.region import MAX_CORNERS, REGION


class Belief:
    """One episode's filter. If too few particles fit, it replays the episode with more of them.

    Args:
        observer: A fitted observer, which gives the task and the number of particles.

    Raises:
        MemoryError: If the particles would not fit in memory.
    """

    def __init__(self, observer: "Ideal") -> None:
        self._observer, self._retry = copy.copy(observer), 0  # the original may be fitted again
        self._readings = np.empty((0, observer.layout.channels))
        self.controls = np.empty((0, ANSWER))
        self.fingerprint = observer.fingerprint
        self._renew()

    def _renew(self) -> None:
        observer = self._observer
        self.plan = plan = make_plan(observer.task, observer.particles, observer.key, self._retry)
        size = max(plan.particles, plan.cohort) + 3 * plan.cohort * (
            observer.task.conditions.presentations > 1
        )
        regions = 1 if plan.region_axes == NO_REGIONS else size
        channels = observer.layout.channels
        needed = 2 * (size * PARTICLE.itemsize + regions * REGION.itemsize) + 8 * size * channels
        check_memory("the ideal observer", needed, "use fewer shapes, speeds or particles")
        self.cloud = Cloud(
            np.zeros(1, STATE),
            np.empty((2, size), PARTICLE),
            np.empty((2, regions), REGION),
            np.empty((size, channels)),
            np.empty((2 * MAX_CORNERS, 2)),
            np.empty((observer.task.n_categories + 1, BINS + 1)),
        )

    def observe(self, readings: np.ndarray, *, choosing: bool = False) -> np.ndarray:
        """Take in further readings.

        Args:
            readings: The next readings, (steps, channels). A row of NaN is a step without any.
            choosing: Whether to choose each step's controls, or hold the fixed ones. Either way
                they are appended to `self.controls`.

        Returns:
            Each step's expected next readings and posterior, (steps, channels + categories).
        """
        first = len(self._readings)
        self._readings = np.concatenate([self._readings, readings])
        controls = np.nan if choosing else self._observer.world.rules["fixed"][0, :ANSWER]
        self.controls = np.vstack([self.controls, np.full((len(readings), ANSWER), controls)])
        layout = self._observer.layout
        predictions = np.empty((len(self._readings), layout.channels))
        posteriors = np.empty((len(self._readings), layout.categories))
        answers = np.empty((len(readings), layout.output_size), np.float32)
        answered = first
        while True:
            done = observe(
                self._observer.world,
                self.plan,
                self.cloud,
                self._readings,
                self.controls,
                predictions,
                posteriors,
            )
            # Answers already given stand: a replay was prompted by a later reading.
            seen = max(answered, self.cloud.state["seen"][0])
            fresh = answers[answered - first : seen - first]
            fresh[:, layout.predictions] = predictions[answered:seen]
            fresh[:, layout.scores] = posteriors[answered:seen]
            answered = seen
            if done:
                return answers
            self._retry += 1
            self._renew()

    def copy(self) -> Self:
        """An independent filter in the same state."""
        twin, (state, particles, regions, aimed, scratch, counts) = copy.copy(self), self.cloud
        twin.cloud = Cloud(
            state.copy(),
            np.empty_like(particles),
            np.empty_like(regions),
            np.empty_like(aimed),
            scratch.copy(),
            counts.copy(),
        )
        side, count, used = (state[name][0] for name in ("side", "count", "regions"))
        twin.cloud.particles[side, :count].view("u1")[:] = particles[side, :count].view("u1")
        twin.cloud.regions[side, :used].view("u1")[:] = regions[side, :used].view("u1")
        twin.cloud.aimed[:count] = aimed[:count]
        return twin


@dataclass(kw_only=True, eq=False)
class Ideal(Model):
    """Gives each sensor's expected next reading and the posterior over categories.

    `fit` only tells it the task and the conditions; `evaluate` does that itself.

    Attributes:
        particles: How many hypotheses it follows, once the first readings have thinned them out.
            Where distance, size or scale vary, strong sensor noise multiplies this by up to 8.
            An episode that leaves too few of them is replayed with 4, 16 or 64 times as many.
    """

    name, learns = "ideal", False

    particles: int = 2000

    def _check_settings(self) -> None:
        self.particles = check_int("particles", self.particles, SAMPLES, 1_000_000)

    def _fit(self, training: TrainingRun) -> None:
        self._know(training.task)

    def _know(self, task: BaseTask) -> None:
        if not isinstance(task, Task):
            raise ValueError("recordings have no ideal observer; nearest-neighbour takes its place")
        self.task, self.world = task, pack(task, steered=True)
        self.key = int(np.random.default_rng(self.record.seed).integers(2**63))
        rules, steps, _, shapes, _, pieces, _ = self.world
        described = [rules, steps, shapes["label"], shapes["size"], np.array(self.particles)]
        described += [pieces["start"], pieces["height"], pieces["slope"]]
        self.fingerprint = hashlib.blake2b(b"".join(a.tobytes() for a in described)).digest()
        cohort = make_plan(task, self.particles, self.key).cohort
        if cohort > MAX_COHORT:
            raise ValueError(
                f"the ideal observer would start from {cohort:,} combinations of shape, speed and "
                f"phase, and its limit is {MAX_COHORT:,}; fix phase, or use fewer steps or shapes"
            )

    def _is_own_state(self, state: np.ndarray, example: np.ndarray) -> bool:
        """Each row must be at rest, or the belief of an observer that knows the same task."""
        return super()._is_own_state(state, example) and all(
            row.fingerprint == self.fingerprint
            if isinstance(row, Belief)
            else isinstance(row, int | float) and row == self.rest
            for row in state
        )

    def _resume(self, state: np.ndarray | None, row: int) -> Belief:
        """A belief that goes on from one row of a state, and leaves that state as it is."""
        return Belief(self) if state is None or not state[row] else state[row].copy()

    def _advance(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        actions = np.zeros((*readings.shape[:2], self.layout.output_size), np.float32)
        beliefs: Any = np.zeros(len(readings), object)
        for i, row in enumerate(readings):
            beliefs[i] = self._resume(state, i)
            steps = len(row) if lengths is None else lengths[i]
            actions[i, :steps] = beliefs[i].observe(row[:steps])
        return actions, beliefs

    def _run(self, readings: np.ndarray, lengths: np.ndarray | None) -> np.ndarray:
        ends = [None] * len(readings) if lengths is None else lengths[:, None]
        # An episode at a time, since each filter takes a megabyte or more.
        pairs = zip(readings[:, None], ends, strict=True)
        return np.concatenate([self._advance(row, None, end)[0] for row, end in pairs])

    def _generate(self, seen: np.ndarray, steps: int, lengths: np.ndarray | None) -> np.ndarray:
        """The expected readings further ahead. It does not feed its predictions back."""
        unseen = np.full((steps - 1, self.layout.channels), np.nan)
        generated = np.empty((len(seen), steps, self.layout.channels), np.float32)
        for i, row in enumerate(seen):
            readings = np.vstack([row if lengths is None else row[: lengths[i]], unseen])
            generated[i] = Belief(self).observe(readings)[-steps:, self.layout.predictions]
        return generated

    def _tensors(self) -> Tensors:
        shapes = self.task.shapes
        return {
            "points": np.concatenate([shape.points for shape in shapes]),
            "ends": np.cumsum([len(shape.points) for shape in shapes]),
            "labels": np.array(self.task.labels),
            "circular": np.array([self.task.circular]),
        }

    def _restore(self, tensors: Tensors) -> None:
        kind = Object if tensors["circular"][0] else Wall
        groups: dict[str, list[Any]] = {name: [] for name in self.label_names}
        outlines = np.split(tensors["points"], tensors["ends"][:-1])
        for label, points in zip(tensors["labels"], outlines, strict=True):
            groups[self.label_names[label]].append(kind(points))
        self._know(Task(groups, **self.record.task.conditions))
