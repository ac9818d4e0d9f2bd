"""The one place that asks what kind of thing an agent is."""

import os
from typing import Any

from tempo_bench.evaluation.playing import BoundAgent
from tempo_env.registry import TaskLike
from tempo_env.tasks.base import BaseTask
from tempo_models.agent import Agent
from tempo_models.base.abilities import DynamicalSystem
from tempo_models.base.binding import bind
from tempo_models.base.model import Model


class Adapter:
    """Any agent with `predict`, with a plain answer for each ability that it may lack.

    Attributes:
        agent: The agent itself.
        model: The same, if it is a Tempo `Model`, whose insides the analysis tools can see.
    """

    model: Model | None = None
    absorbs_validation = False  # whether it ends by learning the validation items too

    def __init__(self, agent: Any) -> None:
        self.agent = agent
        self.can_fit, self.can_save = hasattr(agent, "fit"), hasattr(agent, "save")

    @property
    def class_name(self) -> str:
        """What to call it in a message."""
        return type(self.agent).__name__

    @property
    def settings(self) -> dict[str, Any]:
        """Its settings with their defaults, as far as they are known."""
        return {}

    @property
    def grid(self) -> Any:
        """The settings that a tuned suite chooses among, unchecked."""
        return getattr(self.agent, "grid", [{}])

    @property
    def objective(self) -> str:
        """Which errors it is trained on: "both", "prediction" or "category"."""
        return getattr(self.agent, "objective", "both")

    @property
    def learns(self) -> bool:
        """Whether training gives it anything that is worth saving."""
        return getattr(self.agent, "learns", True)

    @property
    def history(self) -> list[dict[str, float]]:
        """Its learning curve, if it is known to have one."""
        return []

    @property
    def n_parameters(self) -> int | None:
        """How many numbers training sets, if it says."""
        count = getattr(self.agent, "n_parameters", None)
        return None if count is None else int(count)

    @property
    def system(self) -> DynamicalSystem | None:
        """The fitted agent, if its memory is a vector of fixed size."""
        agent = self.agent
        return agent if isinstance(agent, DynamicalSystem) and agent.state_size else None

    @property
    def generate_from(self) -> Any:
        """Its method that runs in closed loop under given parametric biases, or None."""
        return getattr(self.agent, "generate_from", None)

    def fit(self, env: TaskLike, *, quietly: bool = False, **arguments: Any) -> None:
        """Train it, if it can be trained. `quietly` leaves out a Tempo model's progress bar."""
        if self.can_fit:
            self.agent.fit(env, **arguments)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Have it write its file. Ask `can_save` first."""
        self.agent.save(str(path))

    def bind(self, task: BaseTask) -> BoundAgent:
        """Get it ready to answer a task.

        Raises:
            ValueError: If it is known not to suit the task.
        """
        return BoundAgent(task, self.agent.predict)


class _PolicyAdapter(Adapter):
    """A Stable-Baselines3 algorithm, which knows its spaces and may normalise observations."""

    def bind(self, task: BaseTask) -> BoundAgent:
        theirs, ours = self.agent.observation_space, task.observation_space
        if theirs.shape != ours.shape:
            raise ValueError(
                f"this policy takes observations {theirs}, but the task gives shape {ours.shape}; "
                "give the env id, the sensors and the controls that it was trained with"
            )
        normaliser = self.agent.get_vec_normalize_env()
        return BoundAgent(task, self.agent.predict, normaliser and normaliser.normalize_obs)


class _ModelAdapter(Adapter):
    """A zoo model, a module from `from_torch`, or a user's own subclass of `Model`."""

    model: Model

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.model, self.absorbs_validation = model, model.absorbs_validation

    @property
    def settings(self) -> dict[str, Any]:
        return self.model.settings

    @property
    def history(self) -> list[dict[str, float]]:
        return self.model.history

    def fit(self, env: TaskLike, *, quietly: bool = False, **arguments: Any) -> None:
        self.model.fit(env, progress=not quietly, **arguments)

    def bind(self, task: BaseTask) -> BoundAgent:
        model, task = bind(self.model, task)
        # `run` says what `predict` would, unless the model steers or has a `predict` of its own.
        is_passive = not model.acts and getattr(model.predict, "__func__", None) is Model.predict
        passive_model = model if is_passive else None
        return BoundAgent(task, model.predict, None, passive_model, model.episodes_at_once)


def adapt(agent: Agent | Adapter) -> Adapter:
    """The adapter that suits an agent.

    Raises:
        ValueError: If it is not an agent.
    """
    if isinstance(agent, Adapter):
        return agent
    if isinstance(agent, Model):
        return _ModelAdapter(agent)
    if isinstance(agent, type) or not isinstance(agent, Agent):
        raise ValueError(
            "agent must be an object with predict(observation, state, episode_start, "
            f"deterministic); wrap a torch module class with from_torch. Got {agent!r:.80}"
        )
    return _PolicyAdapter(agent) if hasattr(agent, "get_vec_normalize_env") else Adapter(agent)
