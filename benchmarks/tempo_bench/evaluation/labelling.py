"""Labelling new series with a model that was trained on recordings."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from tempo_bench.evaluation.adapter import adapt
from tempo_bench.evaluation.playing import STEPS_AT_ONCE, BoundAgent
from tempo_env.episodes.batch import by_length
from tempo_env.recordings.first_column import Expected
from tempo_env.recordings.loading import read_recordings
from tempo_env.recordings.task import AS_RECORDED, RecordedTask, scaling_in
from tempo_env.tasks.conditions import Conditions
from tempo_models.base.model import Model

# Some series by their places in the data, their lengths in steps, and the actions given in them.
Answers = Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]


def label_series(model: Model, data: Any, *, labelled: bool | None = None) -> pd.DataFrame:
    """Label new series, presenting them as the model's training series were presented.

    The conditions of training apply, such as `steps`, but no noise is added.

    Args:
        model: A model that was trained on recordings.
        data: A file, an array or a list of series.
        labelled: Whether the first column of a file without a header holds labels. It is needed
            only where the file leaves that in doubt.

    Returns:
        A row for each series: its `label`, its `given_label` if the file has labels, and each
        category's final score. `clipped` counts the values that lie beyond the sensor's range, and
        `ignored` the sentinels and stray spikes that were read as missing.

    Raises:
        ValueError: If the model was not trained on recordings, or the data cannot be read.
    """
    learnt, names = model.record.task.data, model.label_names
    if "units" not in learnt:
        raise ValueError("this model was not trained on recordings; train one with --train FILE")
    is_file = isinstance(data, str | os.PathLike)
    if labelled and not is_file:
        raise ValueError("labelled=True applies to files; give an array without its labels")
    expected = Expected(names, **learnt.get("layout", {}), labelled=labelled)
    found = read_recordings(data if is_file else (data, None), expected)
    units, limits = scaling_in(learnt)
    readings = [units.readings(limits.cleaned(values)) for values in found.series]

    conditions = model.record.task.parsed_conditions.typical()
    if conditions == Conditions().updated(AS_RECORDED):
        answers = _as_recorded(model, readings)
    else:
        task = RecordedTask.of_new_series(found, names, units, limits)
        answers = _as_presented(adapt(model).bind(task.with_conditions(**conditions.as_json())))
    scores = np.empty((len(found), len(names)))
    for rows, lengths, actions in answers:
        scores[rows] = actions[np.arange(len(rows)), lengths - 1, model.layout.scores]
    if not np.isfinite(scores).all():
        raise ValueError("the model's scores for these series are not finite")

    table = {"series": found.names, "label": [names[k] for k in scores.argmax(axis=1)]}
    given = {} if found.labels is None else {"given_label": found.labels}
    shares = {f"score {name}": scores[:, k].round(6) for k, name in enumerate(names)}
    counts = {
        "clipped": [np.count_nonzero((series < 0) | (series > 1)) for series in readings],
        "ignored": [np.count_nonzero(limits.faults(values)) for values in found.series],
    }
    return pd.DataFrame(table | given | shares | counts)


def _as_recorded(model: Model, series: list[np.ndarray]) -> Answers:
    """With a step for each sample the readings are known, which saves building a task."""
    lengths = np.array([len(readings) for readings in series])
    for rows in by_length(lengths, STEPS_AT_ONCE):
        longest = lengths[rows[0]]
        readings = np.array([np.pad(series[i], (0, longest - lengths[i])) for i in rows])
        yield rows, lengths[rows], model.run(readings.clip(0, 1), lengths[rows])


def _as_presented(bound: BoundAgent) -> Answers:
    """Play each series once, just as `evaluate` does."""
    for batch, actions in bound.play(len(bound.task.for_split("test").labels), 0, "test"):
        yield batch.draws["shape"][:, 0], batch.lengths, actions
