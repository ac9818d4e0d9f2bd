"""The recurrent network with parametric biases (Tani 2003; Ikeda and Narita)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tempo_env.util.checks import check_float, check_int
from tempo_models.base.abilities import Matrix, Tensors, channel_names
from tempo_models.base.inputs import check_finite
from tempo_models.base.scaling import SCORES, Scaling
from tempo_models.base.training_run import TrainingRun
from tempo_models.training.pb_search import JITTER, conclude, descend, search_layout
from tempo_models.zoo.elman import Elman


@dataclass(kw_only=True, eq=False)
class RNNPB(Elman):
    """An Elman network that only predicts, with a vector of parametric biases (PB) as extra input.

    Learning: the weights and a PB for each label descend the prediction error together.
    Generation: `generate_from` runs in closed loop under a given PB.
    Interaction: `predict` keeps the weights, and after each reading moves the PB by a Gauss-Newton
    step on the recent prediction errors. That error has local minima, so one search starts from
    each learnt PB, and the inferred PB is their mean, weighted by how well each has predicted. The
    category is that of the nearest learnt PB.

    Attributes:
        pb_size: Numbers in a PB.
        memory: The steps over which interaction forgets an error.
    """

    name, is_one_network = "rnnpb", False

    pb_size: int = 2
    memory: float = 64.0

    def _check_settings(self) -> None:
        super()._check_settings()
        self.pb_size = check_int("pb_size", self.pb_size, 1, 64)
        self.memory = check_float("memory", self.memory, 1)
        if self.objective == "category":
            raise ValueError(
                "rnnpb learns from prediction error alone, so objective cannot be 'category'"
            )

    def _input_names(self) -> list[str]:
        return [*super()._input_names(), *(f"pb{i + 1}" for i in range(self.pb_size))]

    def _output_names(self) -> list[str]:
        return channel_names("prediction", self.layout.channels)

    def _count_parameters(self) -> int:
        return super()._count_parameters() + self.layout.categories * self.pb_size

    def _fit(self, training: TrainingRun) -> None:
        import torch

        from tempo_models.base.seeding import private_generator
        from tempo_models.training.through_time import by_autograd, train

        generator = private_generator(training.seed)
        module = self._new_module(generator)
        module.pb = learnt = torch.nn.Parameter(
            torch.zeros(training.task.n_categories, self.pb_size)
        )
        self._install(module.scan().weights, Scaling.of(training.preview()))
        self.pb = learnt.detach().numpy()

        def unroll(inputs: Any, state: Any, lengths: Any, labels: Any) -> Any:
            one_hot = torch.from_numpy(np.eye(len(self.pb), dtype="f4").take(labels, axis=0))
            jitter = JITTER * torch.randn(len(inputs), 1, self.pb_size, generator=generator)
            pb = one_hot @ learnt + jitter
            outputs, state = module.unroll(torch.cat([inputs, pb], dim=2), state, lengths)
            return outputs, state.detach()

        train(self, module, by_autograd(module, unroll), training)

    def _infer(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each step's outputs, PB and hidden state in one row, and the searches."""
        at = search_layout(self.pb_size, self.layout.channels, self.hidden_size)
        (count, steps, _), width = readings.shape, self.layout.output_size + at.pb_size + at.units
        searches = np.zeros((count, len(self.pb), at.size)) if state is None else state.copy()
        if steps == 1:
            return self._search(tuple(at), readings[:, 0].copy(), searches, width)[
                :, None
            ], searches
        found = np.zeros((count, steps, width), np.float32)
        for t in range(steps if lengths is None else lengths.max()):
            rows = np.arange(count) if lengths is None else np.flatnonzero(lengths > t)
            running = searches[rows]
            found[rows, t] = self._search(tuple(at), readings[rows, t], running, width)
            searches[rows] = running
        return found, searches

    def _search(
        self, at: tuple[int, ...], readings: np.ndarray, searches: np.ndarray, width: int
    ) -> Any:
        """One step of every search, in place. See `pb_search`."""
        size, scaling = self.pb_size, self.scaling
        networks = len(searches) * len(self.pb) * (1 + size)
        inputs = np.empty((networks, 1, self.layout.channels + size), np.float32)
        hidden, system = np.empty((networks, 1, self.hidden_size), "f4"), np.empty((size, size + 1))
        descend(
            at, self.pb, *scaling, 1 - 1 / self.memory, readings, searches, system, inputs, hidden
        )
        outputs, hidden = self._stepper_for(networks).network_step(inputs, hidden)
        found, shares = np.zeros((len(searches), width), np.float32), np.empty(len(self.pb))
        conclude(at, self.pb, scaling.change, readings, outputs, hidden, searches, shares, found)
        return found

    def _advance(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        found, searches = self._infer(readings, state, lengths)
        return found[..., : self.layout.output_size].copy(), searches

    def _states(self, readings: np.ndarray, lengths: np.ndarray | None) -> Tensors:
        inner = self._infer(readings, None, lengths)[0][..., self.layout.output_size :]
        return {"hidden": inner[..., self.pb_size :], "pb": inner[..., : self.pb_size]}

    def _inputs(self, readings: np.ndarray) -> np.ndarray:
        """For `transition`, which holds the first label's PB."""
        pb = np.broadcast_to(self.pb[0], (*readings.shape[:2], self.pb_size))
        return np.dstack([self.scaling.inputs(readings), pb])

    def generate_from(self, pb: ArrayLike, steps: int, cue: ArrayLike | None = None) -> np.ndarray:
        """Run in closed loop under given PBs.

        Args:
            pb: (n, pb_size), or one PB.
            steps: How many readings to make.
            cue: The readings that it sees first, (time,) or (n, time); with several sensors
                (n, time, channels). By default it sees just the mean readings of its training.

        Returns:
            (n, steps) readings; with several sensors (n, steps, channels).

        Raises:
            ValueError: If the model is not fitted, or an argument has the wrong shape.
        """
        cue = self.scaling.mean[None, None] if cue is None else np.atleast_2d(cue)
        pbs, channels = check_finite("pb", np.array(pb, np.float32, ndmin=2)), self.layout.channels
        if pbs.shape[1:] != (self.pb_size,):
            raise ValueError(f"pb must have shape (n, {self.pb_size}), got {pbs.shape}")
        seen, state = self._sequences(cue, None)[0], None
        seen = np.broadcast_to(seen, (len(pbs), *seen.shape[1:])).copy()
        generated = np.empty((len(pbs), check_int("steps", steps), channels), np.float32)
        for t in range(generated.shape[1]):
            inputs = np.dstack([self.scaling.inputs(seen), pbs[:, None].repeat(seen.shape[1], 1)])
            outputs, state = self._scan.advance(inputs, state, None)
            generated[:, t] = self.scaling.actions(seen, outputs, None, SCORES)[:, -1]
            seen = generated[:, t : t + 1].clip(0, 1)
        return generated if channels > 1 else generated[..., 0]

    def weights(self) -> dict[str, Matrix]:
        """Those of an Elman network, and the learnt PB of each label."""
        return super().weights() | {
            "pb": Matrix(self.pb, self.label_names, self._input_names()[-self.pb_size :])
        }

    def _tensors(self) -> Tensors:
        return super()._tensors() | {"pb": self.pb}

    def _restore(self, tensors: Tensors) -> None:
        super()._restore(tensors)
        self.pb = tensors["pb"].reshape(self.layout.categories, self.pb_size)
