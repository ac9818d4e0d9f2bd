"""Commands that look inside networks."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tempo_bench.cli.options import (
    Conditions,
    Module,
    TaskFile,
    Test,
    Train,
    Workers,
    assignments,
    one_task,
    own_tasks,
    saved_model,
)


def analyze(
    file: Annotated[Path, Argument(help="A saved model.")],
    out: Annotated[Path | None, Option(help="The page; by default FILE with .html.")] = None,
    env: Annotated[str | None, Option(metavar="ID", help="By default, the model's own.")] = None,
    train: Train = None,
    test: Test = None,
    task: TaskFile = None,
    condition: Conditions = None,
    module: Module = None,
) -> None:
    """Write one page that shows how a saved model does its job."""
    from tempo_bench.cli.guard import Guard
    from tempo_bench.report.model_page import write_analysis
    from tempo_env.registry import get_task, split_for
    from tempo_env.util.files import check_writable

    out = out or file.with_suffix(".html")
    with Guard(out, file, task, train, test, model=module).watching():
        model = saved_model(file, module)
    tasks = own_tasks(task, train, test)
    source = one_task(env, tasks) if env or tasks else model.record.task.rebuild()
    analysed = get_task(source, **assignments(condition))
    split_for(source, "test")  # refuses an env that was made for another split
    check_writable(out)
    write_analysis(model, analysed, out, file.name)
    print(f"Wrote {out}")


def reproduce(
    out: Annotated[Path, Option(help="The folder.")] = Path("results/papers"),
    quick: Annotated[
        bool, Option("--quick", help="A trial: fewer seeds, a tenth of the training.")
    ] = False,
    workers: Workers = None,
) -> None:
    """Redraw the 2007 paper's figures, and test both papers' claims.

    Running it again does only what is missing.
    """
    from tempo_bench.papers.reproduction import reproduce_papers
    from tempo_bench.runner.pools import LocalPool

    with closing(LocalPool(workers)) as pool:
        claims = reproduce_papers(out, pool, quick=quick)
    for claim in claims:
        print(f"{claim.verdict:<8} {claim.claim}\n{'':<8} {claim.measured}")
    print(f"Wrote {out / 'claims.csv'} and {out / 'report.html'}")
