import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np

import tempo_models
from tempo_env import Object, Task, Wall, load_recordings

ROOT = Path(__file__).parent.parent
STILL = {"sensor_noise": 0, "translation_noise": 0}
SMALL = {
    "recurrent-ppo": {"hidden_size": 5, "n_envs": 8, "n_steps": 16, "n_epochs": 1},
    "deltanet": {"hidden_size": 6},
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


def awkward(kind):
    """Tasks that take every rare path: overhangs, long outlines, gaps, tiny laps and switches."""
    generator = np.random.default_rng(0)

    def star(corners):
        turns = np.exp(2j * np.pi * np.arange(corners) / corners)
        points = generator.uniform(0.3, 2.4, corners) * turns + 0.5
        return Object(np.column_stack([points.real, points.imag]))

    def leaning(count):
        heights = generator.uniform(0.1, 3, count)
        inner = np.column_stack([np.linspace(3, 6, count) + 0.8 * heights, heights])
        return Wall([(0, 0), (2.9, 0), *inner, (6.1, 0), (9, 0)])

    if kind == "recordings":
        series, labels = waves()
        for values in series:
            values[generator.integers(len(values), size=3)] = np.nan
        return load_recordings((series, labels), presentations=2)
    shape = star if kind == "objects" else leaning
    shapes = {label: [shape(size) for size in (5, 16, 90)] for label in "abc"}
    return Task(shapes, steps=[1, 2, 23], distance=[1, 3], presentations=2, translation_noise=0.9)
