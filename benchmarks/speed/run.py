"""Time Tempo beside its peers: `python benchmarks/speed/run.py [GROUP]...`."""

import importlib
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import track
from tabulate import tabulate
from timing import Row

GROUPS = ["envs", "training", "layers", "running", "tools", "commands"]


def _figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.10g}"


def _cells(row: Row) -> list[str]:
    ratio, target = row.rate / row.peer_rate, ""
    if row.target:
        target = f"{round(row.target, 2):,g}×" + " (missed)" * bool(ratio < row.target)
    versus = [row.peer, f"{ratio:,.{2 if ratio < 100 else 0}f}×" if row.peer else ""]
    return [row.path, f"{_figure(row.rate)} {row.unit}/s", f"{row.peak:.0f}", *versus, target]


def main(groups: Annotated[list[str] | None, typer.Argument(help=" ".join(GROUPS))] = None) -> None:
    table = [
        _cells(row)
        for group in groups or GROUPS
        for row in track(importlib.import_module(group).rows(), group, console=Console(stderr=True))
    ]
    head = ["path", "Tempo", "peak MB", "fastest peer or baseline", "ratio", "target"]
    print(tabulate(table, head, "github", disable_numparse=True))


if __name__ == "__main__":
    typer.run(main)
