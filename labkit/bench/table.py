"""Writes the table in docs/benchmarks.md from data/bench: `python -m labkit.bench.table PAGE`."""

import json
import re
import sys
from pathlib import Path
from typing import Any

from labkit.folders import DATA

_TABLE = re.compile(r"^\| Benchmark \|.*?\n\n", re.MULTILINE | re.DOTALL)
_HEAD = (
    "| Benchmark | labkit | Baseline | Ratio | The baseline is | On |\n|---|--:|--:|--:|---|---|\n"
)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 1e3 else f"{value:.3g}"


def _line(row: dict[str, Any]) -> str:
    ratio = "wrong output" if row["wrong"] else f"**{_figure(row['ratio'])}**"
    ours, baseline = f"{_figure(row['ours'])} {row['unit']}", _figure(row["baseline"])
    cells = f"`{row['name']}`", ours, baseline, ratio, row["against"], row["device"]
    return f"| {' | '.join(cells)} |\n"


def recorded_rows() -> dict[str, dict[str, Any]]:
    """What `labkit bench --json` printed for each benchmark that ran, by name."""
    runs = [json.loads(path.read_bytes()) for path in sorted((DATA / "bench").glob("*.json"))]
    return {row["name"]: row for run in runs for row in run if row["ratio"] is not None}


def with_table(page: str) -> str:
    lines = map(_line, recorded_rows().values())
    return _TABLE.sub(lambda _: f"{_HEAD}{''.join(lines)}\n", page, count=1)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(with_table(path.read_text(encoding="utf-8")), encoding="utf-8")
