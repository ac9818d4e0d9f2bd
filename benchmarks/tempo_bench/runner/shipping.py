"""Sending users' models to a cluster, whose workers share no disk with this machine."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from tempo_bench.results.reads import inputs_of
from tempo_bench.runner.execution import execute
from tempo_bench.runner.jobs import Job
from tempo_bench.runner.pools import LocalPool, Lost
from tempo_bench.runner.user_code.source import Source
from tempo_bench.runner.user_code.watching import files_in
from tempo_bench.util.names import digest

MOST_BYTES = 2**26  # in a file that is sent
MOST_PLACEHOLDERS = 2000


def pack(jobs: Iterable[Job]) -> None:
    """Give each job's source a copy of the files that it reads.

    Some are only opened in `fit` or `predict`, so each model first has a tiny trial run here.
    """
    trials: dict[str, Job] = {}
    for job in jobs:
        if source := job.model.source:
            for chosen in job.grid or [job.chosen]:
                tests = job.tests[:1] or (job.training,)
                trial = replace(job, presentations=1, tests=tests, episodes=2, seed=0)
                kind = digest([source.token, job.training.identity["shapes"], chosen])
                trials.setdefault(kind, replace(trial, chosen=chosen, grid=()))

    names: dict[Source | None, set[str]] = defaultdict(set)
    with closing(LocalPool()) as pool:
        groups = [[trial] for trial in trials.values()]
        for (trial,), outcomes in pool.run(execute, groups, lambda group: None):
            reads = {} if isinstance(outcomes, Lost) else outcomes[0].reads
            names[trial.model.source] |= inputs_of(reads).keys()
    for source, read in names.items():
        assert source is not None
        source.copies = _copies(source, {*read, *source.code, *source.named, *source.loaded})


def _copies(source: Source, names: set[str]) -> dict[str, bytes]:
    """The content of these files, and an empty placeholder for each other file near the model.

    Without placeholders, code that reads a file only if it exists would quietly go on without
    it. With them it reads the wrong content, which its fingerprint shows.
    """
    copies = dict.fromkeys(islice(_files_under(source.folder), MOST_PLACEHOLDERS), b"")
    for name in sorted(names):
        path = source.path_of(name)
        source.expect(name)
        if name.endswith("/") and os.path.isdir(path):
            for file in files_in(path):
                copies.setdefault(os.path.join(path, file), b"")
        elif os.path.isfile(path) and os.path.getsize(path) <= MOST_BYTES:
            copies[path] = Path(path).read_bytes()
        elif os.path.isfile(path) and name in source.named:
            copies.pop(path, None)  # compiled code might take a placeholder for the real file
        elif os.path.isfile(path):
            copies[path] = b""
    return copies


def _files_under(top: str) -> Iterator[str]:
    """The files in a folder and below it, nearest first, without hidden folders."""
    folders = [top]
    for folder in islice(folders, MOST_PLACEHOLDERS):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_file():
                    yield entry.path
                elif entry.is_dir() and not entry.name.startswith((".", "__pycache__")):
                    folders.append(entry.path)
