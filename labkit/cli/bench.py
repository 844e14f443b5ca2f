"""labkit bench."""

import sys
from dataclasses import asdict
from typing import Annotated, Any

import typer

from labkit.bench import run_benchmarks
from labkit.cli import common
from labkit.devices import find_device

_COLUMNS = ("name", "ours", "baseline", "unit", "ratio", "against", "device")


def command(
    names: Annotated[list[str] | None, typer.Argument(help="By default, all of them.")] = None,
    device: common.DeviceName = None,
    json: common.Json = False,
) -> None:
    """Run benchmarks beside their baselines. A ratio above 1 is in labkit's favour."""
    if device:
        find_device(device)
    rows: list[dict[str, Any]] = []
    for name, outcome in run_benchmarks(names or [], device):
        if isinstance(outcome, str):
            rows.append({**dict.fromkeys(_COLUMNS), "name": name, "skipped": outcome})
            print(f"{name} was skipped: {outcome}", file=sys.stderr)
        else:
            rows.append({"name": name, "ratio": outcome.ratio, **asdict(outcome)})
            verdict = f"WRONG: {outcome.wrong}" if outcome.wrong else f"{outcome.ratio:.3g}×"
            print(f"{name}: {verdict}", file=sys.stderr)
    if json:
        common.print_json(rows)
    elif ran := [row for row in rows if "skipped" not in row]:
        common.print_table(_COLUMNS, ([row[column] for column in _COLUMNS] for row in ran))
    if any(row.get("wrong") for row in rows):
        raise typer.Exit(1)
