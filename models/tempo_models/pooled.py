"""A reservoir whose category comes from evidence pooled over time. It suits few, long series."""

from dataclasses import dataclass, replace

import numpy as np

from tempo_env.checks import number
from tempo_env.recordings.task import RecordedTask
from tempo_models.engine.lanes import LANES
from tempo_models.esn import ESN
from tempo_models.model import Model
from tempo_models.scaling import SCORES
from tempo_models.training.course import Course
from tempo_models.training.ridge import Ridge


@dataclass(kw_only=True, eq=False)
class PooledESN(ESN):
    """An `esn` that reads the category from its mean state so far.

    That readout is a ridge regression on whole episodes, which must hold one presentation each.

    Attributes:
        pooled_ridge: Its penalty, as a share of the mean states' total variance.
    """

    name, absorbs_validation, default_presentations = "esn-pooled", True, 5000
    grid = [{}, {"input_scale": 1.0}]

    hidden_size: int = 500
    leak_rate: float | tuple[float, float] = (0.01, 0.5)
    input_scale: float = 3.0
    bias_scale: float = 3.0
    pooled_ridge: float = 1e-6

    def _check_settings(self) -> None:
        super()._check_settings()
        self.pooled_ridge = number("pooled_ridge", self.pooled_ridge, 0, above=True)
        if self.feedback:
            raise ValueError("esn-pooled takes no feedback")

    def _fit(self, course: Course) -> None:
        task, size, held = course.task, 1 + self.hidden_size, 0
        if task.conditions.presentations > 1:
            raise ValueError("esn-pooled pools over an episode, so that must be one presentation")
        self._draw_reservoir(course)
        ridge = Ridge(self.hidden_size, 1 + task.n_categories)
        sums = np.zeros((size, size)), np.zeros((size, task.n_categories))
        if isinstance(task, RecordedTask):
            fitted, validation = (len(task.parts[split]) for split in ("train", "validation"))
            held = course.presentations * validation // (fitted + validation)
        first = replace(course, presentations=course.presentations - held)
        self._learn(first, ridge, *sums)
        first.validate(self.run)
        if isinstance(task, RecordedTask) and held:
            self._learn(replace(course, task=task.swapped(), presentations=held), ridge, *sums)

    def _learn(self, course: Course, ridge: Ridge, gram: np.ndarray, cross: np.ndarray) -> None:
        """Add a course's episodes to the sums of both regressions, and solve them."""
        for batch in course.batches(LANES):
            totals = np.zeros((len(batch), self.hidden_size))
            ridge.add(self._network, self.scaling, batch, totals)
            means = np.column_stack([np.ones(len(batch)), totals / batch.lengths[:, None]])
            gram += means.T @ means
            cross += means.T @ np.eye(cross.shape[1])[batch.labels[:, 0]]
        self._network.weights.readout[:] = ridge.solve(self.ridge)
        variance = max(np.trace(gram) - gram[0] @ gram[0] / gram[0, 0], 1e-6 * gram[0, 0])
        penalty = np.diag([0.0] + [self.pooled_ridge * variance] * self.hidden_size)
        self._network.weights.readout[1:] = np.linalg.solve(gram + penalty, cross).T

    def _advance(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The readout is linear, so the mean of its outputs is its output for the mean state."""
        kind = [
            ("units", "f4", (1, self.hidden_size)),
            ("seen", "i8"),
            ("sums", "f8", (len(self.label_names),)),
        ]
        state = np.zeros(len(readings), kind) if state is None else state.copy()
        run = self._network.forward(self.scaling.inputs(readings), state["units"], lengths)
        scores = run.outputs[..., 1:].cumsum(axis=1, dtype=np.float64) + state["sums"][:, None]
        actions = self.scaling.actions(readings, run.outputs, lengths, SCORES)
        actions[..., 1:] = (
            scores / (1 + state["seen"][:, None] + np.arange(readings.shape[1]))[..., None]
        )
        state["units"], state["sums"] = run.state, scores[:, -1]
        state["seen"] += run.lengths
        return actions, state

    _step = Model._step
