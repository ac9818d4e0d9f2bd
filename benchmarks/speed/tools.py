"""The analysis tools, and loading files."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from timing import Row, doing, race

import tempo_models
from tempo_bench import analysis
from tempo_env import load_recordings

ENV = "TempoObjects-v0"


def analysing(units: int) -> Iterator[Row]:
    model = tempo_models.make("elman", hidden_size=units).fit(ENV, 2000, progress=False)
    starts, loop = analysis.visited_states(model, ENV, 7), analysis.closed_loop(model)
    tools = {
        "activity": (analysis.activity, model, ENV),
        "switch_transients": (analysis.switch_transients, model, ENV),
        "respond": (analysis.respond, model, analysis.stimuli.sine(0.5, 0.1, steps=2000)),
        "lesion_sweep": (analysis.lesion_sweep, model, ENV, None, 37),
        "fixed_points": (analysis.fixed_points, loop, starts),
        "attractors": (analysis.attractors, loop, starts),
        "lyapunov": (analysis.lyapunov, loop, starts),
        "probe": (analysis.probe, model, ENV, 37),
    }
    for name, call in tools.items():
        yield race(f"{name}, {units} units", "calls", doing(1, *call), rounds=1)


def loading(folder: Path, count: int) -> Iterator[Row]:
    values = np.random.default_rng(0).normal(size=(count, 1001)).round(6)
    wide = pd.DataFrame(values).add_prefix("v").assign(label=np.arange(count) % 20)
    long = (
        wide[: count // 2]
        .rename_axis("series")
        .reset_index()
        .melt(["series", "label"], var_name="time")
    )
    long = long.assign(time=long["time"].str[1:].astype(int)).sort_values(["series", "time"])
    for name, table in (("wide", wide), ("long", long)):
        table.to_csv(path := folder / f"{name}.csv", index=False)
        size = path.stat().st_size / 1e6
        ours, peer = (doing(size, read, path) for read in (load_recordings, pd.read_csv))
        yield race(
            f"load {name} CSV, {size:.0f} MB",
            "MB",
            ours,
            {"pandas.read_csv": peer},
            0.5 * (size > 50),
            5,
        )
    lines = (",".join(map(str, row)) + f":{i % 20}" for i, row in enumerate(values[:1000].tolist()))
    (path := folder / "series.ts").write_text("@data\n" + "\n".join(lines))
    size = path.stat().st_size / 1e6
    yield race(f"load .ts, {size:.0f} MB", "MB", doing(size, load_recordings, path), rounds=1)


def rows() -> Iterator[Row]:
    for steps in (2001, 200_001):
        x, y = np.random.default_rng(0).normal(size=(2, steps))
        ours = doing(steps, analysis.cross_correlogram, x, y)
        yield race(f"cross_correlogram, {steps:,} steps", "steps", ours)
    for units in (5, 200):
        yield from analysing(units)
    model = tempo_models.make("rnnpb").fit(ENV, 2000, progress=False)
    yield race("pb_space", "calls", doing(1, analysis.pb_space, model, ENV))
    with tempfile.TemporaryDirectory() as folder:
        for count in (101, 10_701):
            yield from loading(Path(folder), count)
