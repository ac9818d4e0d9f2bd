"""Getting jobs done: from the store where it has them, and otherwise from a pool."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from tempo_bench.results.runs import Headings, StoredRun
from tempo_bench.runner.execution import execute
from tempo_bench.runner.jobs import Failure, Job, Outcome
from tempo_bench.runner.pools import Lost, Pool
from tempo_bench.runner.progress import ProgressBoard
from tempo_bench.runner.store import Store
from tempo_bench.util.names import digest


class JobRunner:
    """Does the jobs that a folder lacks, and stores each as it ends, so that a command can resume.

    Attributes:
        results: What has come of each job so far, by its key. A failure is not stored, so the
            next command tries that job again.
        reused: How many of those jobs were already stored.
    """

    def __init__(self, folder: Path, pool: Pool) -> None:
        self._store, self._pool = Store(folder), pool
        self.results: dict[str, StoredRun | Failure] = {}
        self.reused = 0

    def complete(
        self,
        jobs: Iterable[Job],
        stage: str,
        headings_of: Callable[[Job], Headings] = lambda job: [],
    ) -> None:
        """Give each of these jobs an entry in `results`.

        Args:
            jobs: Jobs that do not depend on one another. They start in this order.
            stage: Their name in the progress bar.
            headings_of: The rows that a job stands for, which are stored with its run.
        """
        missing = []
        for key, job in {job.key: job for job in jobs if job.key not in self.results}.items():
            if stored := self._store.get(job):
                self.results[key] = stored
                self.reused += 1
            else:
                missing.append(job)

        with ProgressBoard(stage, len(missing)) as board:

            def started(group: Sequence[Job]) -> None:
                for job in group:
                    board.start(job.title)

            for group, outcomes in self._pool.run(execute, _groups(missing), started):
                if isinstance(outcomes, Lost):
                    outcomes = [Failure(str(outcomes))] * len(group)
                for job, outcome in zip(group, outcomes, strict=True):
                    outcome = _checked_against_source(job, outcome)
                    if isinstance(outcome, Failure):
                        self.results[job.key] = outcome
                        board.finish(job.title, outcome.error)
                    else:
                        self.results[job.key] = self._store.put(job, outcome, headings_of(job))
                        board.finish(job.title)


def _groups(jobs: Sequence[Job]) -> list[list[Job]]:
    """The jobs in groups that one process does at once. Only seeds of one recipe share a group."""
    groups: list[list[Job]] = []
    latest: dict[str, list[Job]] = defaultdict(list)  # each recipe's last group
    for job in jobs:
        recipe = digest(job.recipe)
        if not 0 < len(latest[recipe]) < job.side_by_side:
            latest[recipe] = []
            groups.append(latest[recipe])
        latest[recipe].append(job)
    return groups


def _checked_against_source(job: Job, outcome: Outcome | Failure) -> Outcome | Failure:
    """A run of a user's model fails if it read other files than this command found."""
    source = job.model.source
    if source is None or not outcome.reads:
        return outcome
    reads = source.code | outcome.reads
    mismatch = source.mismatch(outcome.reads)
    if mismatch is None:
        return replace(outcome, reads=reads)
    if isinstance(outcome, Failure):
        return Failure(f"{mismatch}; {outcome.error}", reads)
    return Failure(mismatch, reads)
