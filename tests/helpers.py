import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np

import tempo_models

ROOT = Path(__file__).parent.parent
STILL = {"sensor_noise": 0, "translation_noise": 0}
SMALL = {
    "recurrent-ppo": {"hidden_size": 5, "n_envs": 8, "n_steps": 16, "n_epochs": 1},
    "transformer": {"hidden_size": 8},
    "ideal": {"particles": 512},
    "ideal-active": {"particles": 512},
    "resonator": {"oscillators": 3, "thresholds": 4},
    **{name: {} for name in ("copy", "memoryless", "elman-paper", "nearest-neighbour")},
}


def small(name, **settings):
    return tempo_models.make(name, **SMALL.get(name, {"hidden_size": 7}) | settings)


@cache
def fitted(name):
    """A small model of the zoo, briefly trained on short laps. Tests must not change it."""
    return small(name).fit("TempoObjects-v0", 65, seed=0, steps=[8, 12, 17])


def stepped(agent, readings):
    state, actions = None, []
    for t, column in enumerate(readings.T):
        action, state = agent.predict(column[:, None], state, np.full(len(column), t == 0))
        actions.append(action)
    return np.stack(actions, axis=1)


def python(code, *arguments, **options):
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        **options,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def waves(count=24, seed=0, labels=("slow", "fast"), length=20):
    """Series of unequal lengths whose classes differ in frequency."""
    generator = np.random.default_rng(seed)
    kinds = np.arange(count) % len(labels)
    series = [
        (30 * np.sin(np.arange(n) * (0.3 + 0.5 * kind)) + generator.normal(-5, 2, n)).round(2)
        for kind, n in zip(kinds, length + generator.integers(4, size=count), strict=True)
    ]
    return series, [labels[kind] for kind in kinds]


def write_wide(path, series, labels):
    lines = [",".join([label, *map(str, s)]) for s, label in zip(series, labels, strict=True)]
    path.write_text("\n".join(lines) + "\n")
    return path
