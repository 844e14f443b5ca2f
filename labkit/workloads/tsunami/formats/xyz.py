"""Grids as a table of x, y and z, one node a line, in any order."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from labkit.errors import LabError
from labkit.files.table import Table
from labkit.files.text import open_text, reading
from labkit.workloads.tsunami.formats.raster import MAX_NODES_A_SIDE, Raster, sign_of_name

# Coordinates that agree to this many decimals are the same node, whatever arithmetic made them.
_DECIMALS = 8
# A file of more nodes is read a second time, so that only the wanted region is held.
_HELD_NODES = 4_000_000


def open_xyz(path: Path, decimal: str | None) -> Raster:
    with reading(path), open_text(path) as file:
        headings = Table(file, _is_header).names
    names = [headings[column].lower() for column in _named(headings)] or ["x", "y", "z"]
    x, y, count = np.empty(0), np.empty(0), 0
    held: list[np.ndarray] = []
    for nodes in _batches(path, decimal):
        x, y, count = np.union1d(x, nodes[0]), np.union1d(y, nodes[1]), count + len(nodes[0])
        held = [*held, nodes] if count <= _HELD_NODES else []
        if max(len(x), len(y)) > MAX_NODES_A_SIDE:
            break
    if not count:
        raise LabError(
            f"{path} is not a grid: it has no NetCDF, ESRI, GeoClaw or Surfer header, and no "
            "lines of three numbers (x, y, z)."
        )
    if len(x) * len(y) > 10 * count:
        raise LabError(
            f"{path}: its {count:,} points have {len(x):,} different x and {len(y):,} different y, "
            "so they are scattered soundings. Grid them first, for instance with GMT's surface."
        )

    def take(rows: range, columns: np.ndarray) -> np.ndarray:
        values = np.full((len(rows), len(columns)), np.nan)
        for xs, ys, zs in held or _batches(path, decimal):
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


def _named(headings: list[str]) -> list[int]:
    """Which columns hold x, y and z, if the headings tell."""
    names = [re.sub(r"^\W+|\s*[(\[].*", "", heading.lower()) for heading in headings]
    xs, ys = (
        [i for i, name in enumerate(names) if name.startswith(starts)]
        for starts in (("lon", "x", "east"), ("lat", "y", "north"))
    )
    zs = [i for i, name in enumerate(names) if name and i not in xs + ys]
    if len(zs) > 1:
        zs = [i for i in zs if names[i] == "z" or sign_of_name(names[i])]
    return [*xs, *ys, *zs] if len(xs) == len(ys) == len(zs) == 1 else []


def _is_header(headings: list[str], _: bool) -> bool:
    return bool(_named(headings))


def _batches(path: Path, decimal: str | None) -> Iterator[np.ndarray]:
    with reading(path), open_text(path) as file:
        table = Table(file, _is_header, decimal)
        if not table.names and table.width > 3:
            raise LabError(
                f"it has {table.width} columns and no grid's header. If it is a table of nodes, "
                "name its columns on a first line, such as lon, lat and elevation."
            )
        table.width = max(table.width, 3)  # the first node may have no value
        columns = dict(zip("xyz", _named(table.names) or range(3), strict=True))
        for lines, values in table.values(columns, gaps=True):
            nodes = values.T.copy()
            placed, empty = np.isfinite(nodes[:2]).all(axis=0), np.isnan(nodes).all(axis=0)
            if not (placed | empty).all():
                raise LabError(f"line {lines[(placed | empty).argmin()]} has no x or no y.")
            nodes[:2] = nodes[:2].round(_DECIMALS)
            yield nodes[:, placed]
