"""Telling a sensor's faults from its signal.

A sentinel such as −9999, or a stray spike, would take up the whole scale and leave none for the
rest. But the peaks of a spike train or an ECG are just as rare, and are the signal. What tells them
apart is that real peaks recur: in many series, or in the series of one class.
"""

from typing import NamedTuple

import numpy as np

from tempo_env.recordings.series import Recordings

SPIKE_WIDTH = 3  # samples in a row; a longer excursion is taken to be real
PEAK_REACH = 20  # spans by which a new peak may exceed the range, where the training data has peaks
FAR = 10  # times the distance between the limits
ABSURD = 1000  # times the width of a smooth signal
BY_CHANCE = 1e-3  # how unlikely it must be that faults fell so often into one class

_NINES = [float("9" * digits + tail) for digits in range(3, 10) for tail in ("", ".9", ".99")]
_CODES = np.array([-99, -99.9, -99.99, *_NINES, *(-code for code in _NINES)], np.float32)
_FILL = 1e30  # netCDF's and float32's marks for "no value" are larger still


class Limits(NamedTuple):
    """The values beyond which a spike is a fault of the recording."""

    floor: float = -np.inf
    ceiling: float = np.inf

    def faults(self, values: np.ndarray) -> np.ndarray:
        """Which of a series' values are sentinels or stray spikes. That is never all of them."""
        outside = (values < self.floor) | (values > self.ceiling)
        if not outside.any():
            return outside
        strays = values[outside]
        starts = np.flatnonzero(np.diff(np.flatnonzero(outside), prepend=-2) > 1)
        widths = np.diff(starts, append=len(strays))
        brief = (widths <= SPIKE_WIDTH).repeat(widths)
        lowest, highest = (f.reduceat(strays, starts) for f in (np.minimum, np.maximum))
        stuck = (lowest == highest).repeat(widths)
        margin = FAR * (self.ceiling - self.floor)
        far = (strays < self.floor - margin) | (strays > self.ceiling + margin)
        # Many values outside are a series that is larger than those in training.
        few = max(SPIKE_WIDTH, len(values) // 10)
        near_fault = brief & (np.count_nonzero(~far) <= few)
        far_fault = brief | stuck | (len(strays) <= few)
        faulty = outside.copy()
        faulty[outside] = _is_code(strays) | np.where(far, far_fault, near_fault)
        nothing_left = (faulty | np.isnan(values)).all()
        return np.zeros_like(faulty) if nothing_left else faulty

    def cleaned(self, values: np.ndarray) -> np.ndarray:
        """The series with its faults as missing values."""
        faulty = self.faults(values)
        return np.where(faulty, np.nan, values) if faulty.any() else values


class _Bulk(NamedTuple):
    """Where the middle 80% of the values lie, and whether each is much like the one before it."""

    low: float
    high: float
    smooth: bool


@np.errstate(over="ignore", invalid="ignore")
def signal_range(recordings: Recordings) -> tuple[float, float, Limits]:
    """The lowest and highest value of labelled series that are signal, and the limits for faults.

    The range starts as what more than a few series reach. It then takes in every series that goes
    no more than one span beyond it, again and again. It crosses a wider gap only to reach series
    that mark out a class. Without faults it so ends at the lowest and the highest value.
    """
    bulk = _bulk(recordings)
    trusted = _trusted_ranges(recordings, bulk)
    count = len(recordings)
    few = min(max(3, count // 4), (count - 1) // 2)
    low, high = np.sort(trusted[:, 0])[few], np.sort(trusted[:, 1])[-1 - few]
    lows, highs = recordings.ranges.T
    ends = np.concatenate([trusted.ravel(), lows, highs])
    while True:
        wider = _widened(low, high, ends)
        if wider == (low, high):
            options = []
            if low == high:  # the series are mostly constant, so whatever varies is the signal
                options = list(trusted[trusted != low]) or list(ends[ends != low])
            for extremes, beyond in ((lows, lows < low), (highs, highs > high)):
                if len(marked := _class_marked(recordings, beyond, low, high)):
                    outwards = sorted(extremes[marked], reverse=extremes is lows)
                    options.append(outwards[(len(outwards) - 1) // 2])  # the class's usual peak
            if not options:
                break
            nearest = min(options, key=lambda end: max(low - end, end - high))
            wider = min(low, nearest), max(high, nearest)
        low, high = wider

    # A fault hides its series' own extreme.
    faulty = [recordings.series[i] for i in np.flatnonzero((lows < low) | (highs > high))]
    low, high = _widened(low, high, np.concatenate([[low], *faulty]))
    span, width = high - low or 1.0, bulk.high - bulk.low
    below, above = (
        PEAK_REACH if tail > 2 * width else 1 for tail in (bulk.low - low, high - bulk.high)
    )
    return float(low), float(high), Limits(float(low - below * span), float(high + above * span))


def _widened(low: float, high: float, values: np.ndarray) -> tuple[float, float]:
    """The range with those values that lie within one span of it."""
    span = high - low
    near = values[(values >= low - span) & (values <= high + span)]
    return near.min(initial=low), near.max(initial=high)


def _is_code(values: np.ndarray) -> np.ndarray:
    """Which values are those that loggers write in place of a reading."""
    single = values.clip(-_FILL, _FILL).astype(np.float32)
    return np.isin(single, _CODES) | (np.abs(values) >= _FILL)


def _bulk(recordings: Recordings) -> _Bulk:
    """Judged from 256 pairs of neighbouring samples in each of up to 256 series."""
    pairs = []
    for series in recordings.series[:: 1 + len(recordings) // 256]:
        places = np.arange(0, len(series) - 1, 1 + len(series) // 256)
        pairs.append(np.column_stack([series[places], series[places + 1]]))
    sample = np.concatenate(pairs)
    sample = sample[~(np.isnan(sample) | _is_code(sample)).any(axis=1)]
    if not len(sample):
        return _Bulk(recordings.ranges.min(), recordings.ranges.max(), smooth=False)
    low, high = np.quantile(sample, [0.1, 0.9])
    before, after = sample.clip(low, high).T
    return _Bulk(low, high, smooth=np.mean((after - before) ** 2) < before.var())


def _trusted_ranges(recordings: Recordings, bulk: _Bulk) -> np.ndarray:
    """Each series' range, without the values that look like faults however many series have them.

    Those are loggers' codes, and lone spikes beside which a smooth signal would vanish.
    """
    reach = ABSURD * (bulk.high - bulk.low) if bulk.smooth else np.inf

    def is_absurd(values: np.ndarray) -> np.ndarray:
        return (values < bulk.low - reach) | (values > bulk.high + reach)

    ranges = recordings.ranges.copy()
    for i in np.flatnonzero((_is_code(ranges) | is_absurd(ranges)).any(axis=1)):
        values = recordings.series[i]
        values = values[~(np.isnan(values) | _is_code(values))]
        if np.count_nonzero(is_absurd(values)) <= SPIKE_WIDTH:
            values = values[~is_absurd(values)]
        if len(values):
            ranges[i] = values.min(), values.max()
    return ranges


def _class_marked(
    recordings: Recordings, beyond: np.ndarray, low: float, high: float
) -> np.ndarray:
    """Of the series that go `beyond` the range, those of a class for which that is typical."""
    if not beyond.any():
        return np.flatnonzero(beyond)
    from scipy.stats import hypergeom  # here, since data without faults should not wait for it

    _, classes, sizes = np.unique(recordings.labels or (), return_inverse=True, return_counts=True)
    hits = np.bincount(classes[beyond], minlength=len(sizes))
    chances = hypergeom.sf(hits - 1, len(beyond), sizes, hits.sum()) * len(sizes)
    rare_elsewhere = 2 * (hits.sum() - hits) < len(beyond) - sizes
    typical = (sizes > 1) & ((chances < BY_CHANCE) | ((hits == sizes) & rare_elsewhere))
    # A class's only series is all that is known of it, so it counts unless it merely has a spike.
    for i in np.flatnonzero(beyond & (sizes[classes] == 1)):
        values = recordings.series[i]
        strays = values[(values < low) | (values > high)]
        strays = strays[~_is_code(strays)]
        typical[classes[i]] = len(np.unique(strays)) > SPIKE_WIDTH or 2 * len(strays) > len(values)
    return np.flatnonzero(beyond & typical[classes])
