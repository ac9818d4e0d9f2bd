"""What every model does: fit, step, run whole sequences, and save."""

import copy
import os
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from tempo_env.registry import TaskLike, get_task, split_for
from tempo_env.tasks.base import BaseTask
from tempo_env.tasks.conditions import Conditions
from tempo_env.tasks.controls import CONTROLS
from tempo_env.tasks.layout import Layout
from tempo_env.util.checks import check_int
from tempo_models.base import probe, storage
from tempo_models.base.abilities import Matrix, Tensors
from tempo_models.base.inputs import check_observations, check_sequences
from tempo_models.base.progress import Report, reporting
from tempo_models.base.record import Record, TaskRecord
from tempo_models.base.training_run import Callback, TrainingRun


@dataclass(kw_only=True, eq=False)
class Model:
    """An agent that Tempo can train, save and look into. Its dataclass fields are its settings.

    A subclass implements `_fit` and `_advance`, and `_tensors` and `_restore` if it learns. Its
    state is an array with a row for each episode, and a row filled with `rest` starts an episode.

    Attributes:
        layout: Where the parts of its observations and actions lie, once it is fitted.
    """

    name: ClassVar[str]
    learns: ClassVar[bool] = True  # if not, `fit` only tells it the task
    acts: ClassVar[bool] = False  # whether it chooses an active env's controls, or holds them fixed
    absorbs_validation: ClassVar[bool] = False  # whether it ends by learning the held-out items too
    episodes_at_once: ClassVar[int | None] = None  # a limit, if each episode's state is large
    rest: ClassVar[float] = 0
    default_presentations: ClassVar[int] = 100_000
    grid: ClassVar[list[dict[str, Any]]] = [{}]  # the settings that a tuned suite chooses among

    def __post_init__(self) -> None:
        self._record: Record | None = None
        self._example_state: np.ndarray | None = None
        self._check_settings()

    def __setattr__(self, name: str, value: Any) -> None:
        is_fitted = self.__dict__.get("_record") is not None
        if is_fitted and any(field.name == name for field in fields(self)):
            raise AttributeError(
                f"{name} cannot be changed once the model is fitted; make a new model with "
                f"{name}={value!r} and fit that"
            )
        super().__setattr__(name, value)

    # What a subclass provides.

    def _check_settings(self) -> None:
        """Raise a ValueError if a setting is not allowed."""

    def _fit(self, training: TrainingRun) -> None:
        """Learn from the run's episodes."""
        raise NotImplementedError

    def _advance(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Outputs for (n, time, channels) readings, and each episode's state at its own length."""
        raise NotImplementedError

    def _tensors(self) -> Tensors:
        """All that `save` must write besides the record."""
        return {}

    def _restore(self, tensors: Tensors) -> None:
        """Become the model that gave these `_tensors`."""

    # What a subclass may refine.

    def _default_budget(self, task: BaseTask) -> int:
        return self.default_presentations

    def _run(self, readings: np.ndarray, lengths: np.ndarray | None) -> np.ndarray:
        """Outputs for whole episodes, whose last states nobody needs."""
        size = self.episodes_at_once
        if size is None:
            return self._advance(readings, None, lengths)[0]
        parts = (slice(first, first + size) for first in range(0, len(readings), size))
        return np.concatenate(
            [
                self._advance(readings[p], None, None if lengths is None else lengths[p])[0]
                for p in parts
            ]
        )

    def _act(
        self, observations: np.ndarray, state: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """One step. A model that does not act sees the readings, and holds the controls fixed."""
        if not self.layout.controls:
            outputs, state = self._advance(observations[:, None], state, None)
            return outputs[:, 0], state
        outputs, state = self._advance(observations[:, None, self.layout.readings], state, None)
        return np.hstack([outputs[:, 0], np.tile(self._commands, (len(outputs), 1))]), state

    def _is_own_state(self, state: np.ndarray, example: np.ndarray) -> bool:
        """Whether the rows of `state` are like those of `example`, a state of this model."""
        return state.dtype == example.dtype and state.shape[1:] == example.shape[1:]

    def _states(self, readings: np.ndarray, lengths: np.ndarray | None) -> Tensors:
        return {}

    def weights(self) -> dict[str, Matrix]:
        """The weight matrices by name, each with the names of its rows and columns."""
        return {}

    @property
    def n_parameters(self) -> int:
        """How many numbers training sets."""
        return sum(matrix.values.size for matrix in self.weights().values())

    # Settings and training.

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments of `make` that give this model."""
        return {field.name: getattr(self, field.name) for field in fields(self) if field.repr}

    @property
    def is_fitted(self) -> bool:
        """Whether it has been fitted or loaded."""
        return self._record is not None

    @property
    def record(self) -> Record:
        """How the model was fitted. It raises a ValueError if it was not."""
        if self._record is None:
            raise ValueError(f"this {self.name} model is not fitted; call fit(env) first")
        return self._record

    @property
    def label_names(self) -> list[str]:
        """The category that each score stands for."""
        return list(self.record.task.label_names)

    @property
    def history(self) -> list[dict[str, float]]:
        """The learning curve: scores on validation episodes, by presentations seen."""
        return list(self.record.history)

    def fit(
        self,
        env: TaskLike,
        presentations: int | None = None,
        seed: int = 0,
        *,
        progress: bool | Report = True,
        callback: Callback | None = None,
        **conditions: Any,
    ) -> Self:
        """Train afresh. If that fails, the model stays as it was.

        Args:
            env: An env id, an env or a `Task`.
            presentations: The budget, in laps. The condition of that name is
                `presentations_per_episode` here.
            seed: Sets the first weights and the episodes.
            progress: Whether to draw a bar; or a function to call with each number of laps done.
            callback: Gets a dict of figures as training goes, always with `presentations`. After
                an update through time it has `loss` and `learning_rate`; after a validation, the
                new point of `history`.
            **conditions: As in `gym.make`.

        Returns:
            This model.

        Raises:
            ValueError: If an argument is not allowed, or training diverges.
        """
        task = get_task(env, **conditions)
        split_for(env, "train")  # refuses an env that was made for another split
        if presentations is None:
            presentations = self._default_budget(task)
        budget, seed = check_int("presentations", presentations), check_int("seed", seed, 0)
        with reporting(progress if self.learns else False, self.name, budget) as report:
            training = TrainingRun(task.for_seed(seed), budget, seed, report, callback)
            fresh = self._started(training, env, conditions)
            fresh._fit(training)
        self.__class__, self.__dict__ = (
            type(fresh),
            fresh.__dict__,
        )  # a setting may choose the class
        return self

    def _started(
        self, training: TrainingRun, env: TaskLike, conditions: dict[str, Any], **changes: Any
    ) -> Self:
        """A new model with these settings, and the record of a training that is about to begin."""
        fresh, task = replace(self, **changes), TaskRecord.of(training.task, env, conditions)
        settings = copy.deepcopy(fresh.settings)
        budget, seed, history = training.presentations, training.seed, training.history
        fresh._use_record(Record(self.name, settings, task, budget, seed, history))
        return fresh

    def _use_record(self, record: Record) -> None:
        self._record = record
        self._use_conditions(record.task.parsed_conditions)

    def _use_conditions(self, conditions: Conditions) -> None:
        """Answer in the layout that these conditions give."""
        self.layout = Layout(
            len(conditions.angles), len(self.label_names), len(conditions.controls)
        )
        self._observation_size = self.layout.observation_size
        fixed = dict(zip(CONTROLS, conditions.fixed_controls, strict=True))
        self._commands = np.array([fixed[name] for name in conditions.controls], np.float32)

    # Using it.

    def predict(
        self,
        observation: ArrayLike,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, Any]:
        """One step, as in Stable-Baselines3.

        Args:
            observation: One observation, or a batch of them.
            state: None at first, and then what the last call returned.
            episode_start: True for the rows that begin an episode, and so must forget.
            deterministic: Part of the protocol. These models never sample their actions.

        Returns:
            The action or the batch of actions, and the state for the next call.

        Raises:
            ValueError: If the model is not fitted, or an argument does not suit it.
        """
        if self._record is None:
            self.record  # noqa: B018  (raises)
        observation = np.asarray(observation, np.float32, order="C")
        observations = check_observations(observation, self.layout, self._observation_size)
        if state is not None:
            state = self._checked_state(state, observations, episode_start)
        actions, state = self._act(observations, state)
        if self._example_state is None:
            self._example_state = state[:0].copy()
        return (actions if observation.ndim == 2 else actions[0]), state

    def _checked_state(self, state: Any, observations: np.ndarray, starts: Any) -> np.ndarray:
        """The state, with the rows that start an episode put back to rest."""
        if self._example_state is None:
            self._example_state = self._act(observations[:1], None)[1][:0]
        has_rows = type(state) is np.ndarray and state.ndim and len(state) == len(observations)
        if not (has_rows and self._is_own_state(state, self._example_state)):
            raise ValueError(
                f"state must be None or what this {self.name} model's predict returned for "
                f"{len(observations)} observations"
            )
        if starts is not None and np.count_nonzero(starts):
            if np.size(starts) not in (1, len(state)):
                raise ValueError(f"episode_start must be {len(state)} flags, got {starts}")
            state = state.copy()
            state[np.resize(np.asarray(starts, bool), len(state))] = self.rest
        return state

    def run(self, readings: ArrayLike, lengths: ArrayLike | None = None) -> np.ndarray:
        """The actions that stepping `predict` through whole episodes gives, without any commands.

        Args:
            readings: (n, time), or (n, time, channels).
            lengths: Each episode's steps. What lies past them is not computed and means nothing.

        Returns:
            (n, time, channels + categories): the predictions, then the scores.

        Raises:
            ValueError: If the model is not fitted, or the readings are not finite or not its shape.
        """
        return self._run(*self._sequences(readings, lengths))

    def states(self, readings: ArrayLike, lengths: ArrayLike | None = None) -> Tensors:
        """Named (n, time, units) activity: "hidden", and any gates and cell states.

        The arguments and errors are those of `run`.
        """
        return self._states(*self._sequences(readings, lengths))

    def generate(
        self, readings: ArrayLike, steps: int, lengths: ArrayLike | None = None
    ) -> np.ndarray:
        """See some readings, then run in closed loop: each prediction is the next input.

        A prediction is held to the sensor's range, [0, 1], as it is fed back. `readings`,
        `lengths` and the errors are those of `run`.

        Returns:
            The (n, steps) readings that it expects to follow, with a channel axis if given one.
        """
        seen, lengths = self._sequences(readings, lengths)
        generated = self._generate(seen, check_int("steps", steps), lengths)
        return generated if np.ndim(readings) == 3 else generated[..., 0]

    def _generate(self, seen: np.ndarray, steps: int, lengths: np.ndarray | None) -> np.ndarray:
        outputs, state = self._advance(seen, None, lengths)
        predictions, ends = self.layout.predictions, -1 if lengths is None else lengths - 1
        generated = np.empty((len(seen), steps, self.layout.channels), np.float32)
        generated[:, 0] = outputs[np.arange(len(seen)), ends, predictions]
        for t in range(1, steps):
            outputs, state = self._advance(generated[:, t - 1 : t].clip(0, 1), state, None)
            generated[:, t] = outputs[:, 0, predictions]
        return generated

    def _sequences(
        self, readings: ArrayLike, lengths: ArrayLike | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        self.record  # noqa: B018  (raises if not fitted)
        return check_sequences(readings, lengths, self.layout.channels)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file that `tempo_models.load` reads.

        Raises:
            ValueError: If the model is not fitted.
        """
        record, tensors = self.record, self._tensors()
        if self.learns:
            tensors |= probe.take(self.run, record.scaling, self.layout.channels)
        storage.write(path, record.as_json(), tensors)
