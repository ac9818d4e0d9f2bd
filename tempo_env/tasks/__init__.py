"""The built-in tasks: one registry line each."""

BUILT_IN = {
    "TempoWall-v0": "tempo_env.tasks.paper:wall",
    "TempoObjects-v0": "tempo_env.tasks.paper:objects",
    "TempoPeriod-v0": "tempo_env.tasks.regularities:period",
    "TempoSlope-v0": "tempo_env.tasks.regularities:slope",
    "TempoCount-v0": "tempo_env.tasks.regularities:count",
    "TempoOrder-v0": "tempo_env.tasks.regularities:order",
    "TempoDelay-v0": "tempo_env.tasks.regularities:delay",
    "TempoRepeat-v0": "tempo_env.tasks.regularities:repeat",
    "TempoActiveWall-v0": "tempo_env.tasks.paper:active_wall",
    "TempoActiveObjects-v0": "tempo_env.tasks.paper:active_objects",
    "TempoSearch-v0": "tempo_env.tasks.search:search",
}
