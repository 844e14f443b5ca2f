"""labkit explain."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from labkit.api.explaining import explain
from labkit.api.loading import read_as
from labkit.commands import common


def command(
    file: Annotated[Path, typer.Argument(help="labkit's results, Kernel Tuner's, T4 or CSV.")],
    assignments: common.Assignments = None,
    metric: Annotated[str | None, typer.Option(help="What to explain. [default: time]")] = None,
    decimal: common.Decimal = None,
    json: common.Json = False,
) -> None:
    """Find what accounts for the variance of a metric."""
    found = explain(read_as(file, metric, decimal), common.selection(assignments), metric=metric)
    if json:
        common.print_json(
            {
                "factors": [asdict(factor) for factor in found.factors],
                "metric": found.objective.name,
                "explained": found.explained,
                "sentences": found.sentences,
                "axes": found.axes,
                "origin": found.header.origin,
                "device": found.header.device.name,
            }
        )
        return
    print(f"{found.header.experiment}, {found.header.provenance}.\n{found}")
    if found.factors:
        print()
        rows = ((factor.name, f"{factor.share:.1%}") for factor in found.factors)
        common.print_table(["factor", "share alone"], rows)
