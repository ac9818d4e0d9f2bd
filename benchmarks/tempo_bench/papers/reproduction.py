"""What `tempo reproduce` does."""

from pathlib import Path

import pandas as pd
from matplotlib import rc_context

from tempo_bench.papers import figures, networks
from tempo_bench.papers.claims import Claim
from tempo_bench.papers.objects import object_claims, speed_tests
from tempo_bench.papers.rnnpb import linear_claims, sinusoid_claims
from tempo_bench.papers.setups import world_figures
from tempo_bench.papers.wall import wall_claims
from tempo_bench.report.page import Page
from tempo_bench.runner.pools import Pool
from tempo_bench.util import outputs
from tempo_bench.util.drawing import STYLE
from tempo_bench.util.tables import write_csv

FULL, QUICK = (20, 1_000_000), (6, 100_000)  # seeds, and presentations


def reproduce_papers(folder: Path, pool: Pool, *, quick: bool = False) -> list[Claim]:
    """Write `claims.csv`, `report.html` and the figures. Trained networks stay in `networks/`."""
    outputs.check_folder(folder, outputs.PAPERS)
    seeds, presentations = QUICK if quick else FULL
    trained = networks.trained(folder / "networks", pool, seeds, presentations)
    speeds, sinusoids = speed_tests(trained), trained[networks.SINUSOIDS]
    claims = [
        *wall_claims(trained["wall"]),
        *object_claims(trained, speeds),
        *linear_claims(seeds),
        *sinusoid_claims(sinusoids),
    ]
    table = pd.DataFrame(claims).assign(presentations=presentations)
    write_csv(folder / "claims.csv", table)

    page = Page(
        "Both papers, reproduced" + " (a quick trial: do not cite it)" * quick,
        f"{seeds} seeds, each trained for {presentations:,} presentations. A claim holds if its "
        "whole 95% interval meets the criterion, and fails if none of it does. The papers give no "
        "thresholds; these are Tempo's readings of their words.",
        folder,
    )
    columns = ["claim", "measured", "criterion", "verdict"]
    page.export("claims", table, table[columns])
    for paper, part in table.groupby("paper", sort=False):
        page.section(f"Claims of {paper}")
        page.table(part[columns])
    with rc_context(STYLE):  # type: ignore[arg-type]
        page.section(
            "Figures of the 2007 paper", "Where the paper shows one network, this is seed 0."
        )
        drawn = [
            *world_figures(),
            *figures.wall_figures(trained["wall"][0]),
            *figures.object_figures(trained["objects"][0], speeds),
        ]
        for number, figure, caption in sorted(drawn, key=lambda entry: entry[0]):
            page.figure(f"figure_{number:02}", figure, f"Figure {number}. {caption}")
        page.section("Sinusoids in PB space")
        caption = "The learnt PBs of 27 sinusoids with seed 0, coloured by each parameter."
        page.figure("pb_space", figures.sinusoid_figure(sinusoids[0]), caption)
    page.write(folder / "report.html", pool)
    return claims
