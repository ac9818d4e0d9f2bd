"""A user's torch module class as a model."""

import inspect
import json
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from torch import nn

from tempo_models.base.abilities import Tensors
from tempo_models.base.seeding import seed_numpy_and_python, seeded
from tempo_models.plugins import module_state
from tempo_models.plugins.torch_model import TorchModel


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

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__.get("arguments", ()) and name not in ("layout", *self.settings):
            raise AttributeError(
                f"{name} cannot be changed on the model; give {name}={value!r} to from_torch"
            )
        super().__setattr__(name, value)

    def check_format_1_held_it(self, tensors: Tensors) -> None:
        """Raise if the module has constants that a file without a probe did not hold.

        Format 1 held the state_dict alone, so this builds the module again from other NumPy draws.
        """
        with seeded(self.record.seed):
            seed_numpy_and_python(self.record.seed + 1)
            twin = self._new_adapter()
        module_state.restore(twin.module, tensors)
        inputs, outputs = np.sin(np.arange(64, dtype=np.float32)).reshape(2, 32, 1), []
        for adapter in (self._adapter, twin):
            with seeded(0):
                outputs.append(adapter.outputs(inputs, None))
        if not np.allclose(outputs[0], outputs[1], atol=1e-5, equal_nan=True):
            raise ValueError(
                f"{self.module_class.__name__} draws constants from NumPy or random, and a model "
                "file of format 1 does not hold them; train the model again, or seed those draws "
                "inside the class as they were seeded in training"
            )

    def _new_module(self, n_inputs: int, n_outputs: int) -> nn.Module:
        self.record.module = self.module_class.__name__
        return self.module_class(n_inputs, n_outputs, **self.arguments)


def from_torch(module_class: type[nn.Module], **settings: Any) -> Outside:
    """Make an agent from a module class that is built as `Cls(n_inputs, n_outputs)`.

    Its `forward` must map (batch, time, n_inputs) to (batch, time, n_outputs) causally. The inputs
    are the standardised readings, one for each sensor. The first `n_inputs` outputs are the scaled
    changes to the next readings, and the others are category logits.

    `forward(inputs, state=None)` may instead return `(outputs, state)`, where the state is a tensor
    or a nested tuple of tensors, batch first. A step then does not replay the past.

    Args:
        module_class: The class, not an instance.
        **settings: The trainer's settings and `device`. Any others go to the class, and must be
            JSON values so that they can be saved.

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
