"""labkit export."""

from pathlib import Path
from typing import Annotated

import typer

from labkit.api.loading import export, read_as, results_of
from labkit.commands import common


def command(
    file: Annotated[Path, typer.Argument(help="labkit's results, another tool's, or a CSV log.")],
    out: Annotated[
        Path, typer.Option(help="A new .csv, .json (T4) or .jsonl file; add .gz to compress.")
    ],
    assignments: common.Assignments = None,
    decimal: common.Decimal = None,
    json: common.Json = False,
) -> None:
    """Write results as CSV, T4 or labkit's own format."""
    results = results_of(read_as(file, None, decimal), common.selection(assignments))
    export(results, out)
    if json:
        common.print_json({"trials": len(results), "out": str(out)})
    else:
        print(f"Wrote {len(results):,} trials to {out}.")
