"""A few readings and a model's actions for them, stored so that loading can check the model."""

from collections.abc import Callable

import numpy as np

from tempo_models.base.scaling import Scaling

EPISODES, STEPS = 8, 48
NUDGE = 1e-4  # of the readings' spread
NAMES = ("probe:readings", "probe:actions", "probe:tolerance")

Run = Callable[[np.ndarray], np.ndarray]


def take(run: Run, scaling: Scaling | None, channels: int) -> dict[str, np.ndarray]:
    """The probe's tensors, for readings like those of the training.

    Another machine rounds differently, and a chaotic network magnifies that. So the tolerance for
    each output is measured, as ten times the effect of a tiny change in the readings.
    """
    mean, spread, _ = scaling or Scaling.identity(channels)
    mean, spread = np.where(mean, mean, 0.5), np.minimum(spread, 0.5)  # unscaled: all of [0, 1]
    values, nudges = np.random.default_rng(0).uniform(-1, 1, (2, EPISODES, STEPS, channels))
    readings = (mean + spread * values).astype(np.float32)
    actions = run(readings)
    nudged = run(readings + NUDGE * spread * np.sign(nudges))
    sensitivity = np.abs(nudged - actions).max(axis=(0, 1))
    rounding = 1e-6 * (1 + np.abs(actions).max(axis=(0, 1)))
    return dict(zip(NAMES, (readings, actions, 10 * sensitivity + rounding), strict=True))


def passes(run: Run, probe: dict[str, np.ndarray]) -> bool:
    """Whether `run` gives the stored actions.

    Rounding can flip a threshold unit in the odd episode, so a quarter of them may differ.
    """
    readings, expected, tolerance = (probe[name] for name in NAMES)
    actions = run(readings)
    comparable = np.isfinite(expected) & np.isfinite(tolerance)
    differs = comparable & ~(np.abs(actions - expected) <= tolerance)
    return bool(differs.any(axis=(1, 2)).mean() <= 1 / 4)
