"""Skills, and how a run's scores depend on each block of its test episodes."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from tempo_bench.evaluation.measures import COUNTED_IN
from tempo_bench.results.rows import Measures
from tempo_bench.results.statistics import jackknife_variance, leave_each_block_out

CLEAR_LEAD = 3  # standard errors by which the yardstick must beat the floor


class Skill(NamedTuple):
    """A score rescaled so that the score named `floor` is 0, and the yardstick's is 1."""

    score: str
    floor: str
    better: int  # the sign of an improvement


SKILLS = {
    "prediction_skill": Skill("mse", "copy_mse", -1),
    "category_skill": Skill("step_accuracy", "copy_accuracy", 1),
}


class Yardstick(NamedTuple):
    """The scores that count as a skill of 1, and the names of the skills that they define."""

    measures: Measures
    skills: list[str]

    @classmethod
    def of(cls, measures: Measures) -> Self:
        """A skill is defined where these scores are so far above the floor that the gap is sure."""
        return cls(measures, [name for name in SKILLS if _leads_clearly(measures, SKILLS[name])])


@dataclass(frozen=True)
class ScoredRun:
    """A finished run under one test condition, beside its yardstick if it has one."""

    seed: int
    episodes: int
    measures: Measures
    yardstick: Yardstick | None = None

    def score(self, name: str) -> float:
        """A field of `measures`, a skill, or "relative_mse". NaN if it is undefined."""
        if name == "relative_mse":
            return self.measures.mse / (self.measures.copy_mse or math.nan)
        if name not in SKILLS:
            return float(getattr(self.measures, name))
        if self.yardstick is None or name not in self.yardstick.skills:
            return math.nan
        skill, best = SKILLS[name], self.yardstick.measures
        floor, ceiling = getattr(best, skill.floor), getattr(best, skill.score)
        share = (self.score(skill.score) - floor) / (ceiling - floor)
        return float(share) + 0.0  # adding 0 turns −0 into 0

    def replicates(self, name: str) -> np.ndarray:
        """A defined score, with each block of test episodes left out in turn.

        For a skill, the block is left out of the run, the floor and the yardstick alike.
        """
        own = self.measures
        with np.errstate(invalid="ignore", divide="ignore"):  # one block may hold a whole divisor
            if name == "relative_mse":
                return np.asarray(_replicates(own, "mse") / _replicates(own, "copy_mse"))
            if name not in SKILLS:
                return _replicates(own, name)
            assert self.yardstick is not None
            skill, best = SKILLS[name], self.yardstick.measures
            floor, ceiling = _replicates(best, skill.floor), _replicates(best, skill.score)
            return np.asarray((_replicates(own, skill.score) - floor) / (ceiling - floor))


def _replicates(measures: Measures, score: str) -> np.ndarray:
    means, sizes = getattr(measures.blocks, score), getattr(measures.blocks, COUNTED_IN[score])
    return leave_each_block_out(getattr(measures, score), means, sizes)


def _leads_clearly(measures: Measures, skill: Skill) -> bool:
    lead = skill.better * (getattr(measures, skill.score) - getattr(measures, skill.floor))
    gaps = _replicates(measures, skill.score) - _replicates(measures, skill.floor)
    return bool(lead > CLEAR_LEAD * math.sqrt(jackknife_variance(gaps).size) + 1e-12)
