"""Commands that look inside networks."""

from collections.abc import Sequence
from contextlib import closing
from itertools import cycle
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tempo_bench.cli.options import (
    Conditions,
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
    other: Annotated[Path | None, Argument(help="A second one, to compare it with.")] = None,
    out: Annotated[
        Path | None, Option(help="The page; by default FILE.html, or FILE-vs-OTHER.html.")
    ] = None,
    env: Annotated[str | None, Option(metavar="ID", help="By default, the model's own.")] = None,
    train: Train = None,
    test: Test = None,
    task: TaskFile = None,
    condition: Conditions = None,
    module: Annotated[
        list[str] | None,
        Option(metavar="FILE.py:CLASS", help="A saved outside module's class; twice for two."),
    ] = None,
) -> None:
    """Write one page that shows how a saved model does its job, or how two differ."""
    from tempo_bench.cli.guard import Guard
    from tempo_bench.report.comparison_page import write_comparison
    from tempo_bench.report.model_page import write_analysis
    from tempo_env.registry import get_task, split_for
    from tempo_env.util.files import check_writable

    files = [file, other] if other else [file]
    out = out or file.with_name("-vs-".join(path.stem for path in files) + ".html")
    Guard(out, *files, task, train, test)  # before any file is read
    models = []
    for path, spec in zip(files, _module_of_each(files, module or []), strict=True):
        with Guard(out, model=spec).watching():
            models.append(saved_model(path, spec))
    tasks, conditions = own_tasks(task, train, test), assignments(condition)
    source = one_task(env, tasks) if env or tasks else None
    if source is not None:
        split_for(source, "test")  # refuses an env that was made for another split
    check_writable(out)
    if other:
        write_comparison(models[0], models[1], source, out, (str(file), str(other)), **conditions)
    else:
        analysed = get_task(source or models[0].record.task.rebuild(), **conditions)
        write_analysis(models[0], analysed, out, file.name)
    print(f"Wrote {out}")


def _module_of_each(files: list[Path], modules: list[str]) -> Sequence[str | None]:
    """Share out the --module options, in order, among the files that hold outside modules."""
    from tempo_models.base import storage

    if len(modules) == len(files):
        return modules
    outside = [i for i, file in enumerate(files) if storage.read(file)[0].get("module")]
    if len(modules) > len(outside):
        raise ValueError(
            f"--module is given {len(modules)} time(s), for {len(outside)} outside module(s); "
            "a model of the zoo takes no --module"
        )
    module_of = dict(zip(outside, cycle(modules), strict=False))  # one may serve both files
    return [module_of.get(i) for i in range(len(files))]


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
