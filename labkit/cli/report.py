"""labkit report."""

from pathlib import Path
from typing import Annotated

import typer

from labkit.api.reporting import report
from labkit.commands import common


def command(
    files: Annotated[
        list[Path], typer.Argument(help="labkit's results, another tool's, or a CSV log.")
    ],
    out: Annotated[Path, typer.Option(help="The HTML file to write.")],
    metric: Annotated[str | None, typer.Option(help="What to explain. [default: time]")] = None,
    decimal: common.Decimal = None,
    json: common.Json = False,
) -> None:
    """Write one HTML page, with heatmaps and explanations, that works offline."""
    report(files, out, metric=metric, decimal=decimal)
    if json:
        common.print_json({"out": str(out)})
    else:
        print(f"Wrote {out}.")
