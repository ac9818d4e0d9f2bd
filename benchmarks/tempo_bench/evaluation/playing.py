"""Letting an agent play a task's episodes. It is given observations and nothing else."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tempo_env.envs.rollout import roll_out
from tempo_env.episodes.batch import Batch
from tempo_env.episodes.stream import Stream
from tempo_env.tasks.base import BaseTask
from tempo_env.util.checks import check_int
from tempo_models.base.model import Model

STEPS_AT_ONCE = 2**17
CHECKED_STEPS = 6  # the opening of an episode, which must not depend on what follows it


@dataclass
class BoundAgent:
    """An agent that is ready for a task. `adapt(agent).bind(task)` makes it.

    Attributes:
        task: The task as this agent must be shown it.
        predict: The agent's own.
        normalise: What its observations go through first, if anything.
        passive_model: The agent, if it holds the controls fixed and can run whole episodes.
        episodes_at_once: The most episodes that it should be given side by side.
    """

    task: BaseTask
    predict: Callable[..., Any]
    normalise: Callable[[np.ndarray], np.ndarray] | None = None
    passive_model: Model | None = None
    episodes_at_once: int | None = None

    @property
    def steers(self) -> bool:
        """Whether it may choose what it reads, and so read something else than the yardstick."""
        return bool(self.task.conditions.controls) and self.passive_model is None

    def play(
        self, episodes: int, seed: int, split: str, batch_size: int | None = None
    ) -> Iterator[tuple[Batch, np.ndarray]]:
        """Batches of a stream's first episodes, each with the actions that the agent gave."""
        batch_size = self.episodes_at_once if batch_size is None else batch_size
        multiple, steps = (1, STEPS_AT_ONCE) if batch_size is None else (batch_size, 0)
        stream, played = Stream(self.task, seed, split), 0
        counts = stream.chunk_sizes(episodes, check_int("batch_size", multiple), steps)
        # A batch size is only a limit, so that a very long episode need not pad a full batch.
        for batch in (piece for count in counts for piece in stream.pieces(count)):
            actions = self._run(batch, check=played == 0)
            if actions is not None:
                yield batch, actions
            elif self.task.conditions.controls:
                yield roll_out(self.stepper(), self.task, batch, seed, split, played)[:2]
            else:
                yield batch, self._step_through(batch)
            played += len(batch)

    def _run(self, batch: Batch, *, check: bool) -> np.ndarray | None:
        """The actions from one pass over whole episodes, where that is safe."""
        if self.passive_model is None:
            return None
        actions = self.passive_model.run(batch.inputs, batch.lengths)
        if check:
            steps = min(CHECKED_STEPS, (batch.lengths[0] + 1) // 2)
            opening = self.passive_model.run(batch.inputs[:1, :steps])
            if (abs(opening - actions[:1, :steps]) > 1e-3).any():
                self.passive_model = None  # it may look ahead, which it cannot when it is stepped
                return None
        return actions

    def _step_through(self, batch: Batch) -> np.ndarray:
        """An episode that has ended repeats its last observation until the longest one ends."""
        act, rows = self.stepper(), np.arange(len(batch))
        moments = (np.minimum(t, batch.lengths - 1) for t in range(batch.labels.shape[1]))
        return np.stack([act(batch.signal[rows, t]) for t in moments], axis=1)

    def generate(self, batch: Batch, seen: np.ndarray, horizon: int) -> np.ndarray:
        """(n, horizon, channels) predictions in closed loop, after `seen` steps of each episode."""
        if self.passive_model is not None:
            return self.passive_model.generate(batch.signal[:, : seen.max()], horizon, seen)
        act, layout, given = self.stepper(), self.task.layout, batch.signal[:, 0]
        predictions = np.zeros((len(batch), seen.max() + horizon, layout.channels), np.float32)
        for t in range(1, predictions.shape[1]):
            predictions[:, t] = act(given)[:, layout.predictions]
            given = np.where(t < seen[:, None], batch.signal[:, t], predictions[:, t].clip(0, 1))
        return predictions[np.arange(len(batch))[:, None], seen[:, None] + np.arange(horizon)]

    def stepper(self) -> Callable[[np.ndarray], np.ndarray]:
        """A function from each step's observations to checked actions, for one batch."""
        state, is_first, layout = None, True, self.task.layout
        prepare = self.normalise or np.copy

        def act(observations: np.ndarray) -> np.ndarray:
            nonlocal state, is_first
            starts = np.full(len(observations), is_first)
            answer = self.predict(
                prepare(observations), state=state, episode_start=starts, deterministic=True
            )
            if not isinstance(answer, tuple) or len(answer) != 2:
                raise ValueError(f"predict must return (action, state), got {answer!r:.80}")
            actions, state, is_first = np.array(answer[0], np.float32), answer[1], False
            expected = (len(observations), layout.action_size)
            if actions.shape != expected:
                raise ValueError(
                    f"predict must return actions of shape {expected}: a row for each observation, "
                    f"with a prediction for each of {layout.channels} sensor(s), "
                    f"{layout.categories} category scores and any controls; got {actions.shape}"
                )
            return actions

        return act
