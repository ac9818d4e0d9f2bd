"""Two models side by side, on the same episodes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tempo_bench.analysis.access import Unavailable, as_fitted_model, hidden_states
from tempo_bench.analysis.episodes import batches, episode_count, scored_split
from tempo_bench.analysis.probes import Probes
from tempo_bench.analysis.similarity import dynamic_modes, dynamical_distance, linear_cka
from tempo_bench.evaluation.evaluate import evaluate
from tempo_env.registry import TaskLike, get_task
from tempo_env.tasks.base import BaseTask
from tempo_env.util.checks import check_int
from tempo_models.base.binding import Binding, bind
from tempo_models.base.model import Model

SCORES = ["mse", "copy_mse", "step_accuracy", "final_accuracy"]
NAMES = ("A", "B")


class Comparison(NamedTuple):
    """What `compare` finds. The first model is called "A", and the second "B".

    Attributes:
        scores: A row for each `model`, with its `parameters` and scores.
        probes: A row for each `variable`, with its `measure`. Each model that has hidden states
            has a column, "A" or "B", and one for its current readings, such as "A's readings".
        similarity: The `cka` and the `dynamical_distance` for each `pair`: first "A and B", and
            then the reference points. It is empty unless both models have hidden states.
        modes: By model, the eigenvalues of its `dynamic_modes`.
        missing: What is left out, and why.
        episodes: How many were scored.
    """

    scores: pd.DataFrame
    probes: pd.DataFrame
    similarity: pd.DataFrame
    modes: dict[str, np.ndarray]
    missing: dict[str, str]
    episodes: int


class _Activity(NamedTuple):
    """A (time, …) array for each episode."""

    states: list[np.ndarray]
    readings: list[np.ndarray]


def compare(
    first: Model,
    second: Model,
    env: TaskLike | None = None,
    episodes: int = 200,
    seed: int = 0,
    **conditions: Any,
) -> Comparison:
    """Score and probe two models on the same test episodes, and measure how alike they are.

    If they were fitted with different sensors, each sees those episodes through its own.

    Args:
        first, second: Fitted zoo models, or ones from `from_torch`.
        env: An env id, an env or a `Task`. If it was made for a split, that split is used. The
            default is the registered env that both were fitted on.
        episodes: How many, at least 2. No recording is taken twice.
        seed: Which episodes.
        **conditions: As in `gym.make`.

    Returns:
        The comparison.

    Raises:
        ValueError: If the models do not share a task, or an argument is not allowed.
        Unavailable: If an agent is not a Tempo model.
    """
    bindings = _bind_both([as_fitted_model(first), as_fitted_model(second)], env, conditions)
    split = "test" if env is None else scored_split(env)
    fullest = max((task for _, task in bindings), key=lambda task: task.layout.channels)
    count = episode_count(fullest, split, check_int("episodes", episodes, 2))

    scores, activities, missing = [], {}, {}
    for name, (model, task) in zip(NAMES, bindings, strict=True):
        scored = evaluate(model, task, count, seed, split=split)
        scores.append([name, model.n_parameters, *(getattr(scored, score) for score in SCORES)])
        try:
            activities[name] = _activity(model, task, split, count, seed)
        except Unavailable as reason:
            missing[f"probes of {name}, and the similarity"] = str(reason)

    probes = pd.DataFrame()
    if activities:
        shared = Probes(fullest, split, episodes, seed)
        missing |= {f"the {variable}": reason for variable, reason in shared.missing.items()}
        tables = {name: shared.scores(*bindings[NAMES.index(name)]) for name in activities}
        for name, table in tables.items():
            probes[["variable", "measure", name]] = table.drop(columns="from_reading")
        for name, table in tables.items():
            probes[f"{name}'s readings"] = table["from_reading"]

    similarity, modes = pd.DataFrame(), {}
    if len(activities) == 2:
        try:
            modes = {name: dynamic_modes(*activity) for name, activity in activities.items()}
            similarity = _similarity(activities, modes, seed)
        except ValueError as reason:  # the episodes are too few or too short
            missing["the similarity"] = str(reason)
    table = pd.DataFrame(scores, columns=["model", "parameters", *SCORES])
    return Comparison(table, probes, similarity, modes, missing, count)


def _bind_both(
    models: list[Model], env: TaskLike | None, conditions: dict[str, Any]
) -> list[Binding]:
    """Each model with the task as it is shown it. The two tasks can differ only in sensors."""
    first, second = (model.record.task for model in models)
    if first.label_names != second.label_names:
        raise ValueError(
            f"the models do not share a task: the first was fitted on the labels "
            f"{first.label_names}, and the second on {second.label_names}"
        )
    if env is None and first.digest != second.digest:
        raise ValueError(
            "the models do not share a task: they were fitted on different shapes or series; "
            "name the task to compare them on (--env, --task or --train)"
        )
    sensors_differ = first.parsed_conditions.angles != second.parsed_conditions.angles
    bindings = []
    for model in models:
        task = get_task(model.record.task.rebuild() if env is None else env, **conditions)
        if sensors_differ and task.is_simulated and "sensors" not in conditions:
            task = task.with_conditions(sensors=model.record.task.parsed_conditions.sensors)
        bindings.append(bind(model, task))

    ours, theirs = (task.conditions.as_json() for _, task in bindings)
    differences = [
        f"{name} is {ours.get(name)} for the first and {theirs.get(name)} for the second"
        for name in ours | theirs
        if name != "sensors" and ours.get(name) != theirs.get(name)
    ]
    if differences:
        raise ValueError(
            f"the models do not share a task: {'; '.join(differences)}. Give the value to compare "
            "them under as a condition (-c NAME=VALUE)"
        )
    return bindings


def _activity(model: Model, task: BaseTask, split: str, episodes: int, seed: int) -> _Activity:
    activity = _Activity([], [])
    for batch in batches(task, split, episodes, seed):
        hidden = hidden_states(model, batch.inputs, batch.lengths)
        for episode, length in enumerate(batch.lengths):
            activity.states.append(hidden[episode, :length])
            activity.readings.append(batch.inputs[episode, :length])
    return activity


def _similarity(
    activities: dict[str, _Activity], modes: dict[str, np.ndarray], seed: int
) -> pd.DataFrame:
    """The two measures between the models, and then between things that give them a scale."""
    first, second = (activity.states for activity in activities.values())
    order = np.random.default_rng(seed).permutation(len(first))
    shuffled = _cka([first[i] for i in order], [second[i] for i in np.roll(order, 1)])
    rows = [
        ("A and B", _cka(first, second), dynamical_distance(*modes.values())),
        ("A and B, in different episodes", shuffled, np.nan),
    ]
    for name, (states, readings) in activities.items():
        from_no_memory = dynamical_distance(modes[name], [])
        rows.append((f"{name} and the readings alone", _cka(states, readings), from_no_memory))
    for name, (states, readings) in activities.items():
        halves = [
            dynamic_modes([states[i] for i in half], [readings[i] for i in half])
            for half in np.array_split(order, 2)
        ]
        pair = f"{name} and itself, in two halves of the episodes"
        rows.append((pair, np.nan, dynamical_distance(*halves)))
    return pd.DataFrame(rows, columns=["pair", "cka", "dynamical_distance"])


def _cka(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> float:
    """The CKA of pairs of episodes, over the steps that both of a pair have."""
    pairs = [(x[: len(y)], y[: len(x)]) for x, y in zip(first, second, strict=True)]
    return linear_cka(*(np.concatenate(side) for side in zip(*pairs, strict=True)))
