"""Writes docs/benchmarks.md's table from data/bench.json: `python -m labkit.bench.table PAGE`."""

import json
import re
import sys
from pathlib import Path
from typing import Any

from labkit.folders import DATA

__all__ = ["recorded_rows"]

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
    rows = json.loads((DATA / "bench.json").read_bytes())
    return {row["name"]: row for row in rows if row["ratio"] is not None}


def with_table(page: str) -> str:
    lines = map(_line, recorded_rows().values())
    return _TABLE.sub(lambda _: f"{_HEAD}{''.join(lines)}\n", page, count=1)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(with_table(path.read_text(encoding="utf-8")), encoding="utf-8")
