"""The claims of the 2007 paper's section 4.2, on the wall."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tempo_bench.analysis import Lesion, cross_correlogram, lesion, respond, stimuli
from tempo_bench.analysis.activity import Signals
from tempo_bench.papers import claims
from tempo_bench.papers.networks import WALL, by_speed, measured, tested
from tempo_env.episodes.stream import sample
from tempo_models.base.model import Model

HIGH_HUMP, LOW_HUMP, HOLLOW = 0.36, 0.68, 1.0
STRONG, WEAK = 0.7, 0.4  # correlations; the reading's own with the label is about 0.3

of_mean, of_most = (partial(judge, claims.TESTBED) for judge in (claims.of_mean, claims.of_most))


def _alternating(model: Model) -> Signals:
    """The paper's test: 1,000 presentations of the two walls in turn, each from its start."""
    batches = [
        sample(WALL, 500, seed=label, split="test", phase=0, options={"label": label})
        for label in (0, 1)
    ]
    laps = [batch.readings[i, : batch.lengths[i]] for i in range(500) for batch in batches]
    labels = np.repeat(np.arange(len(laps)) % 2, [len(lap) for lap in laps])
    return with_paper_names(respond(model, np.concatenate(laps)), ("h1", "h2")) | {"OD2": labels}


def with_paper_names(signals: Signals, units: tuple[str, str]) -> Signals:
    """The signals under the paper's names, with these units as H1 and H2.

    I is the input, OP the prediction, and OC1 and OC2 the category scores.
    """
    first, second = (values for name, values in signals.items() if name.startswith("score"))
    hidden = {"H1": signals[units[0]], "H2": signals[units[1]]}
    return {
        "I": signals["input"],
        **hidden,
        "OP": signals["prediction"],
        "OC1": first,
        "OC2": second,
    }


def _correlation(signals: Signals, x: str, y: str) -> float:
    return abs(float(cross_correlogram(signals[x], signals[y], 0).values[0]))


def unit_roles(model: Model) -> tuple[tuple[str, str], Signals]:
    """The units that play H1 and H2, and the signals of the paper's test.

    H1 is the unit that follows the prediction more closely. OD2 is the desired output of OC2.
    """
    signals = _alternating(model)
    if _correlation(signals, "H1", "OP") >= _correlation(signals, "H2", "OP"):
        return ("h1", "h2"), signals
    return ("h2", "h1"), signals | {"H1": signals["H2"], "H2": signals["H1"]}


def _behaviour(model: Model) -> tuple[float, float]:
    """Accuracy in the hollows that follow a hump, and the error at edges over copying's."""
    batch = sample(WALL, 10, seed=0, split="test", presentations=100)
    actions = model.run(batch.inputs, batch.lengths)
    readings, targets = batch.inputs[..., 0], batch.targets
    predictions = actions[..., model.layout.predictions][..., 0]
    is_right = actions[..., model.layout.scores].argmax(axis=2) == batch.labels

    steps = np.arange(readings.shape[1])
    is_hollow, is_start = readings > 0.9, np.roll(batch.last, 1, axis=1) | (steps == 0)
    latest_hump = np.maximum.accumulate(np.where(is_hollow, -1, steps), axis=1)
    latest_start = np.maximum.accumulate(np.where(is_start, steps, -1), axis=1)
    follows_a_hump = batch.inside & is_hollow & (latest_hump >= latest_start)

    is_edge = batch.inside & (abs(targets - readings) > 0.2)
    error, copy_error = (np.mean((x - targets)[is_edge] ** 2) for x in (predictions, readings))
    return is_right[follows_a_hump].mean(), float(error / copy_error)


def _mechanism(model: Model) -> dict[str, bool]:
    """Whether one network works in each of the ways that the paper describes."""
    (h1, h2), signals = unit_roles(model)
    intact = tested(model)

    def harm(*weight: str) -> tuple[bool, bool]:
        """Whether a weight's lesion harms the prediction, and whether it harms the category."""
        scores = tested(lesion(model, Lesion(*weight)))
        return scores.mse > 1.1 * intact.mse, scores.final_accuracy < intact.final_accuracy - 0.05

    def after(*levels: float) -> Signals:
        return with_paper_names(respond(model, stimuli.staircase(levels, 200)), (h1, h2))

    ends = [after(HIGH_HUMP, level) for level in (HIGH_HUMP, LOW_HUMP, HOLLOW)]
    own = [_correlation(signals, *pair) for pair in (("H1", "OP"), ("H2", "OD2"))]
    crossed = [_correlation(signals, *pair) for pair in (("H2", "OP"), ("H1", "OD2"))]
    unit = int(h2[1:]) - 1
    return {
        "divided": min(own) > STRONG and max(crossed) < WEAK,
        "H2 → OP": not harm("readout", "prediction", h2)[0],
        "H1 → H1": not any(harm("recurrent", h1, h1)),
        "H1 → H2": harm("recurrent", h2, h1)[1],
        "I → H2": harm("input", h2, "reading")[1],
        "inertia": model.weights()["recurrent"].values[unit, unit] > 0,
        "attractors": [end["OC2"][-1] > end["OC1"][-1] for end in ends] == [False, True, True],
        "misled": np.sum(abs(ends[1]["OP"][200:220] - ends[1]["OP"][-1]) > 0.05) >= 3,
    }


def wall_claims(models: list[Model]) -> Iterator[claims.Claim]:
    """Each claim's verdict, from a network for each seed."""
    hollows, edges = np.array([_behaviour(model) for model in models]).T
    ratios = measured(models, "mse") / measured(models, "copy_mse")
    final, recovery = (measured(models, score) for score in ("final_accuracy", "recovery_steps"))
    at_worst_speed = by_speed(models, "final_accuracy").min(axis=0)
    yield of_mean("4.2: the wall is categorised well", "final accuracy", final, 0.9)
    yield of_mean(
        "4.2: the category is right after a few steps",
        "steps to recover after a switch (a mean period is 18)", recovery, below=18,
    )  # fmt: skip
    yield of_mean(
        "4.2: the category is kept through the ambiguous hollows",
        "accuracy in hollows after a hump", hollows, 0.9,
    )  # fmt: skip
    yield of_mean("4.2: prediction is close to repeating", "mse / copying's", ratios, 0.8, 1.25)
    yield of_mean("4.2: sudden changes are not predicted", "mse at edges / copying's", edges, 0.5)
    yield of_mean(
        "4.2: it is robust to speed and starting point",
        "final accuracy at each seed's worst speed", at_worst_speed, 0.9,
    )  # fmt: skip
    found = [_mechanism(model) for model in models]
    for key, claim, measure in (
        ("divided", "one hidden unit predicts and the other categorises",
         f"|r| over {STRONG} with its own task and under {WEAK} with the other"),
        ("H2 → OP", "lesioning H2 → OP leaves prediction alone", "mse rises under 10%"),
        ("H1 → H1", "lesioning H1 → H1 does not impair it",
         "mse rises under 10% and accuracy falls under 5 points"),
        ("H1 → H2", "categorising depends on H1 → H2", "its lesion costs over 5 points"),
        ("I → H2", "categorising depends on I → H2", "its lesion costs over 5 points"),
        ("inertia", "H2 has inertia", "its self-connection is positive"),
        ("attractors", "a constant 0.36 leads to P1, and 0.68 or 1 to P2", "after 200 steps"),
        ("misled", "after 0.36, a change to 0.68 misleads the prediction for some steps",
         "off its final value by 0.05 for three steps or more"),
    ):  # fmt: skip
        yield of_most(f"4.2: {claim}", measure, [seed[key] for seed in found])
