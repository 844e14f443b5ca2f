"""Gauges: where they are among the cells, and the first crest of a record."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from labkit.devices.callers_arrays import on_host
from labkit.errors import LabError
from labkit.workloads.tsunami.bathymetry.coordinates import (
    SAME_NODE,
    SPHERE,
    axes,
    circles_globe,
    east_of,
    extent,
    spacing,
)

MAX_GAUGES = 10_000


@dataclass(frozen=True, eq=False)
class Stations:
    """Each gauge's four surrounding cells, as (row, column), and the weight of each."""

    cells: np.ndarray
    weights: np.ndarray

    def blend(self, traces: np.ndarray) -> np.ndarray:
        """One record a gauge, from one record for each of `cells`."""
        by_corner = traces.reshape(*self.weights.shape, traces.shape[1])
        return np.einsum("gc,gct->gt", self.weights, by_corner)


def gauge_places(gauges: Sequence[Sequence[float]]) -> np.ndarray:
    """The gauges as an array of (x, y)."""
    if len(gauges) > MAX_GAUGES:
        raise LabError(f"{len(gauges):,} gauges is over the limit of {MAX_GAUGES:,}.")
    for gauge in gauges:
        if np.shape(gauge) != (2,) or not np.isfinite(gauge).all():
            raise LabError(f"each gauge is a pair of numbers, (lon, lat) or (x, y), not {gauge!r}.")
    return np.array(gauges, float).reshape(-1, 2)


def locate(places: np.ndarray, grid: xr.DataArray, depth: np.ndarray) -> Stations:
    """Interpolate each gauge between the nodes around it at which `depth` is above zero."""
    cells, weights = np.zeros((len(places), 4, 2), int), np.zeros((len(places), 4))
    for index, place in enumerate(places):
        row, column = _position(place, grid)
        rows, columns = (
            math.floor(row) + np.array([0, 0, 1, 1]),
            math.floor(column) + np.arange(4) % 2,
        )
        shares = (1 - np.abs(rows - row)) * (1 - np.abs(columns - column))
        rows, columns = rows % depth.shape[0], columns % depth.shape[1]
        nearest = rows[shares.argmax()], columns[shares.argmax()]
        if not depth[nearest] > 0:
            raise _on_land(place, grid.as_numpy(), on_host(depth > 0), nearest)
        shares *= on_host(depth[rows, columns] > 0)
        cells[index], weights[index] = np.column_stack([rows, columns]), shares / shares.sum()
    return Stations(cells.reshape(-1, 2), weights)


def _position(place: np.ndarray, grid: xr.DataArray) -> tuple[float, float]:
    """The fractional row and column."""
    (x, y), spherical = axes(grid), grid.dims == SPHERE
    east = east_of(place[0], x[0], SAME_NODE * spacing(x)) if spherical else place[0]
    position = np.array([(place[1] - y[0]) / spacing(y), (east - x[0]) / spacing(x)])
    last = np.array([len(y) - 1, len(x) - 1 + circles_globe(grid)])
    if (position < -SAME_NODE).any() or (position > last + SAME_NODE).any():
        raise LabError(
            f"the gauge at ({place[0]:g}, {place[1]:g}) is off the grid, which covers "
            f"{extent(x, y, spherical)}. A gauge is given as {grid.dims[1]}, {grid.dims[0]}."
        )
    row, column = np.clip(position, 0, last)
    return row, column


def _on_land(
    place: np.ndarray, grid: xr.DataArray, wet: np.ndarray, cell: tuple[int, int]
) -> LabError:
    (x, y), depth = axes(grid), float(grid[cell])
    rows, columns = np.nonzero(wet)
    closest = np.hypot(rows - cell[0], columns - cell[1]).argmin()
    why = (
        f"is in {depth:.3g} m of water, which is under min_depth and so counts as land"
        if depth > 0
        else f"is on land, {abs(depth):.0f} m above the sea"
    )
    return LabError(
        f"the gauge at ({place[0]:g}, {place[1]:g}) {why}. The nearest open water is at "
        f"({x[columns[closest]]:g}, {y[rows[closest]]:g})."
    )


def first_crest(times: np.ndarray, heights: np.ndarray) -> tuple[float, float]:
    """The height and time of the first wave's top; (0, NaN) if the sea never rises.

    The first wave lasts from when the record first passes a third of its highest value until it
    next falls below zero.
    """
    if not heights.max() > 0:
        return 0.0, math.nan
    start = int(np.argmax(heights > heights.max() / 3))
    length = int(np.argmax(np.append(heights[start:] < 0, True)))
    top = start + int(heights[start : start + length].argmax())
    return float(heights[top]), float(times[top])
