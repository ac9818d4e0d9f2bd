"""Episodes for a training loop of one's own, and the way from its module back to an agent."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torch.utils.data import IterableDataset, get_worker_info

from tempo_env.episodes.stream import Stream
from tempo_env.registry import TaskLike, get_task, split_for
from tempo_env.util.checks import check_int
from tempo_models.base.model import Model
from tempo_models.base.scaling import Scaling
from tempo_models.base.training_run import TrainingRun
from tempo_models.plugins.outside import from_torch
from tempo_models.training.examples import Examples

MAX_WORKERS = 256
PASS_LENGTH = 2**32  # episodes. Each pass of each worker has such a stretch of the stream


class Episodes(IterableDataset[Examples]):
    """Endless batches of training episodes. `dataset` makes it.

    Attributes:
        n_inputs, n_outputs: The sizes to build a module with.
    """

    def __init__(
        self, env: TaskLike, batch_size: int, seed: int, conditions: dict[str, Any]
    ) -> None:
        split_for(env, "train")  # refuses an env that was made for another split
        self._batch_size = check_int("batch_size", batch_size)
        self._seed = check_int("seed", seed, 0)
        self._task = get_task(env, **conditions).for_seed(self._seed)
        self._source = (env, conditions) if isinstance(env, str) else (self._task, {})
        self._scaling = Scaling.of(self._training(PASS_LENGTH).preview())
        self.n_inputs, self.n_outputs = self._task.layout.channels, self._task.layout.output_size
        # For each worker, the passes that it has begun and the episodes that it has drawn. Workers
        # get copies of this object, so only shared memory lets the next pass know of the last.
        self._passes, self._drawn = torch.zeros(2, MAX_WORKERS, dtype=torch.int64).share_memory_()

    def _training(self, episodes: int) -> TrainingRun:
        presentations = episodes * self._task.conditions.presentations
        return TrainingRun(self._task, presentations, self._seed, report=lambda laps: None)

    def __iter__(self) -> Iterator[Examples]:
        info = get_worker_info()
        worker = check_int("a worker's number", info.id if info else 0, 0, MAX_WORKERS - 1)
        stream = Stream(self._task, self._seed)
        stream.skip((int(self._passes[worker]) * MAX_WORKERS + worker) * PASS_LENGTH)
        self._passes[worker] += 1
        while True:
            self._drawn[worker] += self._batch_size
            yield Examples.of(stream.take(self._batch_size), self._scaling)

    def agent(self, module: nn.Module, **arguments: Any) -> Model:
        """A module that was trained on these episodes, as a model to score, save and analyse.

        Args:
            module: It is copied, so training it further leaves the model as it is.
            **arguments: Those that its class was built with, after `n_inputs` and `n_outputs`.

        Returns:
            The model. Its record counts the presentations that have been drawn so far.

        Raises:
            ValueError: If the module looks ahead, or the arguments do not build the same network.
        """
        if not isinstance(module, nn.Module):
            raise ValueError(f"agent takes the trained torch module itself, got {module!r:.60}")
        training = self._training(max(1, int(self._drawn.sum())))
        model = from_torch(type(module), arguments=arguments)
        return model.holding_weights_of(module, self._scaling, training, *self._source)


def dataset(env: TaskLike, batch_size: int = 64, seed: int = 0, **conditions: Any) -> Episodes:
    """Training episodes for a loop of one's own, scaled as `fit` scales them.

    Iterate over it, or over `DataLoader(data, batch_size=None, num_workers=...)`. It never ends,
    and no worker or later pass repeats an episode. `loss` takes its batches, and its method `agent`
    turns the trained module into a model.

    Args:
        env: An env id, an env or a `Task`.
        batch_size: Episodes in each batch.
        seed: Which episodes. The first pass without workers has those of `fit` with this seed.
        **conditions: As in `gym.make`.

    Returns:
        A torch `IterableDataset` of `Examples`: `inputs`, `changes`, `labels` and `lengths`.

    Raises:
        ValueError: If an argument is not allowed.
    """
    return Episodes(env, batch_size, seed, conditions)
