"""Recordings as a task: their splits, their scaling, and what a model must remember of them."""

import copy
import hashlib
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from tempo_env.recordings.first_column import Expected
from tempo_env.recordings.series import Recordings
from tempo_env.recordings.spikes import Limits
from tempo_env.tasks.base import MAX_PADDING, BaseTask
from tempo_env.tasks.conditions import SENSOR_RANGE, Conditions, for_fit
from tempo_env.tasks.controls import ANGLE
from tempo_env.util.checks import check_choice

AS_RECORDED = {"steps": None, "phase": 0, "sensor_noise": 0, "translation_noise": 0}
AUGMENTATION = {"sensor_noise": 0.003, "translation_noise": 0.3}


class Units(NamedTuple):
    """reading = 1/4 + (value − low) / (2 × span), so that unseen values have room on both sides."""

    low: float
    span: float

    @property
    def per_reading(self) -> float:
        """How many of the user's units a change of 1 in the reading stands for."""
        return 2 * self.span

    @np.errstate(over="ignore")
    def readings(self, values: np.ndarray) -> np.ndarray:
        """The readings of a series, not yet clipped to [0, 1].

        A missing value reads as the last known one before it, or else as the first known one.
        """
        known = ~np.isnan(values)
        latest = np.maximum.accumulate(np.where(known, np.arange(len(values)), known.argmax()))
        return 0.25 + (values[latest] - self.low) / self.per_reading


def scaling_in(record: dict[str, Any]) -> tuple[Units, Limits]:
    """How series became readings, by a `data_record`. That of model format 1 has no limits."""
    return Units(**record["units"]), Limits(**record.get("limits", {}))


class Dataset(NamedTuple):
    """All that a recorded task is made from."""

    training: Recordings  # the series of the train and the validation split
    folds: np.ndarray  # the fold of each training series, or −1 for one that is never held out
    testing: Recordings
    label_names: list[str]
    units: Units
    limits: Limits
    augment: bool


class _Split(NamedTuple):
    """The series of one split, in order of their labels."""

    recordings: Recordings
    labels: tuple[int, ...]
    cache: dict[str, Any]


def _divide(data: Dataset, fold: int, swapped: bool) -> dict[str, _Split]:
    """The three splits, with `fold` held out for validation, or with only `fold` for training."""
    numbers = {name: number for number, name in enumerate(data.label_names)}

    def split_of(recordings: Recordings, is_chosen: np.ndarray) -> _Split:
        labels = [numbers[name] for name in recordings.labels or ()]
        rows = sorted(np.flatnonzero(is_chosen).tolist(), key=labels.__getitem__)
        return _Split(recordings.part(rows), tuple(labels[row] for row in rows), {})

    trains = data.folds != fold
    validates = trains if trains.all() else ~trains
    if swapped:
        trains, validates = validates, trains
    return {
        "train": split_of(data.training, trains),
        "validation": split_of(data.training, validates),
        "test": split_of(data.testing, np.ones(len(data.testing), bool)),
    }


class RecordedTask(BaseTask):
    """Three sets of series, one for each split. `load_recordings` makes it.

    Training draws series at random, under the augmentation. Validation and test take each once, as
    recorded, in an order that mixes the labels and starts where the seed says.
    A condition that is given applies to all three.

    A task is a view of its `Dataset`: one way to divide it, one current split, and the conditions
    that the user gave. Methods such as `for_seed` return a shallow copy with another view. All
    copies share the divisions made so far, so that each is sorted and packed only once.
    """

    def __init__(self, data: Dataset) -> None:
        self._label_names = tuple(data.label_names)
        self._given_conditions: dict[str, Any] = {}
        self._divisions: dict[tuple[Any, ...], dict[str, _Split]] = {}
        self._set_division(data, fold=0, swapped=False)

    @classmethod
    def of_new_series(
        cls, recordings: Recordings, label_names: list[str], units: Units, limits: Limits
    ) -> Self:
        """A task whose test items are these series, in order. Their labels mean nothing."""
        series = replace(recordings, labels=label_names[:1] * len(recordings))
        never_held = np.full(len(series), -1)
        return cls(Dataset(series, never_held, series, label_names, units, limits, augment=False))

    def _set_division(self, data: Dataset, fold: int, swapped: bool) -> None:
        key = fold, swapped, data.units, data.limits
        if key not in self._divisions:
            self._divisions[key] = _divide(data, fold, swapped)
        self._data, self._fold, self._splits = data, fold, self._divisions[key]
        self._set_split("train", augmented=False)

    def _set_split(self, split: str, augmented: bool) -> None:
        self._split, self.cache = split, self._splits[split].cache
        defaults = AS_RECORDED | (AUGMENTATION if augmented else {})
        self._conditions = Conditions().updated(defaults | self._given_conditions)

    def _divided(self, data: Dataset, fold: int, swapped: bool = False) -> Self:
        view = copy.copy(self)
        view._set_division(data, fold, swapped)
        return view

    def for_seed(self, seed: int) -> Self:
        """Each seed validates on the next fold, so five seeds make a cross-validation."""
        n_folds = 1 + max(0, self._data.folds.max())
        return self._divided(self._data, seed % n_folds)

    def swapped(self) -> Self:
        """The task whose training series are this one's validation series, and the reverse."""
        return self._divided(self._data, self._fold, swapped=True)

    def for_split(self, split: str) -> Self:
        """The task whose items are one split's series. Only "train" is augmented.

        Raises:
            ValueError: If the split is unknown or has no series.
        """
        if not self._splits[check_choice("split", split, self._splits)].labels:
            raise ValueError(f"there are too few series to have any for the {split} split")
        view = copy.copy(self)
        view._set_split(split, augmented=self._data.augment and split == "train")
        return view

    def with_conditions(self, **conditions: Any) -> Self:
        """The same series under changed conditions, which then hold in every split.

        Raises:
            ValueError: If a condition is unknown, out of range, or applies only to shapes.
        """
        changed = copy.copy(super().with_conditions(**conditions))
        changed._given_conditions = self._given_conditions | copy.deepcopy(for_fit(conditions))
        return changed

    def _check_conditions(self) -> None:
        conditions = self._conditions
        tilts = "angle" in conditions.controls or conditions.fixed_controls[ANGLE]
        for name, is_given in (
            ("size", conditions.size is not None),
            ("sensors", conditions.sensors is not None),
            ("the angle control", tilts),
        ):
            if is_given:
                raise ValueError(f"{name} applies only to shapes, and this task has recordings")

    @property
    def units(self) -> Units:
        """How values in the user's units become readings."""
        return self._data.units

    @property
    def limits(self) -> Limits:
        """The values beyond which a spike is read as missing."""
        return self._data.limits

    @property
    def parts(self) -> dict[str, Recordings]:
        """The series of each split, in order of their labels."""
        return {name: split.recordings for name, split in self._splits.items()}

    @property
    def holds_out(self) -> bool:
        """False if no class has a series to spare for validation.

        Validation then replays the training series, so its scores say how well a model fits them
        and not how well it generalises.
        """
        return bool((self._data.folds == self._fold).any())

    @property
    def n_episodes(self) -> int | None:
        """Training draws series at random. Validation and test take each once."""
        return None if self._split == "train" else len(self.parts[self._split])

    @property
    def held_out_share(self) -> float:
        """The share of the training file that is this seed's validation split."""
        return len(self.parts["validation"]) / len(self._data.training) if self.holds_out else 0.0

    @property
    def labels(self) -> tuple[int, ...]:
        """The label of each series in the current split, in rising order."""
        return self._splits[self._split].labels

    @property
    def laps(self) -> tuple[int, ...]:
        """The steps per lap that can occur: the series' lengths, unless `steps` is given."""
        if "laps" not in self.cache:  # the test series must not shape the training
            series = (self._data.testing if self._split == "test" else self._data.training).series
            self.cache["laps"] = tuple(set(map(len, series)))
        return self.conditions.steps or tuple(self.cache["laps"])

    @property
    def usual_length(self) -> int:
        """The longest episode, or a few times the mean length if that is less."""
        if self.conditions.steps or self.conditions.budget:
            return self.longest
        if "mean length" not in self.cache:
            lengths = np.array([len(series) for series in self.parts[self._split].series])
            _, classes, counts = np.unique(self.labels, return_inverse=True, return_counts=True)
            as_drawn = np.average(lengths, weights=1 / counts[classes])  # classes are drawn evenly
            self.cache["mean length"] = lengths.mean() if self.n_episodes else as_drawn
        allowed = int(MAX_PADDING * self.cache["mean length"]) * self.conditions.presentations
        return min(self.longest, allowed)

    def values(self, item: int) -> np.ndarray:
        """A series of this split in the user's units, NaN where it is missing or faulty."""
        return self.limits.cleaned(self.parts[self._split].series[item])

    def profile(self, item: int) -> np.ndarray:
        """A series as heights under the sensor's path, with one unit of x for each sample."""
        heights = SENSOR_RANGE * (1 - self.units.readings(self.values(item)).clip(0, 1))
        return np.column_stack([np.arange(len(heights) + 1), np.append(heights, heights[-1])])

    @property
    def digest(self) -> str:
        """A fingerprint of the series, their labels, folds and scaling, and the augmentation."""
        cache = self._splits["train"].cache
        if "digest" not in cache:
            training, folds, testing, _, units, _, augment = self._data
            content = [(part.labels, part.fingerprints) for part in (training, testing)]
            described = repr((content, folds.tolist(), units, augment and AUGMENTATION))
            if faults := self._count_faults():  # they are not scored, so they change the test
                described += f" less {faults} faults"
            cache["digest"] = hashlib.sha256(described.encode()).hexdigest()[:16]
        given = sorted(
            set(self._given_conditions) & set(AUGMENTATION)
        )  # these switch an augmentation off
        return "+".join([cache["digest"], *given])

    def fingerprints(self, *splits: str) -> list[str]:
        """A fingerprint of each series in these splits."""
        return [one.hex() for split in splits for one in self.parts[split].fingerprints]

    def data_record(self) -> dict[str, Any]:
        """The scaling, how to read files of new series, and a fingerprint of each series."""
        expected = Expected.after(self._data.training, self.label_names)
        return {
            "units": self.units._asdict(),
            "limits": self.limits._asdict(),
            "layout": {"length": expected.length, "starts_like_label": expected.starts_like_label},
            "series": self.fingerprints("train", "validation"),
        }

    def as_trained(self, record: dict[str, Any], seed: int) -> Self:
        """These series in the scaling of the training, with the validation series of its seed."""
        if "units" not in record:
            return self
        units, limits = scaling_in(record)
        rescaled = self._data._replace(units=units, limits=limits)
        return self._divided(rescaled, self._fold).for_seed(seed)

    def check_unseen(self, record: dict[str, Any]) -> None:
        """Raise a ValueError if a model with this `data_record` was trained on the test series.

        A series that is in this task's own training file too is allowed, and counted in `facts`.
        """
        others = {*record.get("series", ())} - {*self.fingerprints("train", "validation")}
        if count := sum(one in others for one in self.fingerprints("test")):
            raise ValueError(
                f"{count} of this task's test series were in this model's training data; give "
                "the test file and the seed that it was trained with, or new test series"
            )

    @property
    def units_per_reading(self) -> float:
        """How many of the file's units a reading of 1 spans."""
        return self.units.per_reading

    def facts(self) -> dict[str, int]:
        """Counts that a reader of the results should know."""
        cache = self._splits["test"].cache
        if "facts" not in cache:  # every row of the results asks for them
            cache["facts"] = self._count_facts()
        return dict(cache["facts"])

    def _count_facts(self) -> dict[str, int]:
        trained_on = set(self.fingerprints("train", "validation"))
        in_both = sum(one in trained_on for one in self.fingerprints("test"))
        all_series = self._data.training.series + self._data.testing.series
        cleaned = map(self.limits.cleaned, self.parts["test"].series)
        readings = np.concatenate([self.units.readings(values) for values in cleaned])
        return {
            "train series": len(self.parts["train"]),
            "validation series": len(self.parts["validation"]) if self.holds_out else 0,
            "test series": len(self.parts["test"]),
            "test series also in the training data": in_both,
            "missing values": sum(int(np.isnan(series).sum()) for series in all_series),
            "sentinels and stray spikes read as missing": self._count_faults(),
            "test values beyond the sensor's range": int(np.sum((readings < 0) | (readings > 1))),
        }

    def _count_faults(self) -> int:
        count = 0
        for part in (self._data.training, self._data.testing):
            lows, highs = part.ranges.T
            for i in np.flatnonzero((lows < self.limits.floor) | (highs > self.limits.ceiling)):
                count += int(self.limits.faults(part.series[i]).sum())
        return count

    def __repr__(self) -> str:
        splits = self.parts if self.holds_out else ("train", "test")
        counts = ", ".join(f"{len(self.parts[split])} {split}" for split in splits)
        return f"<Task of recordings ({counts}) labelled {list(self.label_names)}>"
