"""The claims of the 2007 paper's section 4.4, on the three objects."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from tempo_bench import analysis
from tempo_bench.analysis.access import as_system
from tempo_bench.papers import claims
from tempo_bench.papers.networks import OBJECTS, SPEEDS, Networks, by_speed, measured
from tempo_bench.papers.wall import of_mean, of_most
from tempo_models.base.model import Model


class Speeds(NamedTuple):
    """(speeds, seeds) of error, and of final accuracy under three ways of training."""

    mse: np.ndarray
    varied: np.ndarray
    category_only: np.ndarray
    fixed: np.ndarray


def speed_tests(networks: Networks) -> Speeds:
    """Test the networks of each way of training at each speed."""
    return Speeds(
        by_speed(networks["objects"], "mse"),
        by_speed(networks["objects"], "final_accuracy"),
        by_speed(networks["category only"], "final_accuracy"),
        np.array([measured(networks[f"{steps} steps"], "final_accuracy") for steps in SPEEDS]),
    )


def _settles_in_closed_loop(model: Model) -> bool:
    starts = analysis.visited_states(model, OBJECTS, 12)
    found = analysis.attractors(analysis.closed_loop(model), starts)
    return all(one.kind == "fixed point" for one in found)


def _has_a_cycle_for_each_object(model: Model) -> bool:
    starts = analysis.visited_states(model, OBJECTS, 12)[:, : as_system(model).state_size]
    laps = analysis.laps_of(OBJECTS)
    found = [analysis.attractors(analysis.driven(model, lap), starts) for lap in laps]
    if any([one.kind for one in cycles] != ["limit cycle"] for cycles in found):
        return False
    return all(abs(a.orbit - b.orbit).max() > 0.05 for (a,), (b,) in combinations(found, 2))


def object_claims(networks: Networks, speeds: Speeds) -> Iterator[claims.Claim]:
    """Each claim's verdict, in the paper's order."""
    models = networks["objects"]
    final = {
        name: measured(networks[name], "final_accuracy")
        for name in ("objects", "category only", "no variation", "64 steps", "distance", "size")
    }
    ratios = measured(models, "mse") / measured(models, "copy_mse")
    gains = speeds.varied - speeds.fixed
    yield of_mean(
        "4.4: with noise and no variation it categorises well",
        "final accuracy at 64 steps from one start", final["no variation"], 0.9,
    )  # fmt: skip
    yield of_mean("4.4: prediction is close to repeating", "mse / copying's", ratios, 0.8, 1.25)
    yield of_mean(
        "4.4: error falls as steps per lap grow",
        "mse at 128 steps / at 16", speeds.mse[-1] / speeds.mse[0], below=1,
    )  # fmt: skip
    yield of_most(
        "4.4: closed loop decays to a constant",
        "twelve starts all end at a fixed point",
        [_settles_in_closed_loop(model) for model in models],
    )
    yield of_mean(
        "4.4: a varied starting point does no harm",
        "change of final accuracy at 64 steps", final["64 steps"] - final["no variation"], -0.05,
    )  # fmt: skip
    for name, chosen in (
        ("all speeds", slice(None)),
        ("16 to 32 steps", slice(3)),
        ("112 to 128 steps", slice(-3, None)),
    ):
        yield of_mean(
            f"4.4: training on varied speeds beats training at the test speed ({name})",
            "gain in final accuracy", gains[chosen].mean(axis=0), 0,
        )  # fmt: skip
    for name in ("distance", "size"):
        yield of_mean(
            f"4.4: varying {name} destroys performance",
            "final accuracy (chance is 0.33)", final[name], below=0.5,
        )  # fmt: skip
    yield of_mean(
        "4.4: also training prediction improves categorisation",
        "gain in final accuracy", final["objects"] - final["category only"], 0,
    )  # fmt: skip
    yield of_most(
        "4.4: the state settles on one limit cycle per object",
        "twelve starts give one cycle for each object, and the three differ",
        [_has_a_cycle_for_each_object(model) for model in models],
    )
    yield of_mean(
        "4.4: after a switch of object it takes some time to settle",
        "steps to recover", measured(models, "recovery_steps"), 1,
    )  # fmt: skip
