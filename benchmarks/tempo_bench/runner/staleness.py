"""Telling which of a folder's earlier rows rest on data or source that has changed since."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tempo_bench.results.reads import inputs_of
from tempo_bench.results.rows import Row
from tempo_bench.runner.jobs import TaskSpec
from tempo_bench.runner.plan import PlannedRun
from tempo_bench.util.names import digest
from tempo_env.registry import get_task
from tempo_env.tasks import BUILT_IN
from tempo_env.tasks.base import BaseTask


class CurrentInputs:
    """The user's tasks and model files, as one command finds them.

    Attributes:
        task_ids: For each task from a file, a hash of its content.
    """

    def __init__(self, runs: Sequence[PlannedRun], tasks: Mapping[str, BaseTask]) -> None:
        self.task_ids = {name: digest(TaskSpec(task).identity) for name, task in tasks.items()}
        self._envs = {run.env: tasks.get(run.env, run.env) for run in runs}
        self._sources = {run.model: source for run in runs if (source := run.job.model.source)}
        self._slots = {
            (run.env, run.training.name, test.name, run.model) for run in runs for test in run.tests
        }
        self._test_set_ids: dict[str, str | None] = {}

    def model_inputs(self) -> list[Path]:
        """The files that the users' models are known to read."""
        return [path for source in self._sources.values() for path in source.paths()]

    def outdates(self, row: Row) -> bool:
        """Whether an earlier row has the name of one of these tasks or models, but not its content.

        That holds in any condition, and whether or not this command runs the row's model again.
        """
        return self._task_changed(row) or self._source_changed(row)

    def _task_changed(self, row: Row) -> bool:
        env = row.env
        if env not in self._envs or env in BUILT_IN:
            return False
        if row.task_id is not None:
            return row.task_id != self.task_ids.get(env)
        # The row has no hash of its task, so see whether the task still gives its test episodes.
        terms = digest([env, row.conditions, row.episodes])
        if terms not in self._test_set_ids:
            try:
                test = TaskSpec(get_task(self._envs[env], **row.conditions))
                self._test_set_ids[terms] = test.test_set_id(row.episodes)
            except ValueError:  # the task no longer takes those conditions
                self._test_set_ids[terms] = None
        return row.test_set_id != self._test_set_ids[terms]

    def _source_changed(self, row: Row) -> bool:
        source = self._sources.get(row.model)
        if source is None or not row.reads:
            return False
        if row.slot in self._slots:
            return not source.is_current(row.reads)
        files = inputs_of(row.reads, listings=False)
        return any(found != source.expect(name) for name, found in files.items())
