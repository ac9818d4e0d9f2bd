"""Any causal torch module as an agent that trains exactly as the zoo does."""

import inspect
import json
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from tempo_env.episodes.stream import by_length
from tempo_models.base.model import Matrix, Tensors
from tempo_models.base.scaling import LOGITS, Scaling
from tempo_models.base.seeding import seed_numpy_and_python, seeded
from tempo_models.base.training_run import TrainingRun
from tempo_models.plugins import module_state
from tempo_models.plugins.causality import check_causal
from tempo_models.training.settings import TrainedThroughTime
from tempo_models.training.through_time import by_autograd, train

STEPS_AT_ONCE = 2**13  # when running; attention over a large batch would not fit in memory


@dataclass(kw_only=True, eq=False)
class TorchModel(TrainedThroughTime):
    """A module that maps whole sequences, so its state is the readings so far.

    A row of the state holds how many readings there are, and then the readings.
    """

    # Running a batch as groups of like length gives the same gradient with less padding. That pays
    # where the cost lies in the arithmetic, and not in a Python-level loop over time.
    length_groups: ClassVar[int] = 1

    steps_at_once = 2**15
    carries_state: ClassVar[bool] = False  # from one training window to the next
    from_hidden: ClassVar[tuple[str, ...]] = ()  # the matrices whose columns are the hidden units

    device: str = "cpu"

    def _check_settings(self) -> None:
        super()._check_settings()
        self.device = str(self.device)
        try:
            torch.empty(0, device=self.device)
        except (RuntimeError, AssertionError) as error:
            raise ValueError(f"device {self.device!r} cannot be used here: {error}") from None

    def _new_module(self, n_outputs: int) -> nn.Module:
        raise NotImplementedError

    def _build(self, scaling: Scaling) -> None:
        self.module = self._new_module(1 + len(self.label_names)).to(self.device).eval()
        self.scaling = scaling
        self.record["scaling"] = scaling._asdict()
        self.record["settings"].pop("device", None)  # a saved model opens on any machine
        with torch.no_grad():  # checks the shape, and makes lazy layers create their weights
            self._forward(torch.zeros(2, 5, 1))

    def _forward(self, inputs: Tensor) -> Tensor:
        outputs = self.module(inputs.to(self.device))
        expected = (*inputs.shape[:2], 1 + len(self.label_names))
        if not isinstance(outputs, Tensor) or outputs.shape != expected:
            got = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
            raise ValueError(
                f"{type(self.module).__name__}.forward must map (batch, time, n_inputs) to one "
                f"tensor (batch, time, n_outputs), here {expected}, but returned {got}"
            )
        return outputs.float()

    def _fit(self, training: TrainingRun) -> None:
        if self.window and self.window < training.task.longest and not self.carries_state:
            raise ValueError(
                f"window={self.window} would cut episodes of up to {training.task.longest:,} steps, "
                "and this module cannot carry its state across a cut, so it would be trained on "
                "less than other models are; leave window unset to learn from whole episodes"
            )
        preview = training.preview()
        longest = preview[np.argsort(-preview.lengths, kind="stable")]
        with seeded(training.seed, self.device):
            self._build(Scaling.of(preview))
            probe = torch.from_numpy(self.scaling.inputs(longest.readings[:, :1024])).to(
                self.device
            )
            check_causal(self.module, probe, "before training")
            train(self, self.module, by_autograd(self.module, self._unroll), self.scaling, training)
            check_causal(self.module, probe, "after training", thorough=True)

    def _unroll(self, inputs: Tensor, state: None, lengths: np.ndarray, labels: Any) -> Any:
        if self.length_groups == 1:
            return self._forward(inputs), None
        order, steps, parts = np.argsort(-lengths, kind="stable"), inputs.shape[1], []
        for rows in np.array_split(order, min(self.length_groups, len(order))):
            part = self._forward(inputs[rows, : max(1, lengths[rows[0]])])
            parts.append(nn.functional.pad(part, (0, 0, 0, steps - part.shape[1])))
        return torch.cat(parts)[np.argsort(order)], None

    def _outputs(self, readings: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """One pass over each sequence, with those of like length together."""
        inputs = self.scaling.inputs(readings)
        outputs = np.zeros((*readings.shape, 1 + len(self.label_names)), np.float32)
        with torch.no_grad():
            for rows in by_length(lengths, STEPS_AT_ONCE):
                steps = lengths[rows[0]]
                result = self._forward(torch.from_numpy(inputs[rows, :steps]))
                outputs[rows, :steps] = result.numpy(force=True)
        return outputs

    def _advance(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        count, steps = readings.shape
        state = np.zeros((count, 1), np.float32) if state is None else state
        seen = state[:, 0].astype(np.int64)
        total = seen + (steps if lengths is None else lengths)
        history = np.pad(state[:, 1 : 1 + seen.max()], ((0, 0), (0, steps)))
        new = np.arange(count)[:, None], seen[:, None] + np.arange(steps)
        history[new] = readings
        outputs = self._outputs(history, total)[new]
        state = np.column_stack([total.astype(np.float32), history])
        return self.scaling.actions(readings, outputs, lengths, LOGITS), state

    def _is_own_state(self, state: np.ndarray, example: np.ndarray) -> bool:
        """The state grows along its second axis, and begins with the number of steps in it."""
        is_alike = state.dtype == example.dtype and state.ndim == example.ndim
        if not is_alike or state.shape[2:] != example.shape[2:] or not state.size:
            return False
        seen = state[:, 0].reshape(len(state), -1)[:, 0]
        return bool(((seen >= 0) & (seen < state.shape[1]) & (seen % 1 == 0)).all())

    def _states(self, readings: np.ndarray, lengths: np.ndarray | None) -> Tensors:
        """What the module's own `states(inputs)` gives, or else each child's output.

        "hidden" is then the input of the child that runs last.
        """
        inputs = torch.from_numpy(self.scaling.inputs(readings)).to(self.device)
        with torch.no_grad():
            own = getattr(self.module, "states", None)
            found = own(inputs) if callable(own) else _watch(self.module, inputs)
        return {name: values.float().numpy(force=True) for name, values in found.items()}

    def weights(self) -> dict[str, Matrix]:
        """Each parameter by its torch name, as a matrix. On the CPU these are views."""
        return named_matrices(self.module, self.from_hidden)

    @property
    def n_parameters(self) -> int:
        return sum(p.numel() for p in self.module.parameters() if p.requires_grad)

    def _tensors(self) -> Tensors:
        return module_state.arrays_of(self.module)

    def _restore(self, tensors: Tensors) -> None:
        with seeded(self.record["seed"]):  # the same draws as in training, wherever they are kept
            self._build(Scaling(**self.record["scaling"]))
        module_state.restore(self.module, tensors)


def named_matrices(module: nn.Module, from_hidden: tuple[str, ...]) -> dict[str, Matrix]:
    matrices = {}
    for name, parameter in module.named_parameters():
        values = np.atleast_1d(module_state.to_numpy(parameter))
        values = values.reshape(len(values), -1)
        rows, columns = ([str(i + 1) for i in range(n)] for n in values.shape)
        matrices[name] = Matrix(values, rows, ["h" * (name in from_hidden) + c for c in columns])
    return matrices


def _watch(module: nn.Module, inputs: Tensor) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}
    names = {child: name for name, child in module.named_children()}

    def note(child: nn.Module, arguments: Any, output: Any) -> None:
        for name, value in ((names[child], output), ("hidden", arguments)):
            value = value[0] if isinstance(value, tuple) and value else value
            if (
                isinstance(value, Tensor)
                and value.ndim == 3
                and value.shape[:2] == inputs.shape[:2]
            ):
                found[name] = value

    hooks = [child.register_forward_hook(note) for child in names]
    try:
        module(inputs)
    finally:
        for hook in hooks:
            hook.remove()
    return found


@dataclass(kw_only=True, eq=False)
class Outside(TorchModel):
    """A user's module class, with the keyword arguments that it is built with."""

    name = "outside"

    module_class: type[nn.Module] = field(repr=False)
    arguments: dict[str, Any] = field(default_factory=dict)

    @property
    def grid(self) -> list[dict[str, Any]]:  # type: ignore[override]
        """The settings that a tuned suite chooses among: the class's own `grid`, if it has one."""
        own = getattr(self.module_class, "grid", None)
        return TorchModel.grid if own is None or callable(own) else own

    def _setting_names(self) -> set[str]:
        return super()._setting_names() | set(self.arguments) - {"module", "scaling"}

    def _check_restored_without_probe(self, tensors: Tensors) -> None:
        """Format 1 held the state_dict alone. Build the module again, from other NumPy draws."""
        with seeded(self.record["seed"]):
            seed_numpy_and_python(self.record["seed"] + 1)
            twin = self._new_module(1 + len(self.label_names)).eval()
        inputs, outputs = torch.linspace(-2, 2, 64).sin().reshape(2, 32, 1), []
        with torch.no_grad():
            twin(inputs)
            module_state.restore(twin, tensors)
            for module in (self.module, twin):
                with seeded(0):
                    outputs.append(module(inputs))
        if not torch.allclose(outputs[0], outputs[1], atol=1e-5, equal_nan=True):
            raise ValueError(
                f"{self.module_class.__name__} draws constants from NumPy or random, and a model "
                "file of format 1 does not hold them; train the model again, or seed those draws "
                "inside the class as they were seeded in training"
            )

    def _new_module(self, n_outputs: int) -> nn.Module:
        self.record["module"] = self.module_class.__name__
        return self.module_class(1, n_outputs, **self.arguments)


def from_torch(module_class: type[nn.Module], **settings: Any) -> Outside:
    """Make an agent from a module class that is built as `Cls(n_inputs, n_outputs)`.

    Its `forward` must map (batch, time, n_inputs) to (batch, time, n_outputs) causally. The first
    output is the scaled change to the next reading and the others are category logits.

    Args:
        module_class: The class, not an instance.
        **settings: The trainer's settings and `device`. Any others go to the class, and must be
            JSON values so that they can be saved.
    """
    if not (isinstance(module_class, type) and issubclass(module_class, nn.Module)):
        raise ValueError(
            f"from_torch takes a torch.nn.Module class itself, got {module_class!r:.60}"
        )
    ours = {setting.name for setting in fields(Outside)}
    shared = (ours & set(settings) & set(inspect.signature(module_class).parameters)) - {"device"}
    if shared and "arguments" not in settings:
        raise ValueError(
            f"{shared.pop()} could be for the trainer or for {module_class.__name__}; give the "
            "module's own settings as arguments={...}"
        )
    arguments = settings.pop("arguments", {}) | {k: v for k, v in settings.items() if k not in ours}
    try:
        inspect.signature(module_class).bind(1, 2, **arguments)
        arguments = json.loads(json.dumps(arguments))  # as they will be when it is loaded
    except TypeError as error:
        raise ValueError(
            f"{module_class.__name__} must be buildable as Cls(n_inputs, n_outputs, **arguments) "
            f"from JSON values, but with {arguments}: {error}"
        ) from None
    trainer = {name: value for name, value in settings.items() if name in ours}
    return Outside(module_class=module_class, arguments=arguments, **trainer)
