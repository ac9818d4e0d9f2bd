"""All the numbers that a torch module holds, as NumPy arrays that a model file can store.

That is its `state_dict`, and also its plain attributes: a fixed random projection is often
neither a parameter nor a buffer.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tempo_models.base.abilities import Matrix

ATTRIBUTE = "attribute:"  # begins the name of an array that is not in the state_dict

_TORCH_OWN = frozenset(vars(nn.Module()))
_NUMPY_FLOATS = (torch.float16, torch.float32, torch.float64)


def to_numpy(tensor: Tensor) -> np.ndarray:
    """The same values in a dense, real array. It is a view, where NumPy has the type."""
    tensor = tensor.detach().to_dense()
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    if tensor.is_floating_point() and tensor.dtype not in _NUMPY_FLOATS:
        tensor = tensor.float()
    return tensor.numpy(force=True)


def named_matrices(module: nn.Module, from_hidden: tuple[str, ...]) -> dict[str, Matrix]:
    """Each parameter as a matrix. Those in `from_hidden` have the hidden units as columns."""
    matrices = {}
    for name, parameter in module.named_parameters():
        values = np.atleast_1d(to_numpy(parameter))
        values = values.reshape(len(values), -1)
        rows, columns = ([str(i + 1) for i in range(n)] for n in values.shape)
        matrices[name] = Matrix(values, rows, ["h" * (name in from_hidden) + c for c in columns])
    return matrices


def arrays_of(module: nn.Module) -> dict[str, np.ndarray]:
    """Every number in the module, by name. `restore` puts them back."""
    arrays = {}

    def collect(name: str, value: Any) -> Any:
        tensor = value if isinstance(value, Tensor) else torch.from_numpy(np.array(value))
        arrays[name] = to_numpy(tensor)
        return value

    for name, value in module.state_dict().items():
        _map_numbers(collect, name, value)
    for name, owner, attribute in _attributes(module):
        _map_numbers(collect, name, getattr(owner, attribute))
    return arrays


def restore(module: nn.Module, arrays: dict[str, np.ndarray]) -> None:
    """Give a newly built module the numbers that `arrays_of` took from another of its class.

    Raises:
        KeyError, RuntimeError: If the two have other parameters or buffers.
    """
    unused = {name for name in arrays if not name.startswith(ATTRIBUTE)}

    def stored(name: str, value: Any) -> Any:
        if name.startswith(ATTRIBUTE) and name not in arrays:
            return value
        unused.discard(name)
        return _converted(arrays[name], like=value)

    state = module.state_dict()
    for name, value in state.items():
        state[name] = _map_numbers(stored, name, value)
    if unused:
        raise KeyError(f"the module has no {', '.join(sorted(unused))}")
    module.load_state_dict(state)
    for name, owner, attribute in _attributes(module):
        value = getattr(owner, attribute)
        if (restored := _map_numbers(stored, name, value)) is not value:
            setattr(owner, attribute, restored)


def _attributes(module: nn.Module) -> Iterator[tuple[str, nn.Module, str]]:
    """What the state_dict leaves out, each as its name in a file, its owner and its name there."""
    for path, owner in module.named_modules():
        plain = [name for name in vars(owner) if name not in _TORCH_OWN]
        for attribute in (*plain, *sorted(owner._non_persistent_buffers_set)):
            yield f"{ATTRIBUTE}{path}.{attribute}", owner, attribute


def _map_numbers(function: Callable[[str, Any], Any], name: str, value: Any) -> Any:
    """Apply `function` to each tensor, array or number in nested lists, tuples and dicts.

    If nothing changes, the result is `value` itself.
    """
    if type(value) in (list, tuple, dict):
        items = value if isinstance(value, dict) else dict(enumerate(value))
        mapped = {key: _map_numbers(function, f"{name}[{key}]", items[key]) for key in items}
        if all(mapped[key] is items[key] for key in items):
            return value
        return mapped if isinstance(value, dict) else type(value)(mapped.values())
    if isinstance(value, Tensor):
        return value if isinstance(value, nn.Parameter) else function(name, value)
    is_plain = type(value) in (bool, int, float, complex) or isinstance(
        value, np.ndarray | np.number
    )
    return function(name, value) if is_plain and np.asarray(value).dtype.kind in "biufc" else value


def _converted(array: np.ndarray, like: Any) -> Any:
    """A stored array as the kind of object that `like` is."""
    is_complex = like.is_complex() if isinstance(like, Tensor) else np.iscomplexobj(like)
    if is_complex and not np.iscomplexobj(array):
        array = np.asarray(array[..., 0] + 1j * array[..., 1])
    if isinstance(like, Tensor):
        tensor = torch.from_numpy(array).to(like.device, like.dtype)
        return tensor if like.layout == torch.strided else tensor.to_sparse(layout=like.layout)
    return array if isinstance(like, np.ndarray) or array.ndim else array.item()
