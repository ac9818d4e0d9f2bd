"""How one action is scored. Rewards, wrappers and metrics all use these formulas."""

from typing import Any, NamedTuple

import numpy as np

from tempo_env.compiled import inline, kernel
from tempo_env.compiled.simd.lanes import cast, where
from tempo_env.tasks.layout import Layout
from tempo_env.util.checks import check_choice


class RewardWeights(NamedTuple):
    """How much each term counts in a reward."""

    prediction: float = 0.0  # −(prediction − target)², as a mean over the sensors
    error: float = 0.0  # −Σ(score − one-hot)²
    correct: float = 0.0  # 1 if the category is right
    final: float = 0.0  # 1 if it is right on a presentation's last step


PRESETS: dict[str | None, RewardWeights] = {
    "joint": RewardWeights(prediction=1.0, error=1.0),
    "prediction": RewardWeights(prediction=1.0),
    "category": RewardWeights(correct=1.0),
    "final": RewardWeights(final=1.0),
    None: RewardWeights(),
}

DEFAULT_REWARD = "default"  # stands for the preset that suits the task


def preset(name: str | None) -> RewardWeights:
    """The weights of a named reward."""
    return PRESETS[check_choice("reward", name, PRESETS)]


@inline
def all_finite(values: Any) -> bool:
    """Whether a float32 array is free of NaN and infinity."""
    finite = True
    for value in values.flat:
        finite &= abs(value) < np.float32(np.inf)
    return finite


@inline
def squared_error(prediction: Any, target: Any) -> Any:
    """(prediction − target)², in float64."""
    error = cast(prediction, np.float64) - cast(target, np.float64)
    return error * error


@inline
def prediction_error(layout: Layout, action: Any, targets: Any) -> Any:
    """The mean over channels of the squared error. A target of NaN adds nothing."""
    total = 0.0
    for channel in range(np.uint64(layout.channels)):
        target = targets[channel]
        total += where(target == target, squared_error(action[channel], target), 0.0)
    return total * (1 / layout.channels)


@inline
def score_of(layout: Layout, action: Any, category: int) -> Any:
    """One of `action[layout.scores]`. The unsigned index spares numba a test for negative ones."""
    return action[np.uint64(layout.channels + category)]


@inline
def category_of(layout: Layout, action: Any) -> Any:
    """The category with the highest score; ties go to the first."""
    best, highest = 0, score_of(layout, action, 0)
    for category in range(1, layout.categories):
        score = score_of(layout, action, category)
        best, highest = where(score > highest, category, best), max(highest, score)
    return best


@inline
def reward_of(
    weights: RewardWeights, layout: Layout, action: Any, error: Any, label: Any, last: Any
) -> Any:
    """The weighted sum of the reward terms. `error` is the action's `prediction_error`."""
    reward = 0.0
    if weights.prediction != 0:
        reward -= weights.prediction * error
    if weights.error != 0:
        for category in range(layout.categories):
            score = score_of(layout, action, category)
            reward -= weights.error * squared_error(score, category == label)
    if weights.correct != 0 or weights.final != 0:
        is_right = category_of(layout, action) == label
        reward += is_right * (weights.correct + weights.final * last)
    return reward


@kernel
def add_rewards(
    weights: RewardWeights,
    layout: Layout,
    actions: Any,
    targets: Any,
    labels: Any,
    last: Any,
    scored: Any,
    rewards: Any,
) -> None:
    """Add each scored action's reward to `rewards`. `targets` is (n, channels)."""
    for i in range(len(actions)):
        if scored[i]:
            error = prediction_error(layout, actions[i], targets[i])
            rewards[i] += reward_of(weights, layout, actions[i], error, labels[i], last[i])
