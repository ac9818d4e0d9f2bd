"""An agent without torch: tempo bench --model examples/extremes.py:Extremes"""

import numpy as np

import tempo_env


class Extremes:
    """Repeats the reading, and names the category by the lowest and highest readings so far."""

    def fit(self, env, presentations=1000, seed=0, **conditions):
        batch = tempo_env.sample(env, min(presentations, 1000), seed=seed, **conditions)
        seen = np.where(batch.labels >= 0, batch.readings[:, :-1], np.nan)
        ranges = np.column_stack([np.nanmin(seen, axis=1), np.nanmax(seen, axis=1)])
        labels = range(tempo_env.get_task(env, **conditions).n_categories)
        self.typical = np.array([ranges[batch.labels[:, 0] == k].mean(axis=0) for k in labels])
        return self

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        reading = observation[:, :1]
        ranges = np.hstack([reading, reading])
        if state is not None:
            widened = np.hstack(
                [np.minimum(state[:, :1], reading), np.maximum(state[:, 1:], reading)]
            )
            ranges = np.where(np.reshape(episode_start, (-1, 1)), ranges, widened)
        scores = -np.linalg.norm(ranges[:, None] - self.typical, axis=2)
        return np.hstack([reading, scores]), ranges
