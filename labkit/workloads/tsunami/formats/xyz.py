"""Grids as a table of x, y and z, one node a line, in any order."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from labkit.errors import LabError
from labkit.files.table import Table
from labkit.files.text import open_text, reading
from labkit.workloads.tsunami.formats.raster import (
    MAX_NODES_A_SIDE,
    METRES,
    Raster,
    name_and_unit,
    sign_of_name,
)

# Coordinates that agree to this many decimals are the same node, whatever arithmetic made them.
_DECIMALS = 8
# A file of more nodes is read a second time, so that only the wanted region is held.
_HELD_NODES = 4_000_000


def open_xyz(path: Path, decimal: str | None) -> Raster:
    with reading(path), open_text(path) as file:
        names, units = _headings(Table(file, _is_header))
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

    across, up = (METRES.get(unit) for unit in units[:2])
    spherical: bool | None
    if across or up or names[0] == "easting":
        spherical, scales = False, (across or up or 1, up or across or 1)
    else:
        angular = names[0].startswith("lon") or units[0].startswith(("deg", "°"))
        spherical, scales = angular or None, (1, 1)
    return Raster(
        x * scales[0],
        y * scales[1],
        take,
        sign_of_name(names[2]),
        spherical=spherical,
        metres_per_unit=METRES.get(units[2], 1.0),
    )


def _headings(table: Table) -> tuple[list[str], list[str]]:
    """The names and units of x, y and z. The units may be on a row of their own."""
    below = table.units + [""] * table.width
    found = [(*name_and_unit(table.names[at]), below[at].lower()) for at in _named(table.names)]
    found = found or [(name, "", "") for name in "xyz"]
    return [name for name, _, _ in found], [unit or other for _, unit, other in found]


def _named(headings: list[str]) -> list[int]:
    """Which columns hold x, y and z, if the headings tell."""
    names = [name_and_unit(heading)[0] for heading in headings]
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
            yield _last_time(table)
            return
        table.width = max(table.width, 3)  # the first node may have no value
        columns = dict(zip("xyz", _named(table.names) or range(3), strict=True))
        for lines, values in table.values(columns, gaps=True):
            nodes = values.T.copy()
            placed, empty = np.isfinite(nodes[:2]).all(axis=0), np.isnan(nodes).all(axis=0)
            if not (placed | empty).all():
                raise LabError(f"line {lines[(placed | empty).argmin()]} has no x or no y.")
            nodes[:2] = nodes[:2].round(_DECIMALS)
            yield nodes[:, placed]


def _last_time(table: Table) -> np.ndarray:
    """The final nodes of GeoClaw's dtopo type 1, which has t, x, y and dz, time after time."""
    counts, last = Counter[float](), list[np.ndarray]()
    for _, values in table.values({"t": 0, "x": 1, "y": 2, "dz": 3}) if table.width == 4 else ():
        counts.update(values[:, 0].tolist())
        last = [part[part[:, 0] == values[-1, 0]] for part in (*last, values)]
    if list(counts) != sorted(counts) or next(iter(counts.values()), 0) < 4:
        raise LabError(
            f"it has {table.width} columns and no grid's header. If it is a table of nodes, "
            "name its columns on a first line, such as lon, lat and elevation."
        )
    if len(set(counts.values())) > 1:
        raise LabError("its times have different numbers of nodes. Is it cut off?")
    nodes = np.concatenate(last)[:, 1:].T
    nodes[:2] = nodes[:2].round(_DECIMALS)
    return nodes
