"""Bringing a user's depths and surface onto the even grid that the kernels need."""

import numpy as np
import xarray as xr

from labkit.devices.callers_arrays import beside, library, on_host
from labkit.errors import LabError
from labkit.workloads.tsunami.bands import over_bands
from labkit.workloads.tsunami.bathymetry.coordinates import (
    SAME_NODE,
    SPHERE,
    axes,
    circles_globe,
    east_of,
    spacing,
    upright,
    values_of,
)
from labkit.workloads.tsunami.bathymetry.grids import check_size, no_data_error

# Cells narrow towards a pole, and the time step with them.
POLAR_LATITUDE = 80.0
MIN_NODES = 3
# Coordinates stored in single precision stray from even by up to this share of a small cell.
_JITTER = 0.1


def even_grid(depth: xr.DataArray, refine: int) -> tuple[xr.DataArray, list[str]]:
    """The depths on evenly spaced nodes, `refine` to each old cell, and notes on what changed."""
    grid, notes = upright(depth), []
    _check_finite("the grid", grid)
    if grid.dims == SPHERE and (polar := np.abs(grid["lat"].to_numpy()) > POLAR_LATITUDE).any():
        grid = grid[~polar]
        notes.append(f"{polar.sum():,} rows beyond latitude ±{POLAR_LATITUDE:g}° were left out.")
    if min(grid.shape) < MIN_NODES:
        size = (
            f"The grid is {grid.shape[1]} × {grid.shape[0]} cells; it needs {MIN_NODES} each way."
        )
        raise LabError(" ".join([*notes, size]))

    old, closed = axes(grid), circles_globe(grid)
    uneven = [
        np.abs(a - np.linspace(a[0], a[-1], len(a))).max() > _JITTER * spacing(a) for a in old
    ]
    if any(uneven):
        notes.append("The unevenly spaced grid was interpolated onto an even one.")
    width, height = ((len(nodes) - 1) * refine + 1 for nodes in old)
    width += (refine - 1) * closed
    check_size(height, width, "Refine less, or crop the grid with a region.")
    x = old[0][0] + np.arange(width) * spacing(old[0]) / refine
    y = np.linspace(old[1][0], old[1][-1], height)
    values = _interpolated(grid, x, y) if refine > 1 or any(uneven) else values_of(grid)
    return xr.DataArray(values, {grid.dims[0]: y, grid.dims[1]: x}, grid.dims), notes


def surface_on(grid: xr.DataArray, surface: xr.DataArray) -> np.ndarray:
    """A surface at the grid's nodes, and zero outside its own extent."""
    surface = upright(surface)
    if surface.dims != grid.dims:
        raise LabError(f"the surface is over {surface.dims}, but the grid is over {grid.dims}.")
    _check_finite("the surface", surface)
    (x, y), (own_x, own_y) = axes(grid), axes(surface)
    if grid.dims == SPHERE:
        x = east_of(x, own_x[0], SAME_NODE * spacing(own_x))
    across = _within(x, own_x) | circles_globe(surface)
    heights = _interpolated(surface, x, y)
    return np.where(beside(heights, np.outer(_within(y, own_y), across)), heights, 0.0)


def _check_finite(name: str, grid: xr.DataArray) -> None:
    values = values_of(grid)

    def is_finite(rows: slice) -> bool:
        return bool(np.isfinite(values[rows]).all())

    if not all(over_bands(is_finite, values.shape, of=library(values))):
        raise no_data_error(name, grid.as_numpy(), ~on_host(np.isfinite(values)))


def _within(nodes: np.ndarray, span: np.ndarray) -> np.ndarray:
    slack = SAME_NODE * spacing(span)
    return (nodes >= span[0] - slack) & (nodes <= span[-1] + slack)


def _interpolated(grid: xr.DataArray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    (own_x, own_y), values = axes(grid), values_of(grid)
    if circles_globe(grid):
        own_x, values = np.append(own_x, own_x[0] + 360), np.column_stack([values, values[:, 0]])
    for axis, (own, wanted) in enumerate([(own_y, y), (own_x, x)]):
        below = np.clip(np.searchsorted(own, wanted) - 1, 0, len(own) - 2)
        shares = np.expand_dims((wanted - own[below]) / (own[below + 1] - own[below]), 1 - axis)
        below, shares = beside(values, below), beside(values, shares)
        values = values.take(below, axis) * (1 - shares) + values.take(below + 1, axis) * shares
    return values
