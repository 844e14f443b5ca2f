"""labkit compare."""

from pathlib import Path
from typing import Annotated

import typer

from labkit.analysis.comparison import TOLERANCE
from labkit.api.explaining import compare
from labkit.api.loading import read_as
from labkit.commands import common, judging


def command(
    before: Path,
    after: Path,
    assignments: common.Assignments = None,
    metric: Annotated[str | None, typer.Option(help="What to compare. [default: time]")] = None,
    direction: judging.Direction = None,
    tolerance: Annotated[
        float, typer.Option(help="The least change that counts, as a share.")
    ] = TOLERANCE,
    decimal: common.Decimal = None,
    json: common.Json = False,
) -> None:
    """Find what got faster or slower between two files, beyond noise."""
    selection = common.selection(assignments)
    old, new = (read_as(each, metric, decimal) for each in (before, after))
    found = compare(old, new, selection, metric=metric, direction=direction, tolerance=tolerance)
    if not json:
        print(found)
        return

    def listed(*verdicts: str) -> list[dict[str, object]]:
        rows = found.frame[found.frame["verdict"].isin(verdicts)]
        configs = rows[found.parameters].to_dict("records")
        figures = rows.drop(columns=found.parameters).to_dict("records")
        return [{"config": a, **b} for a, b in zip(configs, figures, strict=True)]

    common.print_json(
        {
            "metric": found.objective.name,
            "unit": found.objective.unit,
            **found.counts,
            "only_before": found.only_before,
            "only_after": found.only_after,
            "changes": listed("better", "worse", "fixed", "broken"),
            "uncertain_changes": listed("uncertain"),
        }
    )
