"""The zoo by name, and models from files. Listing the zoo imports none of it."""

import importlib
import inspect
import os
from dataclasses import fields
from typing import Any

from tempo_models.plugins.sources import class_from_file, is_file_spec

# name: (module:Class, what it is)
ZOO = {
    "copy": ("copy:Copy", "repeats the reading and guesses the category"),
    "memoryless": ("memoryless:Memoryless", "the best table over the current reading alone"),
    "elman-paper": ("elman_paper:PaperElman", "the 2007 network, with its per-step training"),
    "elman": ("elman:Elman", "logistic hidden units, trained through time"),
    "esn": ("esn:ESN", "a fixed reservoir with a ridge readout"),
    "leaky": ("leaky:Leaky", "leaky integrators with learnt time constants"),
    "lstm-paper": ("lstm_paper:PaperLSTM", "input and output gates, no forget gate"),
    "lstm": ("lstm:LSTM", "today's LSTM"),
    "rnnpb": ("rnnpb:RNNPB", "parametric biases, inferred online from prediction error"),
    "resonator": ("resonator:Resonator", "damped oscillators, with evidence pooled over time"),
    "gru": ("gru:GRU", "gated recurrent units, as torch.nn.GRU"),
    "mingru": ("mingru:MinGRU", "the minimal GRU, whose gate sees only the input"),
    "lru": ("lru:LRU", "the linear recurrent unit, with complex eigenvalues"),
    "mamba": ("mamba:Mamba", "the selective state-space block"),
    "deltanet": ("deltanet:DeltaNet", "the gated delta rule, with a matrix as its state"),
    "transformer": ("transformer:Transformer", "a small causal transformer, as a torch module"),
    "nearest-neighbour": ("neighbour:NearestNeighbour", "the training series most like it so far"),
    "ideal": ("ideal.observer:Ideal", "the Bayesian observer that knows the task"),
    "ideal-active": ("ideal.active:IdealActive", "that observer, choosing where to look"),
    "recurrent-ppo": ("ppo:PPO", "sb3-contrib's RecurrentPPO, trained on reward (extra rl)"),
}


def names() -> list[str]:
    """The names that `make` knows."""
    return list(ZOO)


def zoo_class(name: str) -> Any:
    """The class behind a name in the zoo. Only now is its module imported."""
    if name not in ZOO:
        raise ValueError(
            f"unknown model {name!r}; give one of {', '.join(ZOO)}, or your own as file.py:Class"
        )
    module, _, attribute = ZOO[name][0].partition(":")
    return getattr(importlib.import_module(f"tempo_models.zoo.{module}"), attribute)


def make(name: str, **settings: Any) -> Any:
    """An unfitted agent, by its zoo name or as "file.py:Class".

    The class in a file may be a torch module, which goes through `from_torch`, or any agent.

    Args:
        name: One of `names()`, or "file.py:Class".
        **settings: Those that differ from the model's defaults.

    Returns:
        The agent. Call its `fit` next.

    Raises:
        ValueError: If the name or a setting is unknown, or a setting's value is not allowed.
        FileNotFoundError: If there is no such file.
    """
    if is_file_spec(name):
        return from_class(class_from_file(name), **settings)
    kind = zoo_class(name)
    known = [field.name for field in fields(kind) if field.repr]
    for setting in settings:
        if setting not in known:
            allowed = f"its settings are {', '.join(known)}" if known else "it has none"
            raise ValueError(f"{name} has no setting {setting!r}; {allowed}")
    if settings.get("parameters") is not None and kind.width_name in settings:
        raise ValueError(f"parameters decides {kind.width_name}; give only one of the two")
    return kind(**settings)


def from_class(kind: Any, **settings: Any) -> Any:
    """An agent from a class with `predict`, or else from a torch module class."""
    if "state" in inspect.signature(getattr(kind, "predict", lambda: None)).parameters:
        return kind(**settings)
    from torch import nn

    from tempo_models.plugins.outside import from_torch

    if issubclass(kind, nn.Module):
        return from_torch(kind, **settings)
    raise ValueError(
        f"{kind.__name__} must be a torch.nn.Module, or an agent whose method spells out "
        "predict(observation, state=None, episode_start=None, deterministic=True)"
    )


def load(path: str | os.PathLike[str], module: Any = None) -> Any:
    """Read a model that `save` wrote.

    Args:
        path: The safetensors file.
        module: For an outside model, its torch module class or "file.py:Class". A model file holds
            no code, and never decides what is imported.

    Returns:
        The fitted model.

    Raises:
        FileNotFoundError: If there is no such file.
        ValueError: If the file is damaged, or the model no longer answers as when it was saved.
    """
    from tempo_models.base import probe, storage
    from tempo_models.base.record import Record

    written, tensors = storage.read(path)
    record = Record.from_json(written)
    stored_probe = {name: tensors.pop(name) for name in probe.NAMES if name in tensors}
    if record.model in ZOO:
        model = zoo_class(record.model)(**record.settings)
    elif record.module is None:
        raise ValueError(f"{path} holds a {record.model!r} model, which this Tempo does not have")
    elif module is None:
        raise ValueError(
            f"{path} holds the weights of your own module {record.module}; name its class too, "
            f"as in load(path, module={record.module}) or --module file.py:{record.module}"
        )
    else:
        from tempo_models.plugins.outside import Outside

        kind = class_from_file(module) if isinstance(module, str) else module
        if not isinstance(kind, type) or kind.__name__ != record.module:
            raise ValueError(f"{path} holds the weights of a {record.module}, not of {kind}")
        model = Outside(module_class=kind, **record.settings)
    model._use_record(record)
    try:
        model._restore(tensors)
    except (KeyError, RuntimeError) as error:
        raise ValueError(
            f"the weights in {path} do not fit a {model.name} model: {error}"
        ) from None
    if record.module and not stored_probe:
        model.check_format_1_held_it(tensors)
    if stored_probe and not probe.passes(model.run, stored_probe):
        raise ValueError(
            f"the model loaded from {path} does not answer as it did when it was saved. The code "
            f"of {record.module or model.name} has changed, or it depends on something that "
            "the file does not hold, such as a global variable or another file"
        )
    return model
