"""Commands that show what there is."""

import tomllib
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tempo_bench.cli.options import Conditions, Module, assignments, saved_model
from tempo_bench.util.folders import SUITES, suite_names


def list_all() -> None:
    """List the envs, models and suites."""
    import gymnasium as gym
    from gymnasium.envs.registration import load_env_creator

    from tempo_env.registry import env_ids
    from tempo_models.registry import ZOO

    builders = {name: load_env_creator(gym.spec(name).kwargs["task"]) for name in env_ids()}
    suites = {name: (SUITES / f"{name}.toml").read_text("utf-8") for name in suite_names()}
    groups = {
        "Envs": {name: (f.__doc__ or "").partition("\n")[0] for name, f in builders.items()},
        "Models": {name: about for name, (_, about) in ZOO.items()},
        "Suites": {name: tomllib.loads(text)["description"] for name, text in suites.items()},
    }
    for title, entries in groups.items():
        print(title, *(f"  {name:<23}{about}" for name, about in entries.items()), "", sep="\n")


def show(
    env: Annotated[str, Argument(help="An env id, a TOML task file, or a file of series.")],
    out: Annotated[
        Path | None, Option(help="A .png, .gif, .jpg or .pdf; default NAME.png.")
    ] = None,
    model: Annotated[
        str | None,
        Option(help="A saved model, a zoo name or FILE.py:CLASS; by default the yardstick."),
    ] = None,
    module: Module = None,
    condition: Conditions = None,
    seed: Annotated[int, Option(min=0)] = 0,
    episodes: Annotated[int, Option(min=1, max=100, help="How many a GIF shows.")] = 1,
) -> None:
    """Save a picture or a GIF of an agent in an env."""
    import tempo_env
    import tempo_models
    from tempo_bench.cli.guard import Guard
    from tempo_bench.evaluation.adapter import adapt
    from tempo_bench.evaluation.filming import film, picture_kind
    from tempo_env.registry import TaskLike
    from tempo_env.util.files import check_writable
    from tempo_models.plugins.sources import is_file_spec

    is_saved = model is not None and not (model in tempo_models.names() or is_file_spec(model))
    if module and not is_saved:
        raise ValueError("--module is the class of a saved model; give that file as --model")
    out = out or Path(f"{Path(env).stem}.png")
    model_file = Path(model) if model and is_saved else None
    guard = Guard(out, Path(env), model_file, model=module or model)
    picture_kind(out, episodes)

    source: TaskLike = env
    if Path(env).suffix.lower() == ".toml":
        source = tempo_env.load_task(env)
    elif Path(env).is_file():
        source = tempo_env.load_recordings(env)
    task = tempo_env.get_task(source, **assignments(condition))
    if model is None:
        observer = "ideal-active" if task.conditions.controls else "ideal"
        model = observer if task.is_simulated else "nearest-neighbour"
    with guard.watching():
        agent = adapt(saved_model(model_file, module) if model_file else tempo_models.make(model))
    check_writable(out)
    if not is_saved:
        with guard.watching():
            agent.fit(task, seed=0)
    film(agent, task, out, episodes, seed)
    print(f"Wrote {out}")
