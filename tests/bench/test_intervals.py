"""Intervals hold the truth about 95 times in 100, in simulated studies whose truth is known.

To print the measured coverage: python tests/bench/test_intervals.py
"""

import numpy as np
import pytest

from tempo_bench.report import summary
from tempo_bench.report.estimates import estimate, with_interval
from tempo_bench.results.rows import Measures, Row, Training
from tempo_bench.results.skills import ScoredRun, Yardstick
from tempo_bench.results.statistics import difference, interval

BLOCKS = 10


class Exam:
    """Episodes of two labels. An agent is right throughout an episode that is easy enough."""

    def __init__(self, generator, episodes=500, *, unequal=False, common=0.5):
        self.generator, self.episodes = generator, episodes
        self.lengths = generator.choice([5, 100] if unequal else [20], episodes)
        self.labels = (generator.random(episodes) < common).astype(int)
        self.difficulty = generator.random(episodes)

    def run(self, accuracy, seed=0, *, luck=0.3, yardstick=None):
        """On a share `luck` of the episodes, this run has a difficulty of its own."""
        lucky = self.generator.random(self.episodes) < luck
        right = np.where(lucky, self.generator.random(self.episodes), self.difficulty) < accuracy
        return self.scored(right, seed, yardstick)

    def scored(self, right, seed=0, yardstick=None):
        commonest = np.bincount(self.labels, self.lengths).argmax()
        answers = np.where(right, self.labels, 1 - self.labels)
        confusion = np.bincount(2 * self.labels + answers, minlength=4).reshape(2, 2)
        recalls = [right[self.labels == label].mean() for label in np.unique(self.labels)]
        scores, blocks = {}, {}
        for score, count, values, weights in (
            ("step_accuracy", "steps", right, self.lengths),
            ("copy_accuracy", "steps", self.labels == commonest, self.lengths),
            ("final_accuracy", "finals", right, np.ones(self.episodes)),
            ("mse", "targets", 1.0 - right, self.lengths),
            ("copy_mse", "targets", 1.0 + self.labels, self.lengths),
        ):
            sums = (values * weights).reshape(BLOCKS, -1).sum(axis=1)
            sizes = weights.reshape(BLOCKS, -1).sum(axis=1)
            scores[score] = sums.sum() / sizes.sum()
            blocks |= {score: (sums / sizes).tolist(), count: sizes.tolist()}
        measures = Measures(
            **scores, blocks=blocks, confusion=confusion.tolist(), steers=False, steps_used=0,
            balanced_accuracy=np.mean(recalls), steps_seen=[], accuracy_by_step=[],
            closed_loop_mse=[],
        )  # fmt: skip
        return ScoredRun(seed, self.episodes, measures, yardstick)


def skill_study(generator, seeds, spread, cells=1, ceiling=0.95, accuracy=0.75, **exam_settings):
    """Each seed is one trained model, and all cells share it and the episodes."""
    exam = Exam(generator, **exam_settings)
    abilities = generator.normal(accuracy, spread, seeds)
    runs = []
    for _ in range(cells):
        yardstick = Yardstick.of(exam.run(ceiling).measures)
        runs.append([exam.run(able, s, yardstick=yardstick) for s, able in enumerate(abilities)])
    floor = exam_settings.get("common", 0.5)
    return with_interval(runs, "category_skill"), (accuracy - floor) / (ceiling - floor)


def score_study(generator, score, accuracy, truth, seeds=1, **exam_settings):
    exam = Exam(generator, **exam_settings)
    return with_interval([[exam.run(accuracy, seed) for seed in range(seeds)]], score), truth


def paired_study(generator, seeds, spread, gap=0.05):
    exam = Exam(generator, unequal=True)
    first, second = (
        [exam.run(generator.normal(mean, spread), seed) for seed in range(seeds)]
        for mean in (0.7 + gap, 0.7)
    )
    found = difference(estimate([first], "step_accuracy"), estimate([second], "step_accuracy"))
    return interval(found), gap


STUDIES = {
    "8 cells share 5 models": lambda g: skill_study(g, 5, 0.06, cells=8),
    "8 cells share 3 models": lambda g: skill_study(g, 3, 0.06, cells=8),
    "2 seeds": lambda g: skill_study(g, 2, 0.06),
    "5 seeds that agree": lambda g: skill_study(g, 5, 0),
    "1 seed, unequal lengths": lambda g: skill_study(g, 1, 0, unequal=True),
    "labels at 80 to 20": lambda g: skill_study(g, 3, 0.01, accuracy=0.88, common=0.8),
    "a weak yardstick": lambda g: skill_study(g, 5, 0, ceiling=0.6, accuracy=0.6, episodes=1000),
    "mse over copying's": lambda g: score_study(g, "relative_mse", 0.7, 0.2, 3, unequal=True),
    "accuracy 0.95, 20 episodes": lambda g: score_study(
        g, "final_accuracy", 0.95, 0.95, episodes=20
    ),
    "balanced accuracy, 98 to 2": lambda g: score_study(
        g, "balanced_accuracy", 0.8, 0.8, common=0.98
    ),
    "a difference, 3 seeds": lambda g: paired_study(g, 3, 0.03),
    "a difference, 5 seeds that agree": lambda g: paired_study(g, 5, 0),
}


def coverage(study, repeats):
    """The share of intervals that hold the truth, among those of a score that is defined."""
    generator = np.random.default_rng(0)
    found = [study(generator) for _ in range(repeats)]
    return np.mean([one.low <= truth <= one.high for one, truth in found if np.isfinite(one.value)])


@pytest.mark.parametrize("name", STUDIES)
def test_intervals_cover(name):
    assert coverage(STUDIES[name], 120) > 0.87  # 0.94 less three standard errors


def test_an_interval_is_no_wider_than_its_estimates_scatter():
    generator = np.random.default_rng(0)
    found = np.array([skill_study(generator, 5, 0.02)[0] for _ in range(200)])
    margin = np.mean(found[:, 2] - found[:, 0])
    assert 1.9 < margin / found[:, 0].std() < 2.9


def test_a_comparison_gains_from_sharing_the_episodes():
    exam = Exam(np.random.default_rng(0))
    first, second = ([exam.run(mean, seed, luck=0) for seed in range(3)] for mean in (0.73, 0.7))
    gap = interval(difference(estimate([first], "mse"), estimate([second], "mse")))
    assert gap.high < 0
    assert with_interval([first], "mse").high > with_interval([second], "mse").low


def row_of(run, model):
    training = Training(
        parameters=None, train_seconds=0, train_cpu_seconds=0, versions={}, history=[]
    )
    return Row(
        env="made up", trained_on="default", condition="default", axis="", level=0, conditions={},
        model=model, measured_against="ideal", yardstick=model == "ideal", asked_for=True,
        tuned=False, seed=run.seed, episodes=run.episodes, presentations=1, settings={},
        label_names=["a", "b"], controls=[], test_set_id="one", variant=model, error="",
        training=training, measures=run.measures, model_file=None,
    )  # fmt: skip


def test_a_comparison_is_the_difference_of_the_tables_scores():
    """One model wins the one long block, the other the nine short ones; and a seed goes astray."""
    exam = Exam(np.random.default_rng(0), 10)
    exam.lengths = np.array([1000] + [10] * 9)
    long = exam.lengths > 10
    answers = {"long": [long] * 4 + [long & False], "short": [~long] * 5}
    runs = summary.runs_of(
        [
            row_of(exam.scored(right, seed), model)
            for model, rights in answers.items()
            for seed, right in enumerate(rights)
        ]
    )
    table = summary.by_cell(runs).set_index("model")
    pairs = summary.comparisons(runs).set_index("score")
    assert pairs["first"].tolist() == ["long", "long", "short"]
    assert pairs.loc["step_accuracy", "difference"] == pytest.approx(910 / 1090)
    for score, pair in pairs.iterrows():
        expected = table.loc[pair["first"], score] - table.loc[pair["second"], score]
        assert pair["difference"] == pytest.approx(expected)


def test_repeating_a_cell_does_not_narrow_the_leaderboard():
    exam = Exam(np.random.default_rng(0))
    cell = [row_of(exam.run(0.95), "ideal")]
    cell += [row_of(exam.run(0.6 + seed / 20, seed), "net") for seed in range(5)]
    ends = ["category_skill_low", "category_skill_high"]
    once, often = (
        summary.leaderboard(
            summary.runs_of([row.updated(condition=str(i)) for i in range(cells) for row in cell])
        ).set_index("model")
        for cells in (1, 6)
    )
    assert often.loc["net", ends].tolist() == pytest.approx(once.loc["net", ends].tolist())
    assert once.loc["ideal", "final_accuracy_low"] < once.loc["ideal", "final_accuracy"]


if __name__ == "__main__":
    for name, study in STUDIES.items():
        print(f"{name}: {coverage(study, 2000):.3f}", flush=True)
