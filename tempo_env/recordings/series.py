"""Series as they were recorded."""

import hashlib
import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

MAX_SAMPLES = 4_000_000  # in one series
MAX_VALUES = 200_000_000

_ZERO = np.zeros((), np.float32)
_WHOLE = re.compile(r"[+-]?\d+[.,]0*|[+-]?\d[.,]\d+e[+-]\d\d", re.IGNORECASE)


def label_text(label: Any) -> str:
    """A label as text. 1, 1.0 and 1.0000000e+00 are one label: the UCR archive has all three."""
    text = unicodedata.normalize("NFC", str(label).strip())
    if _WHOLE.fullmatch(text) and (value := float(text.replace(",", "."))).is_integer():
        return str(int(value))
    return text


@dataclass(frozen=True)
class Recordings:
    """Series in the user's units, NaN where a value is missing, with their `labels` if any."""

    series: list[np.ndarray]
    labels: list[str] | None
    names: list[str]
    source: str
    fingerprints: list[bytes]
    ranges: np.ndarray  # each series' lowest and highest value

    @classmethod
    def checked(
        cls,
        rows: Sequence[np.ndarray] | np.ndarray,
        labels: Sequence[Any] | None,
        source: str,
        place: Callable[[int], str],
        names: Sequence[str] | None = None,
    ) -> Self:
        """Missing values at a series' end are padding, and are dropped. `place` names a series."""
        if len(rows) == 0:
            raise ValueError(f"{source} holds no series")
        if sum(map(len, rows)) > MAX_VALUES:
            raise ValueError(f"{source} holds more than the limit of {MAX_VALUES:,} values")
        series, fingerprints, ranges = [], [], []
        for i, row in enumerate(rows):
            if len(row) and math.isnan(row[-1]):
                row = row[: np.flatnonzero(~np.isnan(row)).max(initial=-1) + 1]
            if not 2 <= len(row) <= MAX_SAMPLES:
                raise ValueError(
                    f"{source}, {place(i)}: a series needs 2 to {MAX_SAMPLES:,} values, "
                    f"and this has {len(row):,}"
                )
            low, high = row[row.argmin()], row[row.argmax()]  # NaN if any value is missing
            if not (complete := low <= high):
                low, high = np.fmin.reduce(row), np.fmax.reduce(row)
            if math.isinf(low) or math.isinf(high):
                raise ValueError(f"{source}, {place(i)}: values must be finite or missing")
            series.append(row)
            ranges.append((low, high))
            fingerprints.append(_fingerprint(row, complete))
        texts = None if labels is None else [label_text(label) for label in labels]
        if texts is not None and "" in texts:
            raise ValueError(f"{source}, {place(texts.index(''))}: the label is missing")
        names = list(names or map(str, range(1, len(rows) + 1)))
        return cls(series, texts, names, source, fingerprints, np.array(ranges))

    @classmethod
    def from_arrays(cls, values: Any, labels: Any, source: str) -> Self:
        """From (n, time), (n, 1, time) or a list of series of any lengths."""
        import pandas as pd  # here, since running a model should not wait for it

        if labels is not None:
            labels = np.ravel(np.asarray(labels, object)).tolist()
            labels = ["" if pd.isna(label) else label for label in labels]
        try:
            if isinstance(values, pd.DataFrame):
                if any(values.iloc[:, i].tolist() == labels for i in (0, -1)):
                    raise ValueError("one of its columns holds the labels; drop it")
                values = values.to_numpy(np.float64, na_value=np.nan)
            rows = [np.ma.asarray(row, np.float64).filled(np.nan).copy() for row in values]
        except (TypeError, ValueError) as error:
            raise ValueError(f"{source} must be series of numbers: {error}") from None
        for i, row in enumerate(rows):
            if row.ndim == 0 or row.size != max(row.shape):
                raise ValueError(
                    f"{source}, series {i}: it must have one channel, not shape {row.shape}"
                )
        if labels is not None and len(labels) != len(rows):
            raise ValueError(f"{source} has {len(rows)} series but {len(labels)} labels")
        return cls.checked([row.ravel() for row in rows], labels, source, "series {}".format)

    def __len__(self) -> int:
        return len(self.series)

    def part(self, chosen: Sequence[int]) -> "Recordings":
        labels = None if self.labels is None else [self.labels[i] for i in chosen]
        series, names = [self.series[i] for i in chosen], [self.names[i] for i in chosen]
        fingerprints, ranges = [self.fingerprints[i] for i in chosen], self.ranges[list(chosen)]
        return Recordings(series, labels, names, self.source, fingerprints, ranges)


def _fingerprint(series: np.ndarray, complete: bool) -> bytes:
    """Equal for series that are equal to float32's precision, apart from a large offset."""
    offset = round(float(series[-1]) / 1024) * 1024.0
    values = (series - offset if offset else series).astype(np.float32)
    values += _ZERO  # −0 becomes 0
    if not complete:
        values[np.isnan(values)] = np.inf
    digest = hashlib.sha256(values.data)
    digest.update(offset.hex().encode())
    return digest.digest()[:8]
