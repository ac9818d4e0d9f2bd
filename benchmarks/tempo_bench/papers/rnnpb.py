"""The claims of Ikeda and Narita, on the linear model and on the full RNNPB."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tempo_bench.analysis import linear_probe, neighbourhood_preservation
from tempo_bench.papers import claims
from tempo_bench.papers.sinusoids import RANGES, sinusoid_task
from tempo_models.base.model import Model
from tempo_models.linear_rnnpb import LinearRNNPB, periodic_matrix, shift_matrix

N = 6  # the linear model's period, and its number of units
EXACT = 1e-6  # a difference below this is rounding
FITTED = 18  # of the 27 sinusoids; a probe is scored on the others

of_mean = partial(claims.of_mean, claims.RNNPB)


def _linear_checks(seed: int) -> dict[str, float]:
    """What each check measures on one random case, by the number of the paper's equation."""
    generator, shift = np.random.default_rng(seed), shift_matrix(N)
    start, bias, a = generator.normal(size=(3, N))
    true = periodic_matrix(np.eye(N - 1) + generator.normal(0, 0.2, (N - 1, N - 1)))
    basis = np.eye(N)
    basis[1:, 0] = a[1:]  # equation 8, from which 13 is C⁻¹·S·C

    def outputs(transition: np.ndarray, bias: np.ndarray | float = 0.0) -> np.ndarray:
        return LinearRNNPB(transition, bias).states(start, 100 * N - 1)[:, 0].reshape(-1, N)

    def change(periods: np.ndarray) -> float:
        return float(abs(np.diff(periods, axis=0)).max())

    teacher = LinearRNNPB(true).states(np.eye(N)[0] + 0.1 * start, 1000 * N)  # meets (20)
    student = LinearRNNPB(generator.normal(0, 0.5, (N, N)))
    rate = 0.5 / (teacher**2).sum(axis=1).max()
    student.learn_output(teacher, rate)
    student.learn_context(teacher, rate / (true[0] @ true[0]))
    gap = student.transition - true
    return {
        "19": change(outputs(true)),
        "13": change(outputs(np.linalg.solve(basis, shift @ basis))),
        "24": change(outputs(shift, bias)),
        "drift": change(outputs(shift, bias) - bias.sum() * np.arange(100)[:, None]),
        "zero sum": change(outputs(shift, bias - bias.mean())),
        "30": float(np.ptp(outputs(generator.uniform(-0.9, 0.9) * shift, bias)[-1])),
        "41": abs(gap[0]).max(),
        "44": abs(true[0, 1:] @ gap[1:]).max(),
        "43": abs(gap[1:]).max(),
    }


def linear_claims(seeds: int) -> Iterator[claims.Claim]:
    """The claims about the linear model, each tested on `seeds` random cases."""
    cases, period = (
        [_linear_checks(seed) for seed in range(seeds)],
        "largest change over one period",
    )
    for key, claim, measure, is_zero in (
        ("19", "equation 19 gives period N", period, True),
        ("13", "equation 19 is necessary: with a ≠ 0, equation 13 is not periodic", period, False),
        ("24", "equation 24: the state returns after N steps for any b", period, True),
        ("drift", "equation 24 amended: with A = S it drifts by the sum of b", "the rest", True),
        ("zero sum", "equation 24 amended: it returns if b sums to zero", period, True),
        ("30", "equation 30: with A = cS, |c| < 1, b sets a pattern", "its final range", False),
        ("41", "rule 41 converges to the true first row", "largest error", True),
        ("44", "rule 43 stops where equation 44 holds", "largest residual", True),
        ("43", "rule 43 does not reach the true matrix", "largest error", False),
    ):  # fmt: skip
        bound = {"below" if is_zero else "above": EXACT}
        yield of_mean(claim, measure, [case[key] for case in cases], **bound)


def learnt_map(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """The sinusoids' parameters, and their learnt PBs."""
    return sinusoid_task(model.record.seed)[1], model.weights()["pb"].values


def sinusoid_claims(models: list[Model]) -> Iterator[claims.Claim]:
    """The claims about PB space, from an `rnnpb` for each seed."""
    maps = [learnt_map(model) for model in models]
    yield of_mean(
        "sinusoids map smoothly into PB space",
        "share of five nearest neighbours kept (chance is 0.19)",
        [neighbourhood_preservation(*pair) for pair in maps],
        0.5,
    )
    for i, name in enumerate(RANGES):
        scores = [
            linear_probe(pbs[:FITTED], parameters[:FITTED, i], pbs[FITTED:], parameters[FITTED:, i])
            for parameters, pbs in maps
        ]
        yield of_mean(f"a sinusoid's {name} can be read from its PB", "held-out R²", scores, 0.5)
