"""Nsight Compute's `ncu --csv`: its details page, its raw page, and its summaries."""

import re
from collections.abc import Iterator
from itertools import groupby

from labkit.errors import LabError
from labkit.experiment.importers.records import Records, figure_of
from labkit.files.table import Table

HEADER = ("Kernel Name", r"Metric Name|\w+__\w.*")
SOURCE_PAGE = ("Source", "Instructions Executed|Warp Stall Sampling.*")
_IDENTITY = ("id", "process id", "kernel name", "block size", "grid size")
_OURS = {
    "Duration": "time",
    "gpu__time_duration.sum": "time",
    "Registers Per Thread": "registers",
    "launch__registers_per_thread": "registers",
    "Theoretical Occupancy": "occupancy",
    "sm__maximum_warps_per_active_cycle_pct": "occupancy",
    "sm__warps_active.avg.pct_of_peak_sustained_active": "achieved_occupancy",
    "Block Size": "threads_per_block",
    "launch__block_size": "threads_per_block",
    "Grid Size": "blocks",
    "launch__grid_size": "blocks",
}
# ncu picks a prefix for each figure apart, in powers of 1,000.
_PREFIXES = {"n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_SCALED = re.compile(r"([numKMGT]?)(second|s|byte|B|[hH]z|cycle|inst|sector)")

# Which launch it is, and a metric's name, unit and value.
_Reading = tuple[dict[str, str], str, str, float | None]


def read_launches(table: Table, records: Records) -> None:
    for launch, readings in groupby(_readings(table), key=lambda reading: reading[0]):
        config: dict[str, object] = {"kernel": launch["kernel name"]}
        for letter, column in ("b", "block size"), ("g", "grid size"):
            sides = re.findall(r"\d+", launch.get(column, ""))
            config |= {letter + axis: int(side) for axis, side in zip("xyz", sides, strict=False)}
        has_shape, figures = len(config) > 1, {}
        for _, name, unit, value in readings:
            name = _OURS.get(name, name)
            if value is None:
                continue
            if name not in ("threads_per_block", "blocks"):
                unit, scale = _base_unit(unit)
                figures[records.metric(f"{name} ({unit})" if unit else name)] = value * scale
            elif not has_shape:  # older versions give the sizes only among the metrics
                config[name] = int(value)
        if not records.parameters:
            records.start(list(config))
        records.add(dict.fromkeys(records.parameters, "") | config, figures, "ok", "")


def refuse_source_page(table: Table, records: Records) -> None:
    raise LabError("it is ncu's source page, which has no launches. Export --page details or raw")


def _readings(table: Table) -> Iterator[_Reading]:
    names, units = [name.lower() for name in table.names], table.units + [""] * table.width
    for line, cells in table.rows():
        row = dict(zip(names, map(str.strip, cells), strict=True))
        launch = {name: row[name] for name in _IDENTITY if name in row}
        if not (launch["kernel name"] and launch.get("process id", "0")[:1].isdigit()):
            # Files that were joined each have their units. The rest is the program's own output.
            units = units if cells[0] else cells
            continue
        if "metric name" in row:
            value = row.get("metric value") or row.get("average", "")
            found = [(row["metric name"], row.get("metric unit", ""), value)]
        else:
            found = [
                each for each in zip(table.names, units, cells, strict=False) if "__" in each[0]
            ]
        for name, unit, text in found:
            if not name.startswith("device__attribute"):
                yield launch, name, unit, figure_of(table.numbers.read(text, f"line {line}"))


def _base_unit(unit: str) -> tuple[str, float]:
    """The unit without prefixes, but for times in ms, and the factor that brings a value to it."""
    parts, scale = unit.split("/"), 1.0
    for index, part in enumerate(parts):
        if found := _SCALED.fullmatch(part):
            parts[index] = {"second": "s", "B": "byte"}.get(found[2], found[2])
            scale *= _PREFIXES[found[1]] ** (-1 if index else 1)
    return ("ms", scale * 1e3) if parts == ["s"] else ("/".join(parts), scale)
