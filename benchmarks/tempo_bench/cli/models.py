"""Commands that make and use one model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tempo_bench.cli.options import (
    Conditions,
    Module,
    Presentations,
    TaskFile,
    Test,
    Train,
    assignments,
    one_task,
    own_tasks,
    saved_model,
)


def train(
    model: Annotated[str, Argument(metavar="NAME|FILE.py:CLASS")],
    out: Annotated[Path, Option(help="The model file to write.")],
    env: Annotated[str | None, Option(metavar="ID")] = None,
    train: Train = None,
    test: Test = None,
    task: TaskFile = None,
    presentations: Presentations = None,
    seed: Annotated[int, Option(min=0)] = 0,
    condition: Conditions = None,
    setting: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A model's setting, e.g. hidden_size=64."),
    ] = None,
) -> None:
    """Train one model, save it, and print its test scores."""
    import tempo_models
    from tempo_bench.cli.guard import Guard
    from tempo_bench.evaluation.adapter import adapt
    from tempo_bench.evaluation.evaluate import evaluate
    from tempo_env.registry import get_task
    from tempo_env.tasks.conditions import for_fit
    from tempo_env.util.files import check_writable

    settings = assignments(setting)
    guard = Guard(out, task, train, test, model=model, settings=settings)
    source, conditions = one_task(env, own_tasks(task, train, test)), assignments(condition)
    get_task(source, **conditions)  # refuses an unknown condition before `fit` mistakes it
    with guard.watching():
        try:
            agent = adapt(tempo_models.make(model, **settings))
        except TypeError as error:
            raise ValueError(f"{model} cannot be made with these settings: {error}") from None
    if not (agent.can_fit and agent.can_save):
        raise ValueError(f"{model} needs fit and save methods to be trained here")
    check_writable(out)
    budget = {} if presentations is None else {"presentations": presentations}
    with guard.watching():
        agent.fit(source, quietly=False, seed=seed, **budget, **for_fit(conditions))
    agent.save(out)
    scores = evaluate(agent, source, **conditions)
    print(
        f"mse {scores.mse:.4g} (copying: {scores.copy_mse:.4g}), step accuracy "
        f"{scores.step_accuracy:.3f} (best constant answer: {scores.copy_accuracy:.3f}), "
        f"final accuracy {scores.final_accuracy:.3f} (balanced: {scores.balanced_accuracy:.3f})"
        f"\nWrote {out}"
    )


def predict(
    file: Annotated[Path, Argument(help="A model that was trained on recordings.")],
    data: Annotated[Path, Argument(help="Series, with or without labels.")],
    out: Annotated[Path | None, Option(help="The CSV; by default DATA-predictions.csv.")] = None,
    module: Module = None,
    labelled: Annotated[
        bool | None,
        Option(
            "--labelled/--unlabelled",
            help="Whether the first column of a file without a header holds labels.",
        ),
    ] = None,
) -> None:
    """Label new series with a saved model."""
    from tempo_bench.cli.guard import Guard
    from tempo_bench.evaluation.labelling import label_series
    from tempo_bench.util.tables import write_csv
    from tempo_env.util.files import check_writable

    out = out or Path(f"{data.stem}-predictions.csv")
    with Guard(out, file, data, model=module).watching():
        model = saved_model(file, module)
        check_writable(out)
        table = label_series(model, data, labelled=labelled)
    write_csv(out, table)
    print(f"Wrote {len(table)} labels to {out}")
    if ignored := int(table["ignored"].sum()):
        print(f"{ignored} sentinels or stray spikes were read as missing values.")
    if clipped := int((table["clipped"] > 0).sum()):
        print(
            f"{clipped} of these series have values far outside the training data's range, which "
            "were clipped. Are they in the same units?"
        )
