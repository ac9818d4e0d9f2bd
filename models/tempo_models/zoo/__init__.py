"""The models that `tempo_models.make` knows by name."""
