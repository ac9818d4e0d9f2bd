"""Telling which of a folder's earlier rows rest on data or source that has changed since."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tempo_bench.results.rows import Row
from tempo_bench.runner.jobs import Setup, digest, exam_id
from tempo_bench.runner.plan import Run
from tempo_bench.runner.user_source import inputs_of
from tempo_env.registry import get_task
from tempo_env.tasks import BUILT_IN
from tempo_env.tasks.base import BaseTask


class Present:
    """The user's tasks and model files, as one command finds them.

    Attributes:
        task_ids: For each task from a file, a hash of its content.
    """

    def __init__(self, runs: Sequence[Run], tasks: Mapping[str, BaseTask]) -> None:
        self.task_ids = {name: digest(Setup(task).identity) for name, task in tasks.items()}
        self._envs = {run.env: tasks.get(run.env, run.env) for run in runs}
        self._sources = {run.model: source for run in runs if (source := run.job.entrant.source)}
        self._slots = {
            (run.env, run.training.name, test.name, run.model) for run in runs for test in run.tests
        }
        self._exams: dict[str, str | None] = {}

    def model_inputs(self) -> list[Path]:
        """The files that the users' models are known to read."""
        return [path for source in self._sources.values() for path in source.paths()]

    def outdates(self, row: Row) -> bool:
        """Whether an earlier row has the name of one of these tasks or models, but not its content.

        That holds in any condition, and whether or not this command runs the row's model again.
        """
        return self._task_changed(row) or self._source_changed(row)

    def _task_changed(self, row: Row) -> bool:
        env = row["env"]
        if env not in self._envs or env in BUILT_IN:
            return False
        if "task_id" in row:
            return bool(row["task_id"] != self.task_ids.get(env))
        terms = digest([env, row["conditions"], row["episodes"]])
        if terms not in self._exams:
            try:
                setup = Setup(get_task(self._envs[env], **row["conditions"]))
                self._exams[terms] = exam_id(setup, row["episodes"])
            except ValueError:  # the task no longer takes those conditions
                self._exams[terms] = None
        return bool(row["exam"] != self._exams[terms])

    def _source_changed(self, row: Row) -> bool:
        source = self._sources.get(row["model"])
        if source is None or "reads" not in row:
            return False
        if (row["env"], row["trained_on"], row["condition"], row["model"]) in self._slots:
            return not source.is_current(row["reads"])
        files = inputs_of(row["reads"], listings=False)
        return any(found != source.expect(name) for name, found in files.items())
