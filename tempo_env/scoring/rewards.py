"""How one action is scored. Rewards, wrappers and metrics all use these formulas."""

from typing import Any, NamedTuple

import numpy as np

from tempo_env.compiled import inline, kernel
from tempo_env.compiled.simd.lanes import cast, where
from tempo_env.util.checks import check_choice


class Weights(NamedTuple):
    """How much each term counts in a reward."""

    prediction: float = 0.0  # −(prediction − target)²
    error: float = 0.0  # −Σ(score − one-hot)²
    correct: float = 0.0  # 1 if the category is right
    final: float = 0.0  # 1 if it is right on a presentation's last step


PRESETS: dict[str | None, Weights] = {
    "joint": Weights(prediction=1.0, error=1.0),
    "prediction": Weights(prediction=1.0),
    "category": Weights(correct=1.0),
    "final": Weights(final=1.0),
    None: Weights(),
}


DEFAULT_REWARD = "default"


def preset(name: str | None) -> Weights:
    return PRESETS[check_choice("reward", name, PRESETS)]


@inline
def all_finite(values: Any) -> bool:
    finite = True
    for value in values.flat:
        finite &= abs(value) < np.float32(np.inf)
    return finite


@inline
def squared_error(prediction: Any, target: Any) -> Any:
    error = cast(prediction, np.float64) - cast(target, np.float64)
    return error * error


@inline
def category_of(action: Any, categories: int) -> Any:
    """The category with the highest score; ties go to the first."""
    best, highest = 0, action[1]
    for category in range(1, categories):
        score = action[np.uint64(1 + category)]
        best, highest = where(score > highest, category, best), max(highest, score)
    return best


@inline
def reward_of(
    weights: Weights, action: Any, categories: int, target: Any, label: Any, last: Any
) -> Any:
    """The weighted sum of the reward terms. A target of NaN is not scored."""
    reward = 0.0
    if weights.prediction != 0:
        reward -= where(target == target, weights.prediction * squared_error(action[0], target), 0)
    if weights.error != 0:
        for category in range(categories):
            score = action[np.uint64(1 + category)]
            reward -= weights.error * squared_error(score, category == label)
    if weights.correct != 0 or weights.final != 0:
        reward += (category_of(action, categories) == label) * (
            weights.correct + weights.final * last
        )
    return reward


@kernel
def add_rewards(
    weights: Weights,
    actions: Any,
    categories: int,
    targets: Any,
    labels: Any,
    last: Any,
    scored: Any,
    rewards: Any,
) -> None:
    """Add each scored action's reward to `rewards`."""
    for i in range(len(actions)):
        if scored[i]:
            rewards[i] += reward_of(weights, actions[i], categories, targets[i], labels[i], last[i])
