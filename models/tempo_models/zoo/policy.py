"""The network that `recurrent-ppo` trains: sb3-contrib's LSTM policy, on a standardised reading."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from torch import Tensor, nn

from tempo_models.base.scaling import Scaling


class Standardise(FlattenExtractor):
    """Standardises the readings, and passes the rest of an observation on as it is."""

    def __init__(self, observation_space: Box, scaling: Scaling) -> None:
        super().__init__(observation_space)
        rest = (0, observation_space.shape[0] - len(scaling.mean))
        self._mean = torch.tensor(np.pad(scaling.mean, rest), dtype=torch.float32)
        self._spread = torch.tensor(
            np.pad(scaling.spread, rest, constant_values=1), dtype=torch.float32
        )

    def forward(self, observations: Tensor) -> Tensor:
        """The policy's inputs."""
        return (observations - self._mean) / self._spread


class Policy(RecurrentActorCriticPolicy):
    """The stock policy, with a quicker pass over sequences."""

    @staticmethod
    def _process_sequence(
        features: Tensor, lstm_states: Any, episode_starts: Tensor, lstm: nn.LSTM
    ) -> Any:
        """PPO cuts its sequences where episodes start. Resetting first allows one fused call."""
        starts = episode_starts.reshape(lstm_states[0].shape[1], -1)
        states = tuple((1 - starts[None, :, :1]) * state for state in lstm_states)
        later = nn.functional.pad(starts[:, 1:], (1, 0))
        return RecurrentActorCriticPolicy._process_sequence(features, states, later, lstm)
