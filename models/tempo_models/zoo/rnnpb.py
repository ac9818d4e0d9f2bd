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
from tempo_models.zoo.elman import Elman

NUDGE = 0.01  # of a PB, for the prediction's slope by it
JITTER = 0.2  # on the PB in training, so that the space around each learnt vector has a meaning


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

    def _interact(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Predictions, PBs and hidden states for each step, and the state."""
        (n, steps, channels), sizes = readings.shape, (self.pb_size, self.hidden_size)
        state = np.zeros((n, len(self.pb)), self._search_type()) if state is None else state.copy()
        predictions, pbs, hidden = (np.zeros((n, steps, k), np.float32) for k in (channels, *sizes))
        for t in range(steps if lengths is None else lengths.max()):
            rows = np.arange(n) if lengths is None else np.flatnonzero(lengths > t)
            searches = state[rows]
            self._descend(searches, readings[rows, t, None])
            self._expect(searches, readings[rows, t, None])
            shares = _softmin(searches["misfit"])
            predictions[rows, t] = (shares[..., None] * searches["expected"][:, :, 0]).sum(axis=1)
            pbs[rows, t] = (shares[:, None] @ (self.pb + searches["shift"]))[:, 0]
            hidden[rows, t] = (shares[:, None] @ searches["hidden"][:, :, 0])[:, 0]
            state[rows] = searches
        return predictions, pbs, hidden, state

    def _search_type(self) -> np.dtype:
        """One search for the PB. Beside its network run copies with the PB nudged along each axis.

        Their differences from it are the slopes, by the PB, of its state and of its prediction.
        """
        size = self.pb_size
        return np.dtype(
            [
                ("hidden", "f4", (1 + size, self.hidden_size)),
                ("expected", "f8", (1 + size, self.layout.channels)),
                ("shift", "f8", (size,)),  # from the learnt PB where the search began
                ("evidence", "f8", (size, size)),
                ("misfit", "f8"),
                ("begun", "f8"),
            ]
        )

    def _descend(self, searches: np.ndarray, readings: np.ndarray) -> None:
        """Move each search's PB down its prediction error, and its hidden state along with it."""
        expected, change, kept = searches["expected"], self.scaling.change, 1 - 1 / self.memory
        # slope is (n, searches, pb_size, channels), and error (n, searches, channels).
        slope = (expected[:, :, 1:] - expected[:, :, :1]) / (NUDGE * change)
        error = (readings - expected[:, :, 0]) / change * searches["begun"][..., None]
        # The loss is 4·ln(1 + error²/4): an edge a step early says little of the pattern.
        surprise = error**2 / 4
        weighted = slope * (2 / (1 + surprise))[:, :, None]
        gained = np.einsum("nspc,nsqc->nspq", weighted, slope)
        searches["evidence"] = kept * searches["evidence"] + gained
        pull = np.einsum("nspc,nsc->nsp", weighted, error)
        pull -= (1 - kept) * searches["shift"] / JITTER**2
        curvature = searches["evidence"] + np.eye(self.pb_size) / JITTER**2
        move = np.linalg.solve(curvature, pull[..., None])[..., 0]
        searches["shift"] += move
        searches["misfit"] = kept * searches["misfit"] + 4 * np.log1p(surprise).sum(axis=2)
        hidden = searches["hidden"]
        hidden += move[..., None, :] @ (hidden[:, :, 1:] - hidden[:, :, :1]) / NUDGE

    def _expect(self, searches: np.ndarray, readings: np.ndarray) -> None:
        """Take each search's networks one step on."""
        hidden, size, channels = searches["hidden"], self.pb_size, self.layout.channels
        inputs = np.empty((*hidden.shape[:3], channels + size), np.float32)
        inputs[..., :channels] = self.scaling.inputs(readings)[:, None]
        nudges = NUDGE * np.eye(1 + size, size, -1)
        inputs[..., channels:] = (self.pb + searches["shift"])[:, :, None] + nudges
        before = hidden.reshape(-1, 1, self.hidden_size)
        run = self._scan.forward(inputs.reshape(-1, 1, channels + size), before)
        changes = self.scaling.change * run.outputs.reshape(*hidden.shape[:3], channels)
        searches["hidden"], searches["begun"] = run.state.reshape(hidden.shape), 1
        searches["expected"] = readings[:, None] + changes

    def _advance(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        predictions, pbs, _, state = self._interact(readings, state, lengths)
        scores = _softmin(((pbs[:, :, None] - self.pb) ** 2).sum(axis=3))
        return np.dstack([predictions, scores]), state

    def _states(self, readings: np.ndarray, lengths: np.ndarray | None) -> Tensors:
        _, pbs, hidden, _ = self._interact(readings, None, lengths)
        return {"hidden": hidden, "pb": pbs}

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
        self.pb = tensors["pb"]


def _softmin(costs: np.ndarray) -> np.ndarray:
    shares = np.exp(costs.min(axis=-1, keepdims=True) - costs)
    return shares / shares.sum(axis=-1, keepdims=True)
