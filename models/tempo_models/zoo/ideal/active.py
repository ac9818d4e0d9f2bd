"""The ideal observer, choosing where to look."""

from dataclasses import dataclass

import numpy as np

from tempo_env.tasks.controls import ANSWER, ANSWER_ABOVE, CONTROLS
from tempo_env.util.checks import check_float
from tempo_models.zoo.ideal.observer import Ideal


@dataclass(kw_only=True, eq=False)
class IdealActive(Ideal):
    """Sets its controls by expected information gain. Its beliefs are ideal; its plans are short.

    Where distance, size or scale vary, it leaves the angle and distance controls fixed.

    Attributes:
        confidence: With the "answer" control, it answers once a category is this probable.
    """

    name, acts, episodes_at_once = "ideal-active", True, 16

    confidence: float = 0.99

    def _check_settings(self) -> None:
        super()._check_settings()
        self.confidence = check_float("confidence", self.confidence, 0, 1)

    def _act(
        self, observations: np.ndarray, state: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        layout, beliefs = self.layout, np.zeros(len(observations), object)
        actions = np.zeros((len(observations), layout.action_size), np.float32)
        chosen = [CONTROLS.index(name) for name in self.task.conditions.controls]
        for i, observation in enumerate(observations):
            last_commands = dict(zip(chosen, observation[layout.last_commands], strict=True))
            answered = last_commands.get(ANSWER, 0) > ANSWER_ABOVE
            if chosen and (answered or observation[-1] == 0):
                continue  # its episode is over, and it is only waiting for the rest of a batch
            beliefs[i] = belief = self._resume(state, i)
            outputs = belief.observe(observation[None, layout.readings], choosing=bool(chosen))[0]
            is_sure = outputs[layout.scores].max() >= self.confidence
            commands = np.append(belief.controls[-1], is_sure)[chosen]
            actions[i] = np.append(outputs, commands)
        return actions, beliefs
