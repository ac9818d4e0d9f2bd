"""A user's torch module class as a model."""

import copy
import inspect
import json
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
from torch import nn

from tempo_env.registry import TaskLike
from tempo_models.base.abilities import Tensors
from tempo_models.base.scaling import Scaling
from tempo_models.base.seeding import seed_numpy_and_python, seeded
from tempo_models.base.training_run import TrainingRun
from tempo_models.plugins import module_state
from tempo_models.plugins.adapters import ModuleAdapter
from tempo_models.plugins.causality import check_causal
from tempo_models.plugins.torch_model import TorchModel


@dataclass(kw_only=True, eq=False)
class Outside(TorchModel):
    """A user's module class, with the keyword arguments that it is built with.

    Attributes:
        width_argument: The one of them that `parameters` decides.
    """

    name = "outside"

    module_class: type[nn.Module] = field(repr=False)
    arguments: dict[str, Any] = field(default_factory=dict)
    width_argument: str = "hidden_size"

    @property
    def grid(self) -> list[dict[str, Any]]:  # type: ignore[override]
        """The settings that a tuned suite chooses among: the class's own `grid`, if it has one."""
        own = getattr(self.module_class, "grid", None)
        return TorchModel.grid if own is None or callable(own) else own

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__.get("arguments", ()) and name not in ("layout", *self.settings):
            raise AttributeError(
                f"{name} cannot be changed on the model; give {name}={value!r} to from_torch"
            )
        super().__setattr__(name, value)

    def _with_width(self, width: int) -> dict[str, Any]:
        return {"arguments": self.arguments | {self.width_argument: width}}

    def holding_weights_of(
        self,
        module: nn.Module,
        scaling: Scaling,
        training: TrainingRun,
        env: TaskLike,
        conditions: dict[str, Any],
    ) -> Self:
        """A fitted copy of this model, from a module that was trained elsewhere on such a run."""
        model, name = self._started(training, env, conditions), type(module).__name__
        inputs = model._prepare(scaling, training.preview())
        remedy = f"give agent the arguments that {name} was built with, not {self.arguments}"
        try:
            model._restore(module_state.arrays_of(module))
        except (KeyError, RuntimeError) as error:
            raise ValueError(f"{remedy}: {error}") from None
        check_causal(model.module, inputs, "after training", thorough=True)
        original = ModuleAdapter(
            copy.deepcopy(module).cpu().eval(), model.layout.output_size, "cpu"
        )
        if not _answer_alike(model._adapter, original, inputs.numpy()[:4]):
            raise ValueError(f"a rebuilt {name} answers differently; {remedy}")
        training.spend(training.episodes)
        training.validate(model.run)
        return model

    def check_format_1_held_it(self, tensors: Tensors) -> None:
        """Raise if the module has constants that a file without a probe did not hold.

        Format 1 held the state_dict alone, so this builds the module again from other NumPy draws.
        """
        with seeded(self.record.seed):
            seed_numpy_and_python(self.record.seed + 1)
            twin = self._new_adapter()
        module_state.restore(twin.module, tensors)
        inputs = np.sin(np.arange(64, dtype=np.float32)).reshape(2, 32, 1)
        if not _answer_alike(self._adapter, twin, inputs):
            raise ValueError(
                f"{self.module_class.__name__} draws constants from NumPy or random, and a model "
                "file of format 1 does not hold them; train the model again, or seed those draws "
                "inside the class as they were seeded in training"
            )

    def _new_module(self, n_inputs: int, n_outputs: int) -> nn.Module:
        self.record.module = self.module_class.__name__
        return self.module_class(n_inputs, n_outputs, **self.arguments)


def _answer_alike(first: ModuleAdapter, second: ModuleAdapter, inputs: np.ndarray) -> bool:
    outputs = []
    for adapter in (first, second):
        with seeded(0):
            outputs.append(adapter.outputs(inputs, None))
    return np.allclose(outputs[0], outputs[1], atol=1e-5, equal_nan=True)


def from_torch(module_class: type[nn.Module], **settings: Any) -> Outside:
    """Make an agent from a module class that is built as `Cls(n_inputs, n_outputs)`.

    Its `forward` must map (batch, time, n_inputs) to (batch, time, n_outputs) causally. The inputs
    are the standardised readings, one for each sensor. The first `n_inputs` outputs are the scaled
    changes to the next readings, and the others are category logits.

    `forward(inputs, state=None)` may instead return `(outputs, state)`, where the state is a tensor
    or a nested tuple of tensors, batch first. A step then does not replay the past.

    Args:
        module_class: The class, not an instance.
        **settings: The trainer's settings, `device`, and `parameters` with perhaps the
            `width_argument` that it decides, if that is not `hidden_size`. Any others go to the
            class, and must be JSON values so that they can be saved.

    Returns:
        An unfitted model.

    Raises:
        ValueError: If the class cannot be built so, or a setting could be the trainer's or its own.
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
    width = {}
    if settings.get("parameters") is not None:
        width = {settings.get("width_argument", Outside.width_argument): 1}
        if width.keys() & arguments.keys():
            raise ValueError(f"parameters decides {next(iter(width))}; give only one of the two")
    elif "width_argument" in settings:
        raise ValueError("width_argument says what parameters decides, so give parameters too")
    try:
        inspect.signature(module_class).bind(1, 2, **arguments, **width)
        arguments = json.loads(json.dumps(arguments))  # as they will be when it is loaded
    except TypeError as error:
        raise ValueError(
            f"{module_class.__name__} must be buildable as Cls(n_inputs, n_outputs, **arguments) "
            f"from JSON values, but with {arguments | width}: {error}"
            + "; name the argument that sets its width with width_argument"
            * bool(width)
        ) from None
    trainer = {name: value for name, value in settings.items() if name in ours}
    return Outside(module_class=module_class, arguments=arguments, **trainer)
