"""Bringing a user's depths and surface onto the even grid that the kernels need."""

import numpy as np
import xarray as xr
from scipy.interpolate import make_interp_spline

from labkit.errors import LabError
from labkit.workloads.tsunami.bathymetry.coordinates import (
    SAME_NODE,
    SPHERE,
    axes,
    circles_globe,
    east_of,
    spacing,
    upright,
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
    if (missing := ~np.isfinite(grid.to_numpy())).any():
        raise no_data_error("the grid", grid, missing)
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
    values = _interpolated(grid, x, y) if refine > 1 or any(uneven) else grid.to_numpy()
    return xr.DataArray(values, {grid.dims[0]: y, grid.dims[1]: x}, grid.dims), notes


def surface_on(grid: xr.DataArray, surface: xr.DataArray) -> np.ndarray:
    """A surface at the grid's nodes, and zero outside its own extent."""
    surface = upright(surface)
    if surface.dims != grid.dims:
        raise LabError(f"the surface is over {surface.dims}, but the grid is over {grid.dims}.")
    if (missing := ~np.isfinite(surface.to_numpy())).any():
        raise no_data_error("the surface", surface, missing)
    (x, y), (own_x, own_y) = axes(grid), axes(surface)
    if grid.dims == SPHERE:
        x = east_of(x, own_x[0], SAME_NODE * spacing(own_x))
    across = _within(x, own_x) | circles_globe(surface)
    return np.where(np.outer(_within(y, own_y), across), _interpolated(surface, x, y), 0.0)


def _within(nodes: np.ndarray, span: np.ndarray) -> np.ndarray:
    slack = SAME_NODE * spacing(span)
    return (nodes >= span[0] - slack) & (nodes <= span[-1] + slack)


def _interpolated(grid: xr.DataArray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    (own_x, own_y), values = axes(grid), grid.to_numpy()
    if circles_globe(grid):
        own_x, values = np.append(own_x, own_x[0] + 360), np.column_stack([values, values[:, 0]])
    rows = make_interp_spline(own_y, values, k=1)(y)
    return np.ascontiguousarray(make_interp_spline(own_x, rows, k=1, axis=1)(x))
