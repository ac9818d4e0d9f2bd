"""Labelling new series with a model that was trained on recordings."""

import os
from typing import Any

import numpy as np
import pandas as pd

from tempo_bench.evaluation import STEPS_AT_ONCE
from tempo_env.recordings.loading import read_recordings
from tempo_env.recordings.task import Units
from tempo_env.sampling import by_length
from tempo_models.model import Model


def label_series(model: Model, data: Any) -> pd.DataFrame:
    """A row for each series of a file or an array: its label, and each category's final score.

    `given_label` is added if the file has labels, and `clipped` counts the values that lie beyond
    the sensor's range: more than half the training data's span outside it.
    """
    if "units" not in model.record["task"]:
        raise ValueError("this model was not trained on recordings; train one with --train FILE")
    units, names = Units(**model.record["task"]["units"]), model.label_names
    found = read_recordings(data if isinstance(data, str | os.PathLike) else (data, None), names)
    series = [units.readings(values) for values in found.series]
    lengths, scores = np.array([len(s) for s in series]), np.empty((len(series), len(names)))
    for rows in by_length(lengths, STEPS_AT_ONCE):
        longest = lengths[rows[0]]
        readings = np.array([np.pad(series[i], (0, longest - lengths[i])) for i in rows])
        actions = model.run(readings.clip(0, 1), lengths[rows])
        scores[rows] = actions[np.arange(len(rows)), lengths[rows] - 1, 1:]
    if not np.isfinite(scores).all():
        raise ValueError("the model's scores for these series are not finite")
    table = {"series": found.names, "label": [names[k] for k in scores.argmax(axis=1)]}
    given = {} if found.labels is None else {"given_label": found.labels}
    shares = {f"score {name}": scores[:, k].round(6) for k, name in enumerate(names)}
    clipped = [int(np.sum((s < 0) | (s > 1))) for s in series]
    return pd.DataFrame(table | given | shares | {"clipped": clipped})
