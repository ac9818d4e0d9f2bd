"""A torch module as a model that trains, steps and saves exactly as the compiled cells do."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from tempo_env.episodes.batch import Batch
from tempo_models.base.abilities import Matrix, Tensors
from tempo_models.base.scaling import Scaling
from tempo_models.base.seeding import seeded
from tempo_models.base.training_run import TrainingRun
from tempo_models.plugins import module_state
from tempo_models.plugins.adapters import ModuleAdapter, adapt
from tempo_models.plugins.causality import check_causal
from tempo_models.training.settings import TrainedThroughTime
from tempo_models.training.through_time import by_autograd, train

CHECKED_STEPS = 1024  # of the episodes on which a module is checked for looking ahead


@dataclass(kw_only=True, eq=False)
class TorchModel(TrainedThroughTime):
    """A model whose network is a torch module. A subclass implements `_new_module`.

    Attributes:
        device: Where the module trains and runs.
    """

    steps_at_once = 2**15
    # Running a batch as groups of like length gives the same gradient with less padding. That pays
    # where the cost lies in the arithmetic, and not in a Python-level loop over time.
    length_groups: ClassVar[int] = 1
    from_hidden: ClassVar[tuple[str, ...]] = ()  # the matrices whose columns are the hidden units

    device: str = "cpu"

    def _check_settings(self) -> None:
        super()._check_settings()
        self.device = str(self.device)
        try:
            torch.empty(0, device=self.device)
        except (RuntimeError, AssertionError) as error:
            raise ValueError(f"device {self.device!r} cannot be used here: {error}") from None

    def _new_module(self, n_inputs: int, n_outputs: int) -> nn.Module:
        raise NotImplementedError

    def _new_adapter(self) -> ModuleAdapter:
        sizes = self.layout.channels, self.layout.output_size
        return adapt(self._new_module(*sizes).to(self.device).eval(), *sizes, self.device)

    @property
    def module(self) -> nn.Module:
        """The torch module itself, over scaled inputs."""
        self.record  # noqa: B018  (raises if not fitted)
        return self._adapter.module

    def _network(self) -> ModuleAdapter:
        return self._adapter

    def _count_parameters(self) -> int:
        with seeded(0):
            self._adapter = self._new_adapter()
        return self.n_parameters

    def _prepare(self, scaling: Scaling, preview: Batch) -> Tensor:
        """Record the scaling. Returns the inputs on which to check for looking ahead."""
        self.record.scaling = scaling
        self.record.settings.pop("device")  # a saved model opens on any machine
        longest = preview.signal[np.argsort(-preview.lengths, kind="stable"), :CHECKED_STEPS]
        return torch.from_numpy(scaling.inputs(longest)).to(self.device)

    def _fit(self, training: TrainingRun) -> None:
        preview = training.preview()
        inputs = self._prepare(Scaling.of(preview), preview)
        with seeded(training.seed, self.device):
            self._adapter = self._new_adapter()
            if (
                self.window
                and self.window < training.task.longest
                and not self._adapter.carries_state
            ):
                raise ValueError(
                    f"window={self.window} would cut episodes of up to {training.task.longest:,} "
                    "steps, and this module cannot carry its state across a cut, so it would be "
                    "trained on less than other models are; leave window unset"
                )
            check_causal(self.module, inputs, "before training")
            train(self, self.module, by_autograd(self.module, self._unroll), training)
            check_causal(self.module, inputs, "after training", thorough=True)

    def _unroll(self, inputs: Tensor, state: Any, lengths: np.ndarray, labels: Any) -> Any:
        if self.length_groups == 1 or self.window:
            outputs, state = self._adapter.call(inputs, state)
            return outputs, pytree.tree_map_only(Tensor, Tensor.detach, state)
        order, steps, parts = np.argsort(-lengths, kind="stable"), inputs.shape[1], []
        for rows in np.array_split(order, min(self.length_groups, len(order))):
            part = self._adapter.call(inputs[rows, : max(1, lengths[rows[0]])])[0]
            parts.append(nn.functional.pad(part, (0, 0, 0, steps - part.shape[1])))
        return torch.cat(parts)[np.argsort(order)], None

    def _run(self, readings: np.ndarray, lengths: np.ndarray | None) -> np.ndarray:
        outputs = self._adapter.outputs(self._inputs(readings), lengths)
        return self.scaling.actions(readings, outputs, lengths, self.output_kind)

    def _is_own_state(self, state: np.ndarray, example: np.ndarray) -> bool:
        return self._adapter.is_own_state(state, example)

    def weights(self) -> dict[str, Matrix]:
        """Each parameter by its torch name, as a matrix. On the CPU these are views."""
        return module_state.named_matrices(self.module, self.from_hidden)

    @property
    def n_parameters(self) -> int:
        """How many numbers training sets."""
        return sum(p.numel() for p in self.module.parameters() if p.requires_grad)

    def _tensors(self) -> Tensors:
        return module_state.arrays_of(self.module)

    def _restore(self, tensors: Tensors) -> None:
        with seeded(self.record.seed):  # the same draws as in training, wherever they are kept
            self._adapter = self._new_adapter()
        module_state.restore(self.module, tensors)
