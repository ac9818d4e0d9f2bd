"""The agent protocol: all that the benchmark asks of a model."""

from typing import Any, Protocol, runtime_checkable


@runtime_checkable
class Agent(Protocol):
    """Anything with Stable-Baselines3's `predict`, over a batch.

    An agent may also have `fit(env, presentations, seed, **conditions)`, which the runner calls
    first with an env id or a `Task`.
    """

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
    ) -> tuple[Any, Any]:
        """Return a row of actions for each row of observations, and the state for the next call.

        `state` is None on the first call. `episode_start` is true for the rows that must forget.
        """
