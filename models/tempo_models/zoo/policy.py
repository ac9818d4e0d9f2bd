"""The network that `recurrent-ppo` trains: sb3-contrib's LSTM policy, on a standardised reading."""

from typing import Any

import torch
from gymnasium.spaces import Box
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from torch import Tensor, nn

from tempo_models.base.scaling import Scaling


class Standardise(FlattenExtractor):
    def __init__(self, observation_space: Box, scaling: Scaling) -> None:
        super().__init__(observation_space)
        self._scaling = scaling

    def forward(self, observations: Tensor) -> Tensor:
        reading = (observations[:, :1] - self._scaling.mean) / self._scaling.spread
        return torch.cat([reading, observations[:, 1:]], dim=1)


class Policy(RecurrentActorCriticPolicy):
    @staticmethod
    def _process_sequence(
        features: Tensor, lstm_states: Any, episode_starts: Tensor, lstm: nn.LSTM
    ) -> Any:
        """PPO cuts its sequences where episodes start. Resetting first allows one fused call."""
        starts = episode_starts.reshape(lstm_states[0].shape[1], -1)
        states = tuple((1 - starts[None, :, :1]) * state for state in lstm_states)
        later = nn.functional.pad(starts[:, 1:], (1, 0))
        return RecurrentActorCriticPolicy._process_sequence(features, states, later, lstm)
