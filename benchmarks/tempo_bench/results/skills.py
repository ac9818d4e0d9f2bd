"""Skills, and how a run's scores depend on each block of its test episodes."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tempo_bench.results.statistics import jackknife_variance, leave_each_block_out

CLEAR_LEAD = 3  # standard errors by which the yardstick must beat the floor

# For each score that is kept by block, the count that it is a mean over.
COUNTED_IN = {
    "mse": "targets",
    "copy_mse": "targets",
    "step_accuracy": "steps",
    "copy_accuracy": "steps",
    "final_accuracy": "finals",
}


class Skill(NamedTuple):
    """A score rescaled so that the score named `floor` is 0, and the yardstick's is 1."""

    score: str
    floor: str
    better: int  # the sign of an improvement


SKILLS = {
    "prediction_skill": Skill("mse", "copy_mse", -1),
    "category_skill": Skill("step_accuracy", "copy_accuracy", 1),
}


def replicates(row: Mapping[str, Any], score: str) -> np.ndarray:
    """A row's score with each block of its test episodes left out in turn."""
    blocks = row["blocks"]
    return leave_each_block_out(row[score], blocks[score], blocks[COUNTED_IN[score]])


def is_defined(skill: Skill, yardstick: Mapping[str, Any]) -> bool:
    """Whether the yardstick's row is so far ahead of the floor that the gap can be a unit."""
    lead = skill.better * (yardstick[skill.score] - yardstick[skill.floor])
    gaps = replicates(yardstick, skill.score) - replicates(yardstick, skill.floor)
    return bool(lead > CLEAR_LEAD * math.sqrt(jackknife_variance(gaps).size) + 1e-12)


def skill_of(skill: Skill, row: Mapping[str, Any], yardstick: Mapping[str, Any]) -> float:
    """A row's skill, where `is_defined` holds for its yardstick."""
    floor = yardstick[skill.floor]
    return float((row[skill.score] - floor) / (yardstick[skill.score] - floor)) + 0.0  # not −0


def skill_replicates(
    skill: Skill, row: Mapping[str, Any], yardstick: Mapping[str, Any]
) -> np.ndarray:
    """A row's skill with each block left out of the run, the floor and the yardstick alike."""
    floor, ceiling = replicates(yardstick, skill.floor), replicates(yardstick, skill.score)
    return np.asarray((replicates(row, skill.score) - floor) / (ceiling - floor))
