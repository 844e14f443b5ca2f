"""labkit bench."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from labkit.bench.running import run_benchmarks
from labkit.commands import common
from labkit.devices import find_device
from labkit.errors import LabError

_COLUMNS = ("name", "ours", "baseline", "unit", "ratio", "against", "device")


def command(
    names: Annotated[list[str] | None, typer.Argument(help="By default, all of them.")] = None,
    device: common.DeviceName = None,
    t1: Annotated[Path | None, typer.Option(help="A T1 file for sweep-compiled to sweep.")] = None,
    json: common.Json = False,
) -> None:
    """Run benchmarks beside their baselines. A ratio above 1 is in labkit's favour."""
    if device:
        find_device(device)
    rows: list[dict[str, Any]] = []
    for name, outcome in run_benchmarks(names or [], device, t1):
        if isinstance(outcome, Exception):
            fate = "skipped" if isinstance(outcome, LabError) else "failed"
            why = str(outcome) if fate == "skipped" else repr(outcome)
            rows.append({**dict.fromkeys(_COLUMNS), "name": name, fate: why})
            print(f"{name} {fate}: {why}", file=sys.stderr)
        else:
            rows.append({"name": name, "ratio": outcome.ratio, **asdict(outcome)})
            verdict = f"WRONG: {outcome.wrong}" if outcome.wrong else f"{outcome.ratio:.3g}×"
            print(f"{name}: {verdict}", file=sys.stderr)
    if json:
        common.print_json(rows)
    elif ran := [row for row in rows if row["ratio"] is not None]:
        common.print_table(_COLUMNS, ([row[column] for column in _COLUMNS] for row in ran))
    if any(row.get("wrong") or row.get("failed") for row in rows):
        raise typer.Exit(1)
