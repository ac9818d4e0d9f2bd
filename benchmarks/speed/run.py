"""Time Tempo beside its peers: `python benchmarks/speed/run.py [GROUP]...`."""

import importlib
from typing import Annotated

import typer
from tabulate import tabulate

GROUPS = ["envs", "training"]


def main(groups: Annotated[list[str] | None, typer.Argument(help=str(GROUPS))] = None) -> None:
    table = []
    for group in groups or GROUPS:
        for row in importlib.import_module(group).rows():
            ratio = row.rate / row.peer_rate
            target = "" if row.target is None else f"{row.target:g}×"
            missed = " (missed)" if row.target and ratio < row.target else ""
            rates = [f"{row.rate:,.0f} {row.unit}/s", row.peer, f"{row.peer_rate:,.0f}"]
            table.append([row.path, *rates, f"{ratio:,.2f}×", target + missed])
    print(tabulate(table, ["path", "Tempo", "fastest peer", "peer", "ratio", "target"], "github"))


if __name__ == "__main__":
    typer.run(main)
