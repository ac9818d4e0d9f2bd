"""From files or arrays to a task."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tempo_env.recordings.first_column import Expected
from tempo_env.recordings.readers.delimited import read_delimited
from tempo_env.recordings.readers.ts import read_ts
from tempo_env.recordings.series import Recordings
from tempo_env.recordings.spikes import signal_range
from tempo_env.recordings.task import Dataset, RecordedTask, Units
from tempo_env.util.text_file import is_number

MAX_CATEGORIES = 1000
TEST_SHARE = 0.25
FOLDS = 5


def read_recordings(source: Any, expected: Expected | None = None) -> Recordings:
    """A file's series, or a pair's (values, labels). With `expected`, labels are optional."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        found = read_ts(path) if path.suffix.lower() == ".ts" else read_delimited(path, expected)
        if expected and expected.labelled is (found.labels is None):
            holds = "no labels" if found.labels is None else "labels"
            raise ValueError(
                f"{path} has {holds} according to its header; leave out --labelled and "
                "--unlabelled (labelled= in Python)"
            )
        return found
    if not isinstance(source, tuple) or len(source) != 2:
        raise ValueError(
            f"recordings must be a file or a pair (values, labels), got {source!r:.60}"
        )
    return Recordings.from_arrays(*source, "the array")


def load_recordings(
    train: Any, test: Any = None, *, seed: int = 0, augment: bool = True, **conditions: Any
) -> RecordedTask:
    """Turn labelled series into a task.

    Args:
        train: A `.ts`, `.tsv`, `.txt` or `.csv` file, or a pair (values, labels). It alone sets the
            scaling and the labels' numbers. A fifth of it is held out for validation:
            another fifth for each training seed. A class's only series is never held out.
        test: Likewise. Without it, a quarter of each class in `train` is set aside first.
        seed: Which series are held out.
        augment: Whether training adds noise and variation to the series.
        **conditions: As in `gym.make`. They apply to training and test alike.

    Returns:
        A task for `fit`, `evaluate`, `sample` and `register`.

    Raises:
        FileNotFoundError: If a file does not exist.
        ValueError: If the data are malformed or ambiguous, with the place and the cause; or if a
            condition applies only to shapes.

    Example:
        >>> values = [[0, 1, 2], [0, 2, 4], [1, 2, 4, 5], [2, 1, 0], [4, 2, 0], [5, 3, 1]]
        >>> load_recordings((values, ["up"] * 3 + ["down"] * 3))
        <Task of recordings (3 train, 1 validation, 2 test) labelled ['down', 'up']>
    """
    training, generator = _labelled(train), np.random.default_rng(seed)
    names = _label_names(training)
    if test is None:
        training, testing = _hold_out(training, generator)
        if not len(testing):
            raise ValueError(
                f"{training.source} has too few distinct series to set any aside; give test too"
            )
    else:
        testing = _labelled(test)
    for label, name in zip(testing.labels or (), testing.names, strict=True):
        if label not in names:
            raise ValueError(
                f"{testing.source}, series {name}: its label {label!r} is not among those of the "
                f"training data, {names!r:.200}"
            )
    folds = _folds(training, generator)
    low, high, limits = signal_range(training)
    data = Dataset(
        training, folds, testing, names, Units(low + 0.0, high - low or 1.0), limits, augment
    )
    return RecordedTask(data).with_conditions(**conditions)


def _labelled(source: Any) -> Recordings:
    recordings = read_recordings(source)
    if recordings.labels is None:
        raise ValueError(f"{recordings.source} has no labels")
    return recordings


def _label_names(recordings: Recordings) -> list[str]:
    names = sorted(set(recordings.labels or ()))
    if all(map(is_number, names)):
        names.sort(key=lambda name: float(name.replace(",", ".")))
    if len(names) < 2:
        raise ValueError(
            f"{recordings.source} has a single class, {names[0]!r}; it needs two or more"
        )
    fractions = sum(is_number(name) and not name.lstrip("+-").isdigit() for name in names)
    if len(names) > MAX_CATEGORIES or fractions > max(2, len(recordings) / 2):
        raise ValueError(
            f"{recordings.source} has {len(names):,} labels, such as {names[0]!r}, for "
            f"{len(recordings):,} series. The limit is {MAX_CATEGORIES:,} classes; if the labels "
            "are not in the first column, add a header that names theirs label"
        )
    return names


def _groups(recordings: Recordings, generator: np.random.Generator) -> Iterator[list[list[int]]]:
    """Each class's series in random order. Copies of a series are one group, and stay together."""
    classes: dict[str, dict[bytes, list[int]]] = defaultdict(lambda: defaultdict(list))
    for i, pair in enumerate(zip(recordings.labels or (), recordings.fingerprints, strict=True)):
        classes[pair[0]][pair[1]].append(i)
    for label in sorted(classes):
        groups = list(classes[label].values())
        yield [groups[i] for i in generator.permutation(len(groups))]


def _hold_out(
    recordings: Recordings, generator: np.random.Generator
) -> tuple[Recordings, Recordings]:
    """Set a share of each class aside, but never all of it."""
    aside = np.zeros(len(recordings), bool)
    for groups in _groups(recordings, generator):
        for group in groups[: min(len(groups) - 1, max(1, round(TEST_SHARE * len(groups))))]:
            aside[group] = True
    kept, testing = (recordings.part(np.flatnonzero(rows).tolist()) for rows in (~aside, aside))
    return kept, testing


def _folds(recordings: Recordings, generator: np.random.Generator) -> np.ndarray:
    """Deal each class round the folds. A class's only series is never held out."""
    folds = np.full(len(recordings), -1)
    dealt = (group for groups in _groups(recordings, generator) if groups[1:] for group in groups)
    for turn, group in enumerate(dealt):
        folds[group] = turn % FOLDS
    return folds
