"""Grids as a table of x, y and z, one node a line, in any order."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from labkit.errors import LabError
from labkit.workloads.tsunami.formats.raster import MAX_NODES_A_SIDE, Raster, sign_of_name
from labkit.workloads.tsunami.formats.tables import (
    Layout,
    fields,
    find_layout,
    is_number,
    plain_name,
)

_BATCH_LINES = 2**18
# Coordinates that agree to this many decimals are the same node, whatever arithmetic made them.
_DECIMALS = 8
# What R, spreadsheets and databases write for no value.
_ABSENT = re.compile(r"|#?N/?A|n/a|NULL|null|None|#[A-Z/0]+[!?]")


def open_xyz(path: Path) -> Raster:
    layout = find_layout(path, _is_node)
    # Above the first sound node, a damaged one would pass for a title.
    damaged = find_layout(path, _is_damaged_node)
    if damaged and (layout is None or damaged.first < layout.first):
        raise LabError(
            f"{path}, line {damaged.first + 1}: {damaged.lines[damaged.first].strip()[:60]!r} is "
            "not three plain numbers. Mend it, or begin it with # if it is a remark."
        )
    if layout is None:
        raise LabError(
            f"{path} is not a grid: it has no NetCDF, ESRI, GeoClaw or Surfer header, and no "
            "lines of three numbers (x, y, z)."
        )
    order, names = _columns(path, layout)
    x, y, count = np.empty(0), np.empty(0), 0
    for nodes in _batches(path, layout, order):
        x, y, count = np.union1d(x, nodes[0]), np.union1d(y, nodes[1]), count + len(nodes[0])
        if max(len(x), len(y)) > MAX_NODES_A_SIDE:
            break
    if len(x) * len(y) > 10 * count:
        raise LabError(
            f"{path}: its {count:,} points have {len(x):,} different x and {len(y):,} different y, "
            "so they are scattered soundings. Grid them first, for instance with GMT's surface."
        )

    def take(rows: range, columns: np.ndarray) -> np.ndarray:
        values = np.full((len(rows), len(columns)), np.nan)
        for xs, ys, zs in _batches(path, layout, order):
            row, column = y.searchsorted(np.asarray(ys)), x.searchsorted(np.asarray(xs))
            keep = (row >= rows.start) & (row < rows.stop) & np.isin(column, columns)
            at, zs = (row[keep] - rows.start, np.searchsorted(columns, column[keep])), zs[keep]
            earlier = values[at]
            values[at] = zs
            clash = (np.abs(earlier - zs) > 0) | (np.abs(values[at] - zs) > 0)
            if clash.any():
                place = f"({xs[keep][clash][0]:g}, {ys[keep][clash][0]:g})"
                raise LabError(f"{path} gives two different values at {place}. Keep one.")
        return values

    spherical = True if names[0].startswith("lon") else None
    return Raster(x, y, take, sign_of_name(names[2]), spherical=spherical)


def _is_node(words: list[str]) -> bool:
    """Two coordinates and a value, which may be absent, and perhaps a few more columns."""
    numbers, filled = sum(map(is_number, words)), sum(not _ABSENT.fullmatch(w) for w in words)
    return len(words) >= 3 and (numbers == filled == 2 or numbers > max(2, filled / 2))


def _is_damaged_node(words: list[str]) -> bool:
    """Two numbers, and a third with a mark or a word stuck to it."""
    figures = sum(bool(re.search(r"\d", word)) for word in words)
    return len(words) == figures == 3 and sum(map(is_number, words)) == 2 and words[0][0] != "#"


def _columns(path: Path, layout: Layout) -> tuple[list[int], list[str]]:
    """Which columns hold x, y and z, and their names. A row of units may follow the header."""
    first = fields(layout.lines[layout.first], layout.separator)
    width = max(3, *(index + 1 for index, word in enumerate(first) if word))
    above = [line.lstrip("#% ") for line in layout.lines[: layout.first] if line.strip()]
    for line in reversed(above[-2:]):
        names = [plain_name(word) for word in fields(line, layout.separator)]
        xs, ys = (
            [i for i, name in enumerate(names) if name.startswith(starts)]
            for starts in (("lon", "x", "east"), ("lat", "y", "north"))
        )
        zs = [i for i, name in enumerate(names) if name and i not in xs + ys]
        if len(zs) > 1:
            zs = [i for i in zs if names[i] == "z" or sign_of_name(names[i])]
        if len(xs) == len(ys) == len(zs) == 1 and not any(names[width:]):
            return [*xs, *ys, *zs], [names[i] for i in xs + ys + zs]
    if width > 3:
        raise LabError(
            f"{path} has {width} columns and no grid's header. If it is a table of nodes, name its "
            "columns on a first line, such as lon, lat and elevation."
        )
    return [0, 1, 2], ["x", "y", "z"]


def _batches(path: Path, layout: Layout, order: list[int]) -> Iterator[np.ndarray]:
    sample = "".join(layout.lines[layout.first :])
    comma_is_decimal = layout.separator != "," and re.search(r"\d,\d", sample)
    try:
        with pd.read_csv(
            path,
            sep=layout.separator or r"\s+",
            decimal="," if comma_is_decimal else ".",
            skiprows=layout.first,
            header=None,
            names=range(len(fields(layout.lines[layout.first], layout.separator))),
            dtype=dict.fromkeys(order, float),
            comment="#",
            skipinitialspace=True,
            encoding_errors="replace",
            chunksize=_BATCH_LINES,
        ) as reader:
            for table in reader:
                nodes = table[order].dropna(how="all").to_numpy(copy=True).T
                if not np.isfinite(nodes[:2]).all():
                    raise ValueError("a line has no x or no y")
                nodes[:2] = nodes[:2].round(_DECIMALS)
                yield nodes
    except ValueError as error:
        raise LabError(
            f"{path}: each line must be x, y and z, but {str(error).strip()}."
        ) from error
