"""The ways in which models learn: through time, online, and by ridge regression."""
