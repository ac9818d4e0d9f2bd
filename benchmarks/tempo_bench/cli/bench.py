"""Commands that run suites and report on them."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tempo_bench.cli.options import (
    Conditions,
    Presentations,
    TaskFile,
    Test,
    Train,
    Workers,
    assignments,
    own_tasks,
)
from tempo_bench.util.folders import suite_names


def bench(
    suite: Annotated[
        str | None, Argument(help="A suite's name or a TOML file; by default quick.")
    ] = None,
    env: Annotated[list[str] | None, Option(metavar="ID", help="Only these envs.")] = None,
    model: Annotated[
        list[str] | None, Option(metavar="NAME|FILE.py:CLASS", help="Only these models.")
    ] = None,
    seeds: Annotated[int | None, Option(min=1, help="Runs of each model.")] = None,
    presentations: Presentations = None,
    episodes: Annotated[
        int | None, Option(min=1, help="Test episodes; of recordings, at most all.")
    ] = None,
    condition: Conditions = None,
    train: Train = None,
    test: Test = None,
    task: TaskFile = None,
    out: Annotated[Path | None, Option(help="The folder; by default results/SUITE.")] = None,
    workers: Workers = None,
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler.")] = None,
) -> None:
    """Train and score models, then print a table and write results.csv and report.html.

    Running it again does only what is missing.
    """
    from tempo_bench.report.benchmark import summary_text, write_report
    from tempo_bench.results.folder import read_folder, report_lost_models
    from tempo_bench.results.merging import with_published
    from tempo_bench.runner.pools import ClusterPool, LocalPool
    from tempo_bench.runner.run import run_suite
    from tempo_bench.suite import load_suite

    if cluster and workers:
        raise ValueError("--workers counts local processes; with --cluster, scale the cluster")
    if train and not (env or task) and "ideal" in (model or []):
        raise ValueError("recordings have no ideal observer; their yardstick is nearest-neighbour")
    tasks, name = own_tasks(task, train, test), suite or ("recordings" if train else "quick")
    chosen = load_suite(name).narrowed(
        [*(env or []), *tasks],
        model or [],
        assignments(condition),
        seeds=seeds,
        presentations=presentations,
        episodes=episodes,
    )
    folder = out or Path("results", Path(next(iter(tasks), name)).stem)
    suite_file = None if name in suite_names() else Path(name)
    inputs = [path for path in (suite_file, task, train, test) if path]
    with closing(ClusterPool(cluster) if cluster else LocalPool(workers)) as pool:
        summary = run_suite(chosen, folder, pool, tasks, inputs)
        stored = read_folder(folder)
        report_lost_models(folder, stored)
        write_report(with_published(stored), folder, None if cluster else pool)
    print(summary_text(with_published(summary.rows), folder))
    if summary.reused:
        print(f"{summary.reused} stored jobs were reused.")
    if summary.replaced:
        print(
            f"{summary.replaced} earlier rows had other settings, data or source, and have left "
            f"the results. Their runs remain in {folder / 'runs'}."
        )
    print(f"Wrote {folder / 'results.csv'} and {folder / 'report.html'}")
    if failed := sum(row.status != "ok" for row in summary.rows):
        print(f"{failed} of {len(summary.rows)} runs failed.", file=sys.stderr)
        raise Exit(1)


def report(
    folders: Annotated[
        list[str], Argument(metavar="DIR...", help="Results folders, or names of published suites.")
    ],
    out: Annotated[
        Path | None, Option(help="The folder; by default DIR, or results/report for several.")
    ] = None,
    workers: Workers = None,
) -> None:
    """Rebuild a report, or merge several folders into one."""
    from tempo_bench.report.benchmark import summary_text, write_report
    from tempo_bench.results.files import published_beside
    from tempo_bench.results.folder import FILE, read_source, upgrade_folder
    from tempo_bench.results.merging import merge
    from tempo_bench.runner.pools import LocalPool
    from tempo_bench.util import outputs

    sources = {folder: read_source(folder) for folder in folders}
    sources["published"] = published_beside([row for rows in sources.values() for row in rows])
    alone = len(folders) == 1 and Path(folders[0]).is_dir()
    out = out or Path(folders[0] if alone else "results/report")
    rows = merge(sources)
    outputs.check_folder(out, outputs.REPORT, [Path(folder, FILE) for folder in folders])
    if alone and out == Path(folders[0]):
        upgrade_folder(out)
    with closing(LocalPool(workers)) as pool:
        write_report(rows, out, pool)
    print(summary_text(rows), f"Wrote {out / 'report.html'}", sep="\n")
