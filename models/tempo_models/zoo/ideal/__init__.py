"""The ideal observer: a Bayesian filter that knows the task and sees only the readings."""
