"""Recordings as a task: each series is a wall, with one step for each sample."""

import copy
import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from tempo_env.dynamics.world import SENSOR_RANGE
from tempo_env.geometry.shapes import Shape, Wall
from tempo_env.recordings.first_column import Expected
from tempo_env.recordings.series import Recordings
from tempo_env.recordings.spikes import Limits
from tempo_env.tasks.conditions import Conditions, for_fit
from tempo_env.tasks.task import MAX_PADDING, Task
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


class Corpus(NamedTuple):
    """All that a recorded task is made from."""

    learnt: Recordings
    folds: np.ndarray  # the fold of each learnt series, or −1 for one that is never held out
    tested: Recordings
    label_names: list[str]
    units: Units
    limits: Limits
    augment: bool


class RecordedTask(Task):
    """Three sets of series, one for each split. `load_recordings` makes it.

    Training draws series at random, under the augmentation. Validation and test take each once, as
    recorded, in an order that mixes the labels and starts where the seed says.
    A condition that is given applies to all three.

    Attributes:
        holds_out: False if no class has a series to spare. Validation then replays the training
            series, so its scores say how well a model fits them and not how well it generalises.
    """

    recorded = True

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
        self._derived: dict[str, dict[str, Any]] = {split: {} for split in parts}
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
        """A task whose test shapes are these series, in order. Their labels mean nothing."""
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

    def in_units(self, units: Units, limits: Limits) -> "RecordedTask":
        """The same series in another scaling, such as the one that a model was trained in."""
        return self._sibling(self._fold, False, units, limits)

    def swapped(self) -> "RecordedTask":
        """The task whose training series are this one's validation series, and the reverse."""
        return self._sibling(self._fold, True, self.units, self.limits)

    def _show(self, split: str, usual: Mapping[str, Any]) -> None:
        self._split, self.derived, self.replayed = split, self._derived[split], split != "train"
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

    @property
    def circular(self) -> bool:
        return False

    @property
    def labels(self) -> tuple[int, ...]:
        return tuple(np.sort(self._numbers[self._split]).tolist())

    @property
    def laps(self) -> tuple[int, ...]:
        if "laps" not in self.derived:  # the test series must not shape the training
            series = (self._data.tested if self._split == "test" else self._data.learnt).series
            self.derived["laps"] = tuple(set(map(len, series)))
        return self.conditions.steps or tuple(self.derived["laps"])

    @property
    def usual_length(self) -> int:
        if self.conditions.steps or self.conditions.budget:
            return self.longest
        if "mean length" not in self.derived:
            lengths = np.array([len(series) for series in self.parts[self._split].series])
            _, classes, counts = np.unique(self.labels, return_inverse=True, return_counts=True)
            as_drawn = np.average(lengths, weights=1 / counts[classes])  # classes are drawn evenly
            self.derived["mean length"] = lengths.mean() if self.replayed else as_drawn
        allowed = int(MAX_PADDING * self.derived["mean length"]) * self.conditions.presentations
        return min(self.longest, allowed)

    @property
    def shapes(self) -> tuple[Shape, ...]:
        if "shapes" not in self.derived:
            self.derived["shapes"] = tuple(map(self._wall, self.parts[self._split].series))
        return self.derived["shapes"]

    def _wall(self, values: np.ndarray) -> Wall:
        values = self.limits.cleaned(values)
        heights = SENSOR_RANGE * (1 - self.units.readings(values).clip(0, 1))
        wall = Wall(np.column_stack([np.arange(len(values) + 1), np.append(heights, heights[-1])]))
        wall.samples, wall.missing = len(values), np.isnan(values)
        wall.missing[wall.missing.argmin()] = True  # the first value has been read before it is due
        return wall

    @property
    def digest(self) -> str:
        derived = self._derived["train"]
        if "digest" not in derived:
            learnt, folds, tested, _, units, _, augment = self._data
            content = [(part.labels, part.fingerprints) for part in (learnt, tested)]
            described = repr((content, folds.tolist(), units, augment and AUGMENTATION))
            if faults := self._count_faults():  # they are not scored, so they change the test
                described += f" less {faults} faults"
            derived["digest"] = hashlib.sha256(described.encode()).hexdigest()[:16]
        given = sorted(set(self._given) & set(AUGMENTATION))  # these switch an augmentation off
        return "+".join([derived["digest"], *given])

    def marks(self, *splits: str) -> list[str]:
        """A fingerprint of each series in these splits."""
        return [mark.hex() for split in splits for mark in self.parts[split].fingerprints]

    def expected(self) -> Expected:
        """What the training file says about how to read files of new series."""
        return Expected.after(self._data.learnt, self.label_names)

    def facts(self) -> dict[str, int]:
        """Counts that a reader of the results should know."""
        derived = self._derived["test"]
        if "facts" not in derived:  # every row of the results asks for them
            derived["facts"] = self._count()
        return dict(derived["facts"])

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
