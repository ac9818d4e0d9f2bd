"""The built-in tasks: one registry line each."""

BUILT_IN = {
    "TempoWall-v0": "tempo_env.tasks.paper:wall",
    "TempoObjects-v0": "tempo_env.tasks.paper:objects",
}
