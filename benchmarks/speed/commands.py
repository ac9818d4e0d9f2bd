"""Each command from a fresh process, with a warm compiler cache. Its peak is that process's."""

import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
from timing import Row, race

TEMPO = str(Path(sys.executable).with_name("tempo"))
FIRST_STEP = (
    "import gymnasium as g; e = g.make('tempo_env:TempoWall-v0'); e.reset(); e.step([0, 0, 0])"
)
BENCH = "bench --model lstm --model leaky --seeds 8 --presentations 100000 --episodes 100"


class Command:
    """Each call gets a fresh results folder in place of OUT."""

    def __init__(self, folder: str, *words: str) -> None:
        self.folder, self.words, self.peak = folder, words, 0.0

    def __call__(self) -> float:
        words = [word.replace("OUT", tempfile.mkdtemp(dir=self.folder)) for word in self.words]
        quiet = subprocess.DEVNULL
        process = psutil.Popen(words, cwd=self.folder, stdout=quiet, stderr=quiet)
        while process.poll() is None:
            self.peak = max(self.peak, process.memory_info().rss / 2**20)
            time.sleep(0.005)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, words)
        return 1


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:

        def tempo(line: str) -> Command:
            return Command(folder, TEMPO, *shlex.split(line))

        def timed(name: str, command: Command, *more: object) -> Row:
            return race(name, "runs", command, *more)._replace(peak=command.peak)

        floor = {"import gymnasium": Command(folder, sys.executable, "-c", "import gymnasium")}
        for line in ("--help", "list"):
            yield timed(f"tempo {line}", tempo(line), floor, 1 / 3, 5)
        first = Command(folder, sys.executable, "-c", FIRST_STEP)
        yield timed("import to first step", first, floor, 1 / 8, 5)

        table = np.column_stack([np.arange(41) % 2, np.random.default_rng(0).random((41, 101))])
        np.savetxt(Path(folder, "a.csv"), table, "%g", ",")
        for line in (
            "show TempoObjects-v0 --out a.gif",
            "train lstm --env TempoObjects-v0 --presentations 10001 --out lstm.model",
            "analyze lstm.model",
            "train resonator --train a.csv --presentations 1001 --out a.model",
            "predict a.model a.csv",
            "bench --presentations 1001 --episodes 101 --out OUT",
            "report paper --out OUT",
            "reproduce --quick --out OUT",
        ):
            command, start = tempo(line), time.perf_counter()
            command()
            name = f"tempo {line.partition(' --out')[0]}"
            yield Row(
                name, "runs", 1 / (time.perf_counter() - start), command.peak, "", np.nan, None
            )
        one, two = (tempo(f"{BENCH} --out OUT --workers {count}") for count in (1, 2))
        rates = []
        for command in (two, one):
            start = time.perf_counter()
            rates.append(command() / (time.perf_counter() - start))
        yield Row(
            "tempo bench, 32 runs, two workers",
            "runs",
            rates[0],
            two.peak,
            "one worker",
            rates[1],
            1.7,
        )
