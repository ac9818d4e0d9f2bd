"""Series as they were recorded."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from itertools import pairwise
from typing import Any, Self

import numpy as np

MAX_SAMPLES = 4_000_000  # in one series
MAX_VALUES = 200_000_000

_BLOCK = 2**16  # values that stay in cache while they are summarised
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
        """Check rows of values and make recordings of them.

        Args:
            rows: The series. Missing values at a series' end are padding, and are dropped.
            labels: One for each series, or None.
            source: The file or array, for error messages.
            place: Says where the series with an index lies in the source, for error messages.
            names: One for each series. The default numbers them from 1.

        Raises:
            ValueError: If a series is too short, too long or infinite, or its label is missing.
        """
        if len(rows) == 0:
            raise ValueError(f"{source} holds no series")
        if sum(map(len, rows)) > MAX_VALUES:
            raise ValueError(f"{source} holds more than the limit of {MAX_VALUES:,} values")
        series = [_unpadded(row) if len(row) and math.isnan(row[-1]) else row for row in rows]
        lengths = np.fromiter(map(len, series), np.int64)
        if (unfit := (lengths < 2) | (lengths > MAX_SAMPLES)).any():
            i = int(unfit.argmax())
            raise ValueError(
                f"{source}, {place(i)}: a series needs 2 to {MAX_SAMPLES:,} values, "
                f"and this has {lengths[i]:,}"
            )
        cuts = np.flatnonzero(np.diff(lengths.cumsum() // _BLOCK, prepend=-1, append=-1))
        blocks = [_summaries(series[a:b], lengths[a:b]) for a, b in pairwise(cuts.tolist())]
        fingerprints = [one for of_block, _ in blocks for one in of_block]
        ranges = np.concatenate([ends for _, ends in blocks])
        if np.isinf(ranges).any():
            first = int(np.isinf(ranges).any(axis=1).argmax())
            raise ValueError(f"{source}, {place(first)}: values must be finite or missing")
        texts = None if labels is None else list(map(cache(label_text), map(str, labels)))
        if texts is not None and "" in texts:
            raise ValueError(f"{source}, {place(texts.index(''))}: the label is missing")
        names = list(names or map(str, range(1, len(rows) + 1)))
        return cls(series, texts, names, source, fingerprints, ranges)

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
        """The series at these indices, in that order."""
        labels = None if self.labels is None else [self.labels[i] for i in chosen]
        series, names = [self.series[i] for i in chosen], [self.names[i] for i in chosen]
        fingerprints, ranges = [self.fingerprints[i] for i in chosen], self.ranges[list(chosen)]
        return Recordings(series, labels, names, self.source, fingerprints, ranges)


def _unpadded(row: np.ndarray) -> np.ndarray:
    return row[: np.flatnonzero(~np.isnan(row)).max(initial=-1) + 1]


@np.errstate(over="ignore", invalid="ignore")
def _summaries(series: list[np.ndarray], lengths: np.ndarray) -> tuple[list[bytes], np.ndarray]:
    """Each series' fingerprint and range.

    Fingerprints are equal for series that are equal to float32's precision, after a large offset.
    """
    values, ends = np.concatenate(series), lengths.cumsum()
    starts, offsets = ends - lengths, (values[ends - 1] / 1024).round() * 1024 + 0
    ranges = np.column_stack([f.reduceat(values, starts) for f in (np.fmin, np.fmax)])
    values = (values - offsets.repeat(lengths) if offsets.any() else values).astype(np.float32)
    values += 0  # −0 becomes 0
    content = np.fmin(values, np.inf, out=values).tobytes()  # and NaN becomes infinity
    parts = zip((4 * starts).tolist(), (4 * ends).tolist(), offsets.tolist(), strict=True)
    hashes = (sha256(content[start:end] + offset.hex().encode()) for start, end, offset in parts)
    return [hashed.digest()[:8] for hashed in hashes], ranges
