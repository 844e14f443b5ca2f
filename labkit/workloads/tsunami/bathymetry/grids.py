"""Reading bathymetry: cropping it, and settling its sign and its gaps."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import xarray as xr
from scipy import ndimage

from labkit.errors import LabError, unknown
from labkit.files.paths import user_path
from labkit.workloads.tsunami.bathymetry.coordinates import PLANE, SPHERE, extent, select
from labkit.workloads.tsunami.formats import open_raster
from labkit.workloads.tsunami.formats.raster import Raster

MAX_CELLS = 400_000_000
# No sea is deeper and no mountain higher, so anything beyond is a fill value.
_EARTHLY_M = 12_000
# A common fill value, and also a real depth in the trenches.
_AMBIGUOUS_M = 9999
_TRENCH_M = 7000
# How many times one volume, of land or of sea, must exceed the other to count as evidence.
_LOPSIDED = 5
_OCEANIC_M = 1000
_CHOICES = {
    "positive": ("up", "down"),
    "coordinates": ("degrees", "metres"),
    "no_data": ("land", "nearest"),
}


def read_grid(
    path: str | PathLike[str],
    *,
    region: Sequence[float] | None = None,
    positive: str | None = None,
    no_data: str | None = None,
    coordinates: str | None = None,
    variable: str | None = None,
    decimal: str | None = None,
) -> xr.DataArray:
    """Depths in metres, positive down, over rising (lat, lon) or (y, x).

    `region` is west, east, south, north, and may cross the date line. The rest settle what a file
    leaves open: whether its values are `positive` "up" or "down", whether `no_data` cells become
    "land" or take the "nearest" value, whether its `coordinates` are "degrees" or "metres",
    which NetCDF `variable` to read, and whether the `decimal` mark in text is "." or ",".
    """
    given = {"positive": positive, "no_data": no_data, "coordinates": coordinates}
    for option, value in given.items():
        if value is not None and value not in _CHOICES[option]:
            raise unknown(f"value of {option}", value, _CHOICES[option])
    path = user_path(path)
    raster = open_raster(path, variable, decimal)
    grid = _cropped(path, raster, region, coordinates)
    values = grid.to_numpy()
    missing = _missing(values, raster)
    if missing.all() or (missing.any() and no_data is None):
        raise no_data_error(str(path), grid, missing)
    values *= raster.metres_per_unit
    if (positive or _sign(path, raster, values[~missing])) == "up":
        values *= -1
    if no_data == "nearest" and missing.any():
        nearest = ndimage.distance_transform_edt(
            missing, return_distances=False, return_indices=True
        )
        values[...] = values[tuple(nearest)]
    else:
        values[missing] = 0
    return grid.rename("depth").assign_attrs(units="m", positive="down")


def read_surface(
    path: str | PathLike[str], *, coordinates: str | None = None, decimal: str | None = None
) -> xr.DataArray:
    """An initial surface in metres, positive up, from any grid format. No-data cells are calm.

    Of GeoClaw's dtopo files, the last time is taken.
    """
    grid = read_grid(
        path, positive="down", no_data="land", coordinates=coordinates, decimal=decimal
    )
    return grid.rename("surface").assign_attrs(positive="up")


def no_data_error(name: str, grid: xr.DataArray, missing: np.ndarray) -> LabError:
    first = grid[np.unravel_index(missing.argmax(), missing.shape)]
    y, x = (float(first[axis]) for axis in grid.dims)
    return LabError(
        f"{name} has no data in {np.count_nonzero(missing):,} of {missing.size:,} cells, first at "
        f"({x:g}, {y:g}), which holds {float(first):g}. Crop them off with a region, or set "
        "no_data (--no-data) to land or nearest."
    )


def check_size(rows: int, columns: int, remedy: str) -> None:
    if rows * columns > MAX_CELLS:
        raise LabError(f"{columns:,} × {rows:,} cells is over the limit of {MAX_CELLS:,}. {remedy}")


def _cropped(
    path: Path, raster: Raster, region: Sequence[float] | None, coordinates: str | None
) -> xr.DataArray:
    on_earth = np.abs(raster.y).max() <= 90.001 and np.abs(raster.x).max() <= 720
    spherical = raster.spherical if coordinates is None else coordinates == "degrees"
    spherical = bool(on_earth if spherical is None else spherical)
    covered = extent(raster.x, raster.y, spherical)
    if spherical and not on_earth:
        raise LabError(f"{path} covers {covered}, which cannot be degrees. Are x and y swapped?")
    across = up = None
    if region is not None:
        if len(region) != 4 or not np.isfinite(region).all() or not region[2] < region[3]:
            raise LabError(f"the region {tuple(region)} is not west, east, south, north.")
        across, up = (region[0], region[1]), (region[2], region[3])
    (columns, x), (rows, y) = select(raster.x, across, spherical), select(raster.y, up, False)
    if min(len(x), len(y)) < 2:
        raise LabError(f"the region {region} misses {path}, which covers {covered}.")
    check_size(len(y), len(x), "Crop the grid with a region.")
    stored = np.sort(columns)
    values = raster.take(range(rows.min(), rows.max() + 1), stored)
    values = values[np.ix_(rows - rows.min(), np.searchsorted(stored, columns))].astype(float)
    dims = SPHERE if spherical else PLANE
    return xr.DataArray(values, {dims[0]: y, dims[1]: x}, dims)


def _missing(values: np.ndarray, raster: Raster) -> np.ndarray:
    size = np.abs(values) * raster.metres_per_unit
    ambiguous = np.abs(values) == _AMBIGUOUS_M
    missing = ~(size <= _EARTHLY_M) | (values == raster.no_data) | ambiguous
    if ambiguous.any():
        beside_trench = ndimage.maximum_filter(~missing & (size > _TRENCH_M), 3)
        missing &= ~(ambiguous & beside_trench)
    return missing


def _sign(path: Path, raster: Raster, values: np.ndarray) -> str:
    """Trust a sign that is stated, follow a convention that the values allow, or see an ocean."""
    if raster.stated and raster.positive:
        return raster.positive
    below, above = -values[values < 0].sum(), values[values > 0].sum()
    looks = "up" if below > _LOPSIDED * above else "down" if above > _LOPSIDED * below else None
    if raster.positive and looks in (None, raster.positive):
        return raster.positive
    if not raster.positive and looks == "up" and (values.min() < -_OCEANIC_M or above == 0):
        return "up"
    doubt = (
        f"its format or names suggest positive {raster.positive}, which makes nearly all of it land"
        if raster.positive
        else "it does not say which way is positive"
    )
    raise LabError(
        f"the sign of depth in {path} is unclear: its values run from {values.min():g} to "
        f"{values.max():g}, and {doubt}. Set positive (--positive) to up if they are heights, or "
        "to down if they are depths."
    )
