"""An agent without torch: tempo bench --model examples/extremes.py:Extremes"""

import numpy as np

import tempo_env


class Extremes:
    """Repeats the readings, and names the category by each sensor's lowest and highest so far."""

    def fit(self, env, presentations=1000, seed=0, **conditions):
        """Find each label's typical extremes: the lowest of each sensor, and then the highest."""
        self.layout = tempo_env.get_task(env, **conditions).layout
        batch = tempo_env.sample(env, min(presentations, 1000), seed=seed, **conditions)
        seen = np.where(batch.inside[..., None], batch.inputs, np.nan)  # (episodes, steps, sensors)
        extremes = np.hstack([np.nanmin(seen, axis=1), np.nanmax(seen, axis=1)])
        labels = range(self.layout.categories)
        self.typical = np.array([extremes[batch.labels[:, 0] == k].mean(axis=0) for k in labels])
        return self

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        """Return an action for each episode, and its extremes so far as the state."""
        readings = observation[:, self.layout.readings]
        extremes = np.hstack([readings, readings])
        if state is not None:
            lowest, highest = np.hsplit(state, 2)
            widened = np.hstack([np.minimum(lowest, readings), np.maximum(highest, readings)])
            extremes = np.where(np.reshape(episode_start, (-1, 1)), extremes, widened)
        scores = -np.linalg.norm(extremes[:, None] - self.typical, axis=2)
        return np.hstack([readings, scores]), extremes
