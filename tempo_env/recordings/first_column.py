"""Whether the first column of a file without a header holds labels or samples.

Only new series raise the question, since a training file must have labels. A wrong guess would
shift every series by one sample, so without firm evidence the file is refused.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from tempo_env.recordings.series import Recordings
from tempo_env.util.text_file import is_number

ENOUGH_ROWS = 5  # for a pattern in the first column not to be chance


class Expected(NamedTuple):
    """What is known of new series before they are read.

    Attributes:
        labels: The model's label names.
        length: The samples in each training series, if all had the same number.
        starts_like_label: Whether training series often began with a whole number or a label's
            value. None if the model did not record that.
        labelled: The user's word on whether the first column holds labels, if any.
    """

    labels: Sequence[str]
    length: int | None = None
    starts_like_label: bool | None = None
    labelled: bool | None = None

    @classmethod
    def after(cls, training: Recordings, labels: Sequence[str]) -> Self:
        """What to expect of series that are like these."""
        lengths = set(map(len, training.series))
        starts = np.array([series[0] for series in training.series])
        alike = np.isin(starts, list(cls(labels).numeric_labels)) | (starts % 1 == 0)
        return cls(labels, lengths.pop() if len(lengths) == 1 else None, bool(alike.mean() > 0.25))

    @property
    def numeric_labels(self) -> dict[float, str]:
        """The labels that a sample could be mistaken for, by their value."""
        return {float(name.replace(",", ".")): name for name in self.labels if is_number(name)}


def holds_labels(rows: Sequence[np.ndarray], expected: Expected) -> bool | None:
    """Whether rows of two or more numbers each begin with a label; None if that is not certain."""
    first, second = np.array([row[:2] for row in rows]).T
    is_label = np.isin(first, list(expected.numeric_labels))
    varies = len(np.unique(first)) > 1
    # Whole numbers that are followed by fractions were not measured as the samples were.
    stands_out = np.mean(is_label | (first % 1 == 0)) > 0.9 and np.mean(second % 1 > 0) > 0.5
    width = np.median([len(row) for row in rows])
    as_long = width == expected.length
    one_longer = width - 1 == expected.length

    if is_label.all():
        if as_long:
            return False if expected.starts_like_label else None
        if one_longer and (varies or not expected.starts_like_label):
            return True
        no_accident = varies and stands_out and len(rows) >= ENOUGH_ROWS
        return True if no_accident and not expected.starts_like_label else None

    # A new class, a missing label or a row number would also fail to be a known label.
    if as_long and (expected.starts_like_label or not (varies and stands_out)):
        return False
    if np.mean(first % 1 > 0) > 0.5 > is_label.mean():
        return False
    counts_rows = len(rows) >= ENOUGH_ROWS and (np.diff(first) == 1).all()
    unlike_training = stands_out and (varies or expected.starts_like_label is False)
    in_doubt = one_longer or counts_rows or unlike_training or is_label.mean() >= 0.5
    return None if in_doubt else False
