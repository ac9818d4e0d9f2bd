"""sb3-contrib's RecurrentPPO as a zoo agent. It learns from reward alone."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from tempo_env.sb3 import TempoVecEnv  # first, since without the extra it says what to install

# isort: split
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import ConstantSchedule

from tempo_env.envs.rollout import roll_out
from tempo_env.envs.vector import TempoVectorEnv
from tempo_env.envs.wrappers import VectorCategoryReward
from tempo_env.registry import TaskLike, reward_given
from tempo_env.tasks.base import BaseTask
from tempo_env.util.checks import check_float, check_int
from tempo_models.base.abilities import DynamicalSystem, Matrix, Tensors
from tempo_models.base.scaling import Scaling
from tempo_models.base.seeding import seeded
from tempo_models.base.sizing import Sized
from tempo_models.base.training_run import TrainingRun
from tempo_models.plugins.module_state import named_matrices
from tempo_models.zoo.policy import Policy, Standardise

PASSIVE_STEPS, ACTIVE_STEPS = 400_000, 2_400_000  # the default budgets


@dataclass(kw_only=True, eq=False)
class PPO(Sized, DynamicalSystem):
    """An LSTM policy and an LSTM critic, each under a layer of 64 units.

    It is paid the `reward` that its env was made with. Where none was chosen, that is "joint" on a
    passive task. On an active one it is the prediction term and 1 for each right category, so that
    it gains by finding the answer early.

    Attributes:
        gamma: The discount. None is 0 on a passive task, where actions change nothing, else 0.9.
        n_envs, n_steps: Each update draws `n_steps` steps from each of `n_envs` envs.
    """

    name, acts = "recurrent-ppo", True
    grid = [{}, {"learning_rate": 0.001}]

    hidden_size: int = 32
    learning_rate: float = 0.003
    gamma: float | None = None
    log_std_init: float = -1.5
    n_envs: int = 64
    n_steps: int = 24
    n_epochs: int = 4

    def _check_settings(self) -> None:
        super()._check_settings()
        for name in ("hidden_size", "n_envs", "n_steps", "n_epochs"):
            setattr(self, name, check_int(name, getattr(self, name), 1, 4096))
        self.learning_rate = check_float("learning_rate", self.learning_rate, 0, above=True)
        self.gamma = None if self.gamma is None else check_float("gamma", self.gamma, 0, 1)
        self.log_std_init = check_float("log_std_init", self.log_std_init, -10, 2)

    def _default_budget(self, task: BaseTask) -> int:
        steps = ACTIVE_STEPS if task.conditions.controls else PASSIVE_STEPS
        return max(1, round(steps / (task.conditions.budget or np.mean(task.laps))))

    def _started(
        self, training: TrainingRun, env: TaskLike, conditions: dict[str, Any], **changes: Any
    ) -> Self:
        fresh, reward = super()._started(training, env, conditions, **changes), reward_given(env)
        if reward is None:
            raise ValueError(f"{self.name} learns from reward, and this env has reward=None")
        fresh.record.notes |= {"reward": reward, "longest": training.task.longest}
        return fresh

    def _policy_settings(self) -> dict[str, Any]:
        return {
            "lstm_hidden_size": self.hidden_size, "log_std_init": self.log_std_init,
            "net_arch": [64], "features_extractor_class": Standardise,
            "features_extractor_kwargs": {"scaling": self.record.scaling},
        }  # fmt: skip

    def _count_parameters(self) -> int:
        self.record.scaling = Scaling.identity(self.layout.channels)
        self._build_policy()
        return self.n_parameters

    def _fit(self, training: TrainingRun) -> None:
        task, preview = training.task, training.preview()
        active, length = bool(task.conditions.controls), float(preview.lengths.mean())
        self.record.scaling = Scaling.of(preview)
        reward = self.record.notes["reward"]
        shaped = active and reward == "default"
        reward = "prediction" if shaped else reward
        envs: Any = TempoVectorEnv(task, self.n_envs, autoreset_mode="Disabled", reward=reward)
        envs = TempoVecEnv(VectorCategoryReward(envs, kind="correct") if shaped else envs)
        envs.seed(
            int(training.generator().integers(2**62))
        )  # seed + i would overlap the next seed's
        gamma = 0.9 * active if self.gamma is None else self.gamma
        steps, total = self.n_envs * self.n_steps, max(1, round(training.episodes * length))
        with seeded(training.seed):
            learner = RecurrentPPO(
                Policy, envs, self.learning_rate, self.n_steps, max(2, steps // 4), self.n_epochs,
                gamma, policy_kwargs=self._policy_settings(), device="cpu",
            )  # fmt: skip
            learner.set_logger(Logger(None, []))
            self.policy: Any = learner.policy
            for done in range(0, total, steps):
                learner.lr_schedule = ConstantSchedule(self.learning_rate * (1 - done / total))
                learner.learn(steps, reset_num_timesteps=False, log_interval=None)  # type: ignore[arg-type]
                training.spend(
                    training.episodes * min(done + steps, total) // total - training.done
                )
                if training.check_is_due():
                    self._validate(training)

    def _validate(self, training: TrainingRun) -> None:
        state = None

        def act(observations: np.ndarray) -> np.ndarray:
            nonlocal state
            actions, state = self._act(observations, state)
            return actions

        played, first = [], 0
        for batch in training.validation:
            played.append(
                roll_out(act, training.task, batch, training.seed, "validation", first)[:2]
            )
            state, first = None, first + len(batch)
        training.note(played)

    def _act(
        self, observations: np.ndarray, state: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A row of the state is the hidden state, the cell state and the number of steps taken."""
        size = self.hidden_size
        state = np.zeros((len(observations), 2 * size + 1), np.float32) if state is None else state
        carried = tuple(torch.tensor(state[None, :, i : i + size]) for i in (0, size))
        with torch.no_grad():
            starts = torch.zeros(len(observations))
            spread, after = self.policy.get_distribution(
                torch.tensor(observations), carried, starts
            )
            actions = spread.mode().numpy().clip(-1, 1)
        return actions, np.hstack([after[0][0].numpy(), after[1][0].numpy(), state[:, -1:] + 1])

    def _replay(
        self, readings: np.ndarray, state: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Actions and states at each step of given readings, as if its controls had been 0."""
        observations = np.zeros((len(readings), *self.policy.observation_space.shape), np.float32)
        actions, states = [], []
        for column in readings.swapaxes(0, 1):
            taken = 0 if state is None else state[:, -1]
            observations[:, -1] = np.maximum(1 - taken / self.record.notes["longest"], 0)
            observations[:, self.layout.readings] = column
            action, state = self._act(observations, state)
            actions.append(action[:, : self.layout.output_size])
            states.append(state)
        return np.stack(actions, axis=1), np.stack(states, axis=1)

    def _advance(
        self, readings: np.ndarray, state: np.ndarray | None, lengths: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        actions, states = self._replay(readings, state)
        return actions, states[np.arange(len(states)), -1 if lengths is None else lengths - 1]

    def _states(self, readings: np.ndarray, lengths: np.ndarray | None) -> Tensors:
        hidden, cell = np.split(self._replay(readings, None)[1][..., :-1], 2, axis=2)
        return {"hidden": hidden, "cell": cell}

    @property
    def state_size(self) -> int:
        """The policy's hidden and cell states."""
        return 2 * self.hidden_size

    def state_vectors(self, readings: ArrayLike, lengths: ArrayLike | None = None) -> np.ndarray:
        """The (n, state_size) states after episodes that are given as to `run`."""
        readings, lengths = self._sequences(readings, lengths)
        return self._advance(readings, None, lengths)[1][:, :-1]

    def transition(self, states: np.ndarray, readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One step from state vectors, with the whole budget left. See `DynamicalSystem`."""
        before = np.pad(states.astype(np.float32), ((0, 0), (0, 1)))
        actions, after = self._replay(np.reshape(readings, (len(states), 1, -1)), before)
        return after[:, 0, :-1], actions[:, 0, self.layout.predictions]

    def weights(self) -> dict[str, Matrix]:
        """The parameters that decide its actions, by their torch names."""
        from_hidden = ("lstm_actor.weight_hh_l0", "mlp_extractor.policy_net.0.weight")
        matrices = named_matrices(self.policy, from_hidden).items()
        unused = ("critic", "value", "log_std")  # they shape the training, and not what it does
        return {name: m for name, m in matrices if not any(word in name for word in unused)}

    def _tensors(self) -> Tensors:
        return {name: value.numpy() for name, value in self.policy.state_dict().items()}

    def _build_policy(self) -> None:
        spaces = self.layout.observation_space, self.layout.action_space
        with seeded(0):
            self.policy = Policy(*spaces, ConstantSchedule(0), **self._policy_settings())

    def _restore(self, tensors: Tensors) -> None:
        self._build_policy()
        self.policy.load_state_dict({name: torch.from_numpy(v) for name, v in tensors.items()})
