"""A reservoir whose category comes from evidence pooled over time. It suits few, long series."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from tempo_env.checks import number, whole
from tempo_env.recordings.task import RecordedTask
from tempo_env.sampling import Batch
from tempo_models.esn import ESN
from tempo_models.model import Matrix, Model, Tensors
from tempo_models.scaling import SCORES
from tempo_models.training.course import Course
from tempo_models.training.ridge import Ridge

MOST_FEATURES = 16_384
STEPS_AT_ONCE = 2**15


@dataclass(kw_only=True, eq=False)
class PooledESN(ESN):
    """An `esn` with a second readout, for the category, from its mean state in spans of time.

    The longest training episode is cut into `spans` equal parts. The readout is a ridge regression
    on the mean state in each, and on the mean state so far. It is linear, so its scores build up
    step by step, and a span that is still to come counts as average. It assumes that episodes are
    roughly aligned, and hold one presentation.

    Attributes:
        pooled_ridge: That regression's penalty, as a share of its features' total variance.
    """

    name, absorbs_validation, default_presentations = "esn-pooled", True, 10_000
    grid = [{}]

    input_scale: float = 3.0
    bias_scale: float = 3.0
    spans: int = 8
    pooled_ridge: float = 2e-5

    def _check_settings(self) -> None:
        super()._check_settings()
        self.spans = whole("spans", self.spans, 0, MOST_FEATURES // self.hidden_size - 1)
        self.pooled_ridge = number("pooled_ridge", self.pooled_ridge, 0, above=True)
        if self.feedback:
            raise ValueError("esn-pooled takes no feedback")

    def _fit(self, course: Course) -> None:
        task = course.task
        if task.conditions.presentations > 1:
            raise ValueError("esn-pooled pools over an episode, so that must be one presentation")
        self._draw_reservoir(course)
        preview = course.preview()
        steps = task.longest
        if isinstance(task, RecordedTask) and not task.conditions.steps:  # blind to the test series
            steps = max(
                len(s) for split in ("train", "validation") for s in task.parts[split].series
            )
        self.record["span"] = -(-steps // max(1, self.spans))
        self._centres = np.zeros((self.spans + 1, self.hidden_size), np.float32)
        sums, counts = self._sums(preview)
        self._centres[:] = sums.sum(axis=0) / np.maximum(counts.sum(axis=0), 1)[:, None]

        size, categories = 1 + self._centres.size, task.n_categories
        totals = np.zeros((size, size)), np.zeros((size, categories))
        ridge, held = Ridge(self.hidden_size, 1 + categories), 0
        if isinstance(task, RecordedTask):
            fitted, validation = (len(task.parts[split]) for split in ("train", "validation"))
            held = course.presentations * validation // (fitted + validation)
        first = replace(course, presentations=course.presentations - held)
        self._learn(first, ridge, *totals)
        first.validate(self.run)
        if isinstance(task, RecordedTask) and held:
            self._learn(replace(course, task=task.swapped(), presentations=held), ridge, *totals)

    def _sums(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """For each episode and span, and last for the whole: the summed state, and its steps."""
        sums = np.zeros((len(batch), *self._centres.shape), np.float32)
        span, rows = self.record["span"], max(1, STEPS_AT_ONCE // batch.labels.shape[1])
        for top in range(0, len(batch), rows):
            part, into = batch[top : top + rows], sums[top : top + rows]
            hidden = self._states(part.readings[:, :-1], part.lengths)["hidden"]
            for i in range(self.spans):
                into[:, i] = hidden[:, i * span : (i + 1) * span].sum(axis=1)
            into[:, -1] = into.sum(axis=1) + hidden[:, self.spans * span :].sum(axis=1)
        counts = (batch.lengths[:, None] - span * np.arange(self.spans)).clip(0, span)
        return sums, np.column_stack([counts, batch.lengths])

    def _learn(self, course: Course, ridge: Ridge, gram: np.ndarray, cross: np.ndarray) -> None:
        """Add a course's episodes to the sums of both regressions, and solve them."""
        emphasis = max(1, self.spans) ** 0.5  # the whole counts as much as all its spans
        for batch in course.batches():
            ridge.add(self._network, self.scaling, batch)
            sums, counts = self._sums(batch)
            features = sums - counts[..., None] * self._centres
            features[:, :-1] /= self.record["span"]
            features[:, -1] *= emphasis / counts[:, -1:]
            rows = np.column_stack([np.ones(len(batch)), features.reshape(len(batch), -1)])
            linalg.blas.dsyrk(1, rows.T, 1, gram.T, overwrite_c=True)  # fills gram's lower half
            cross += rows.T @ np.eye(cross.shape[1])[batch.labels[:, 0]]
        self._network.weights.readout[:] = ridge.solve(self.ridge)
        variance = np.trace(gram) - gram[:, 0] @ gram[:, 0] / gram[0, 0]
        penalised, weights = gram.copy(), np.arange(1, len(gram))
        penalised[weights, weights] += self.pooled_ridge * max(variance, 1e-6 * gram[0, 0])
        solved = linalg.cho_solve(linalg.cho_factor(penalised.T, overwrite_a=True), cross)
        self._prior, self._pooling = solved[0], solved[1:].reshape(*self._centres.shape, -1)
        self._pooling[:-1] /= self.record["span"]
        self._pooling[-1] *= emphasis

    def _advance(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        (n, steps), categories = readings.shape, len(self._prior)
        kind = [
            ("units", "f4", (1, self.hidden_size)),
            ("seen", "i8"),
            ("sums", "f8", (2, categories)),
        ]
        state = np.zeros(n, kind) if state is None else state.copy()
        run = self._network.forward(
            self.scaling.inputs(readings), state["units"], lengths, trace=True
        )
        hidden, times = run.trace[:, :, 0], state["seen"][:, None] + np.arange(steps)
        inside, spans = np.arange(steps) < run.lengths[:, None], times // self.record["span"]
        evidence = np.zeros((n, steps, 2, categories))
        for i in np.unique(spans[spans < self.spans]):
            at = inside & (spans == i)
            evidence[at, 0] = (hidden[at] - self._centres[i]) @ self._pooling[i]
        evidence[inside, 1] = (hidden[inside] - self._centres[-1]) @ self._pooling[-1]
        sums = state["sums"][:, None] + evidence.cumsum(axis=1)
        actions = self.scaling.actions(readings, run.outputs, lengths, SCORES)
        actions[..., 1:] = self._prior + sums[:, :, 0] + sums[:, :, 1] / (1 + times[..., None])
        state["units"], state["sums"] = run.state, sums[:, -1]
        state["seen"] += run.lengths
        return actions, state

    _step = Model._step

    @property
    def n_parameters(self) -> int:
        return 1 + self.hidden_size + self._prior.size + self._pooling.size

    def weights(self) -> dict[str, Matrix]:
        matrices = super().weights()
        for name in ("readout", "readout_bias"):  # their category rows are not used
            matrices[name] = Matrix(
                matrices[name].values[:1], ["prediction"], matrices[name].columns
            )
        names = [*(f"span {i + 1}" for i in range(self.spans)), "whole"]
        for name, values in zip(names, self._pooling, strict=True):
            matrices[name] = Matrix(values.T, self._output_names()[1:], matrices["input"].rows)
        return matrices

    def _tensors(self) -> Tensors:
        own = {"centres": self._centres, "prior": self._prior, "pooling": self._pooling}
        return super()._tensors() | own

    def _restore(self, tensors: Tensors) -> None:
        super()._restore(tensors)
        self._centres, self._prior, self._pooling = (
            tensors[n] for n in ("centres", "prior", "pooling")
        )
