"""Recordings as a task: their splits, their scaling, and what a model must remember of them."""

import copy
import hashlib
from collections.abc import Mapping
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
        return 2 * self.span

    @np.errstate(over="ignore")
    def readings(self, values: np.ndarray) -> np.ndarray:
        """Not yet held to [0, 1]. A missing value reads as the last one before it, or the first."""
        known = ~np.isnan(values)
        latest = np.maximum.accumulate(np.where(known, np.arange(len(values)), known.argmax()))
        return 0.25 + (values[latest] - self.low) / self.per_reading


def scaling_in(record: dict[str, Any]) -> tuple[Units, Limits]:
    """How series became readings, by a `data_record`. That of model format 1 has no limits."""
    return Units(**record["units"]), Limits(**record.get("limits", {}))


class Corpus(NamedTuple):
    """All that a recorded task is made from."""

    learnt: Recordings
    folds: np.ndarray  # the fold of each learnt series, or −1 for one that is never held out
    tested: Recordings
    label_names: list[str]
    units: Units
    limits: Limits
    augment: bool


class RecordedTask(BaseTask):
    """Three sets of series, one for each split. `load_recordings` makes it.

    Training draws series at random, under the augmentation. Validation and test take each once, as
    recorded, in an order that mixes the labels and starts where the seed says.
    A condition that is given applies to all three.

    Attributes:
        holds_out: False if no class has a series to spare. Validation then replays the training
            series, so its scores say how well a model fits them and not how well it generalises.
    """

    def __init__(self, data: Corpus, fold: int = 0, *, swapped: bool = False) -> None:
        self._data, self._label_names, self.units = data, tuple(data.label_names), data.units
        self.limits, held = data.limits, data.folds == fold
        self.holds_out = bool(held.any())
        trained, validated = (~held, held) if self.holds_out else (~held, ~held)
        if swapped:
            trained, validated = validated, trained
        parts = {
            "train": data.learnt.part(np.flatnonzero(trained).tolist()),
            "validation": data.learnt.part(np.flatnonzero(validated).tolist()),
            "test": data.tested,
        }
        number = {name: i for i, name in enumerate(data.label_names)}
        self._numbers = {
            s: np.array([number[n] for n in p.labels or ()], int) for s, p in parts.items()
        }
        self.parts = {
            s: p.part(self._numbers[s].argsort(kind="stable").tolist()) for s, p in parts.items()
        }
        self._caches: dict[str, dict[str, Any]] = {split: {} for split in parts}
        self._given: dict[str, Any] = {}
        self._fold, self._siblings = (
            fold,
            {(fold, swapped, data.units, data.limits): copy.copy(self)},
        )
        self._show("train", {})

    @classmethod
    def of_new_series(
        cls, recordings: Recordings, label_names: list[str], units: Units, limits: Limits
    ) -> Self:
        """A task whose test items are these series, in order. Their labels mean nothing."""
        series = replace(recordings, labels=label_names[:1] * len(recordings))
        never_held = np.full(len(series), -1)
        return cls(Corpus(series, never_held, series, label_names, units, limits, augment=False))

    def _sibling(self, fold: int, swapped: bool, units: Units, limits: Limits) -> "RecordedTask":
        key = fold, swapped, units, limits
        if key not in self._siblings:
            data = self._data._replace(units=units, limits=limits)
            self._siblings[key] = RecordedTask(data, fold, swapped=swapped)
        sibling = copy.copy(self._siblings[key])
        sibling._fold, sibling._siblings, sibling._given = fold, self._siblings, self._given
        sibling._show("train", {})
        return sibling

    def for_seed(self, seed: int) -> "RecordedTask":
        """Each seed validates on the next fold, so five seeds make a cross-validation."""
        fold = seed % (1 + max(0, self._data.folds.max()))
        return self._sibling(fold, False, self.units, self.limits)

    def swapped(self) -> "RecordedTask":
        """The task whose training series are this one's validation series, and the reverse."""
        return self._sibling(self._fold, True, self.units, self.limits)

    def _show(self, split: str, usual: Mapping[str, Any]) -> None:
        self._split, self.cache = split, self._caches[split]
        self._conditions = Conditions().updated(AS_RECORDED).updated(usual).updated(self._given)

    def for_split(self, split: str) -> "RecordedTask":
        shown = copy.copy(self)
        if not len(self.parts[check_choice("split", split, self.parts)]):
            raise ValueError(f"there are too few series to have any for the {split} split")
        shown._show(split, AUGMENTATION if self._data.augment and split == "train" else {})
        return shown

    def with_conditions(self, **conditions: Any) -> "RecordedTask":
        changed: Any = copy.copy(super().with_conditions(**conditions))
        changed._given = self._given | copy.deepcopy(for_fit(conditions))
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
    def n_episodes(self) -> int | None:
        """Training draws series at random. Validation and test take each once."""
        return None if self._split == "train" else len(self.parts[self._split])

    @property
    def held_out_share(self) -> float:
        """The share of the training file that is this seed's validation split."""
        return len(self.parts["validation"]) / len(self._data.learnt) if self.holds_out else 0.0

    @property
    def labels(self) -> tuple[int, ...]:
        return tuple(np.sort(self._numbers[self._split]).tolist())

    @property
    def laps(self) -> tuple[int, ...]:
        if "laps" not in self.cache:  # the test series must not shape the training
            series = (self._data.tested if self._split == "test" else self._data.learnt).series
            self.cache["laps"] = tuple(set(map(len, series)))
        return self.conditions.steps or tuple(self.cache["laps"])

    @property
    def usual_length(self) -> int:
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
        cache = self._caches["train"]
        if "digest" not in cache:
            learnt, folds, tested, _, units, _, augment = self._data
            content = [(part.labels, part.fingerprints) for part in (learnt, tested)]
            described = repr((content, folds.tolist(), units, augment and AUGMENTATION))
            if faults := self._count_faults():  # they are not scored, so they change the test
                described += f" less {faults} faults"
            cache["digest"] = hashlib.sha256(described.encode()).hexdigest()[:16]
        given = sorted(set(self._given) & set(AUGMENTATION))  # these switch an augmentation off
        return "+".join([cache["digest"], *given])

    def marks(self, *splits: str) -> list[str]:
        """A fingerprint of each series in these splits."""
        return [mark.hex() for split in splits for mark in self.parts[split].fingerprints]

    def data_record(self) -> dict[str, Any]:
        """The scaling, how to read files of new series, and a fingerprint of each series."""
        expected = Expected.after(self._data.learnt, self.label_names)
        return {
            "units": self.units._asdict(),
            "limits": self.limits._asdict(),
            "layout": {"length": expected.length, "starts_like_label": expected.starts_like_label},
            "series": self.marks("train", "validation"),
        }

    def as_trained(self, record: dict[str, Any], seed: int) -> "RecordedTask":
        """These series in the scaling of the training, with the validation series of its seed."""
        if "units" not in record:
            return self
        return self._sibling(self._fold, False, *scaling_in(record)).for_seed(seed)

    def check_unseen(self, record: dict[str, Any]) -> None:
        """A series that is in this task's own training file too is counted in `facts` instead."""
        others = {*record.get("series", ())} - {*self.marks("train", "validation")}
        if count := sum(mark in others for mark in self.marks("test")):
            raise ValueError(
                f"{count} of this task's test series were in this model's training data; give "
                "the test file and the seed that it was trained with, or new test series"
            )

    def facts(self) -> dict[str, int]:
        """Counts that a reader of the results should know."""
        cache = self._caches["test"]
        if "facts" not in cache:  # every row of the results asks for them
            cache["facts"] = self._count()
        return dict(cache["facts"])

    def _count(self) -> dict[str, int]:
        learnt = set(self.marks("train", "validation"))
        tested = map(self.limits.cleaned, self.parts["test"].series)
        readings = np.concatenate([self.units.readings(values) for values in tested])
        return {
            "train series": len(self.parts["train"]),
            "validation series": len(self.parts["validation"]) if self.holds_out else 0,
            "test series": len(self.parts["test"]),
            "test series also in the training data": sum(m in learnt for m in self.marks("test")),
            "missing values": sum(
                int(np.isnan(s).sum()) for s in self._data.learnt.series + self._data.tested.series
            ),
            "sentinels and stray spikes read as missing": self._count_faults(),
            "test values beyond the sensor's range": int(np.sum((readings < 0) | (readings > 1))),
        }

    def _count_faults(self) -> int:
        count = 0
        for part in (self._data.learnt, self._data.tested):
            lows, highs = part.ranges.T
            for i in np.flatnonzero((lows < self.limits.floor) | (highs > self.limits.ceiling)):
                count += int(self.limits.faults(part.series[i]).sum())
        return count

    def __repr__(self) -> str:
        splits = self.parts if self.holds_out else ("train", "test")
        counts = ", ".join(f"{len(self.parts[split])} {split}" for split in splits)
        return f"<Task of recordings ({counts}) labelled {list(self.label_names)}>"
