"""What the zoo's agents share: fitting, stepping, running whole sequences, and saving."""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from tempo_env.compiled import kernel
from tempo_env.registry import TaskLike, get_task, split_for
from tempo_env.scoring.rewards import all_finite
from tempo_env.tasks.task import Task
from tempo_env.util.checks import check_int
from tempo_models.base import probe, provenance, storage
from tempo_models.base.progress import Report, reporting
from tempo_models.base.training_run import TrainingRun

Tensors = dict[str, np.ndarray]


class Matrix(NamedTuple):
    """Weights from `columns` to `rows`. `values` is a view: writing to it changes the model."""

    values: np.ndarray
    rows: list[str]
    columns: list[str]


@kernel
def _finite(values: Any) -> bool:
    return all_finite(values)


@dataclass(kw_only=True, eq=False)
class Model:
    """A zoo agent. Its dataclass fields are its settings.

    A subclass implements `_fit`, `_advance`, `_tensors` and `_restore`. Its state is an array with
    a row for each episode, and a row filled with `rest` is the state at an episode's start.
    """

    name: ClassVar[str]
    learns: ClassVar[bool] = True  # if not, `fit` only tells it the task
    acts: ClassVar[bool] = False  # whether it chooses an active env's controls, or holds them fixed
    absorbs_validation: ClassVar[bool] = False  # whether it ends by learning those recordings too
    episodes_at_once: ClassVar[int | None] = None  # if each one's state is large
    rest: ClassVar[float] = 0
    default_presentations: ClassVar[int] = 100_000
    grid: ClassVar[list[dict[str, Any]]] = [{}]  # the settings that a tuned suite chooses among

    def __post_init__(self) -> None:
        self._record: dict[str, Any] | None = None
        self._commands = np.empty(0, np.float32)
        self._example_state: np.ndarray | None = None
        self._check_settings()

    def __setattr__(self, name: str, value: Any) -> None:
        if self.__dict__.get("_record") is not None and name in self._setting_names():
            raise AttributeError(
                f"{name} cannot be changed once the model is fitted; make a new model with "
                f"{name}={value!r} and fit that"
            )
        super().__setattr__(name, value)

    def _setting_names(self) -> set[str]:
        return {field.name for field in fields(self)}

    def _check_settings(self) -> None:
        """Raise if a setting is not allowed."""

    def _fit(self, training: TrainingRun) -> None:
        raise NotImplementedError

    def _advance(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Actions for (n, time) readings, and a new state: each episode's at its own length."""
        raise NotImplementedError

    def _step(
        self, readings: np.ndarray, state: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        actions, state = self._advance(readings, state, None)
        return actions[:, 0], state

    def _act(
        self, observations: np.ndarray, state: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """One step on whole observations. Of an active env's, a passive model sees the reading."""
        if not len(self._commands):
            return self._step(observations, state)
        actions, state = self._step(observations[:, :1].copy(), state)
        return np.hstack([actions, np.tile(self._commands, (len(actions), 1))]), state

    def _states(self, readings: np.ndarray, lengths: np.ndarray | None) -> Tensors:
        return {}

    def _tensors(self) -> Tensors:
        return {}

    def _restore(self, tensors: Tensors) -> None:
        """Become the model that gave these `_tensors`."""

    def _check_restored_without_probe(self, tensors: Tensors) -> None:
        """Raise if a file without probe outputs, as format 1 is, cannot have held all the model."""

    @property
    def settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.repr}

    @property
    def record(self) -> dict[str, Any]:
        """How the model was fitted: `settings`, `task`, `presentations`, `seed` and `history`."""
        if self._record is None:
            raise ValueError(f"this {self.name} model is not fitted; call fit(env) first")
        return self._record

    @property
    def label_names(self) -> list[str]:
        return list(self.record["task"]["label_names"])

    @property
    def history(self) -> list[dict[str, float]]:
        """The learning curve: scores on validation episodes, by presentations seen."""
        return list(self.record["history"])

    @property
    def n_parameters(self) -> int:
        """How many numbers training sets."""
        return sum(matrix.values.size for matrix in self.weights().values())

    def fit(
        self,
        env: TaskLike,
        presentations: int | None = None,
        seed: int = 0,
        *,
        progress: bool | Report = True,
        **conditions: Any,
    ) -> Self:
        """Train afresh. If that fails, the model stays as it was.

        Args:
            env: An env id, an env or a `Task`.
            presentations: The budget, in laps. The condition of that name is
                `presentations_per_episode` here.
            seed: Sets the first weights and the episodes.
            progress: Whether to draw a bar; or a function to call with each number of laps done.
            **conditions: As in `gym.make`.
        """
        task = get_task(env, **conditions)
        split_for(env, "train")  # refuses an env that was made for another split
        budget, seed = self._budget(presentations, task), check_int("seed", seed, 0)
        fresh = replace(self)
        with reporting(progress if self.learns else False, self.name, budget) as report:
            training = TrainingRun(task.for_seed(seed), budget, seed, report)
            fresh._start_record(training, env, conditions)
            fresh._fit(training)
        self.__dict__ = fresh.__dict__
        return self

    def _budget(self, presentations: int | None, task: Task) -> int:
        return check_int(
            "presentations", self._usual_budget(task) if presentations is None else presentations
        )

    def _usual_budget(self, task: Task) -> int:
        return self.default_presentations

    def _start_record(
        self, training: TrainingRun, env: TaskLike, conditions: dict[str, Any]
    ) -> None:
        described = provenance.describe(training.task, env, conditions)
        record = {
            "model": self.name, "settings": copy.deepcopy(self.settings), "task": described,
            "presentations": training.presentations, "seed": training.seed, "history": training.history,
        }  # fmt: skip
        self._adopt(record)

    def _adopt(self, record: dict[str, Any]) -> None:
        self._record, conditions = record, record["task"]["conditions"]
        self._command(conditions["controls"], conditions["fixed_controls"])

    def _command(self, controls: Sequence[str], fixed: Mapping[str, float]) -> None:
        self._commands = np.array([fixed.get(name, 0) for name in controls], np.float32)

    def training_task(self) -> Task:
        """The task that it was fitted on, if that was a registered env and has not changed."""
        return provenance.rebuild(self.record["task"])

    def holding(self, task: Task) -> Task:
        """The task as this model meets it.

        It holds the controls of its training unless the task fixes any. Recordings come in the
        scaling of its training, with the validation series that it did not train on.
        """
        if self._record is None:
            return task
        if self.learns:
            task = provenance.with_its_scaling(self._record["task"], self._record["seed"], task)
        return provenance.with_its_controls(self._record["task"], task)

    def for_task(self, task: Task) -> Self:
        """This model, if its answers mean what the task's labels do; otherwise an error."""
        task = self.holding(task)
        if not self.learns:
            return replace(self).fit(task, seed=self._record["seed"] if self._record else 0)
        provenance.check_suits(self.record["task"], self.name, task)
        suited = copy.copy(self)
        suited._command(task.conditions.controls, task.conditions.as_json()["fixed_controls"])
        return suited

    def predict(
        self,
        observation: ArrayLike,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, Any]:
        """One step, for one observation or a batch. See `Agent`."""
        observation = np.asarray(observation, np.float32)
        width = len(self._commands) + 2 if len(self._commands) else 1
        if observation.shape[-1:] != (width,) or observation.ndim > 2:
            self._checked(observation, "observation")
            raise ValueError(
                f"observation must have shape ({width},) or (n, {width}), got {observation.shape}; "
                "for an env with other controls, use model.for_task(get_task(env))"
            )
        readings = self._checked(observation.reshape(-1, width), "observation")
        if state is not None:
            if self._example_state is None:
                self._example_state = self._act(readings[:1], None)[1][:0]
            has_rows = type(state) is np.ndarray and state.shape[:1] == readings.shape[:1]
            if not (has_rows and self._is_own_state(state, self._example_state)):
                raise ValueError(
                    f"state must be None or what this {self.name} model's predict returned for "
                    f"{len(readings)} observations"
                )
            if episode_start is not None and np.count_nonzero(episode_start):
                if np.size(episode_start) not in (1, len(state)):
                    raise ValueError(
                        f"episode_start must be {len(state)} flags, got {episode_start}"
                    )
                state = state.copy()
                state[np.resize(np.asarray(episode_start, bool), len(state))] = self.rest
        actions, state = self._act(readings, state)
        if self._example_state is None:
            self._example_state = state[:0].copy()
        return (actions if observation.ndim == 2 else actions[0]), state

    def _is_own_state(self, state: np.ndarray, example: np.ndarray) -> bool:
        """Whether the rows of `state` are like those of `example`, a state of this model."""
        return state.dtype == example.dtype and state.shape[1:] == example.shape[1:]

    def run(self, readings: ArrayLike, lengths: ArrayLike | None = None) -> np.ndarray:
        """The (n, time, 1 + K) actions that stepping `predict` through (n, time) readings gives.

        With `lengths`, what lies past an episode's length is not computed and means nothing.
        """
        readings, lengths = self._sequences(readings, lengths)
        return self._advance(readings, None, lengths)[0]

    def states(self, readings: ArrayLike, lengths: ArrayLike | None = None) -> Tensors:
        """Named (n, time, units) activity: "hidden", and any gates and cell states."""
        return self._states(*self._sequences(readings, lengths))

    def weights(self) -> dict[str, Matrix]:
        """The named weight matrices."""
        return {}

    @property
    def state_size(self) -> int:
        """The length of the state vector that `transition` takes; 0 if the model has none."""
        return 0

    def transition(self, states: np.ndarray, readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The network as a dynamical system: (n, state_size) states and (n,) readings give the
        next states and the predictions. It starts with `rest` in every entry.
        """
        raise NotImplementedError(f"{self.name} has no state vector of fixed size")

    def generate(
        self, readings: ArrayLike, steps: int, lengths: ArrayLike | None = None
    ) -> np.ndarray:
        """See (n, time) readings, then run in closed loop: each prediction is the next input.

        Returns the (n, steps) readings that the model expects to follow. A prediction is held to
        the sensor's range, [0, 1], as it is fed back.
        """
        readings, lengths = self._sequences(readings, lengths)
        actions, state = self._advance(readings, None, lengths)
        generated = np.empty((len(readings), check_int("steps", steps)), np.float32)
        generated[:, 0] = actions[
            np.arange(len(readings)), -1 if lengths is None else lengths - 1, 0
        ]
        for t in range(1, generated.shape[1]):
            actions, state = self._feed_back(generated[:, t - 1 : t].clip(0, 1), state)
            generated[:, t] = actions[:, 0]
        return generated

    def _feed_back(
        self, predictions: np.ndarray, state: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return self._step(predictions, state)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file that `tempo_models.load` reads."""
        record, tensors = self.record, self._tensors()
        if self.learns:
            scaling = record.get("scaling", {})
            mean, spread = scaling.get("mean") or 0.5, min(scaling.get("spread", 1), 0.5)
            tensors |= probe.take(self.run, mean, spread)
        storage.write(path, record, tensors)

    def _checked(self, readings: np.ndarray, name: str) -> np.ndarray:
        self.record  # noqa: B018  (raises if not fitted)
        if not _finite(readings.ravel()):
            raise ValueError(f"{name} must be finite, got {readings[~np.isfinite(readings)][0]}")
        return readings

    def _sequences(
        self, readings: ArrayLike, lengths: ArrayLike | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        array = np.array(readings, np.float32, order="C")
        if array.ndim != 2 or array.size == 0:
            raise ValueError(f"readings must have shape (episodes, time), got {array.shape}")
        if lengths is None:
            return self._checked(array, "readings"), None
        steps = np.array(lengths, np.int64)
        if steps.shape != array.shape[:1] or steps.min() < 1 or steps.max() > array.shape[1]:
            raise ValueError(
                f"lengths must be {len(array)} numbers from 1 to {array.shape[1]}, got {steps}"
            )
        array[np.arange(array.shape[1]) >= steps[:, None]] = 0
        return self._checked(array, "readings"), steps
