"""NetCDF grids: CF and COARDS (ETOPO, GEBCO, GMT), MOST's, and GMT 3's flat layout."""

from pathlib import Path

import numpy as np
import xarray as xr

from labkit.errors import LabError, unknown
from labkit.workloads.tsunami.formats.netcdf3 import is_cut_off
from labkit.workloads.tsunami.formats.raster import METRES, Raster, sign_of_name

SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")


def open_netcdf(path: Path, variable: str | None) -> Raster:
    with path.open("rb") as file:
        if file.peek(3).startswith(b"CDF") and is_cut_off(file):
            raise LabError(
                f"{path} starts like NetCDF, but is cut off: it is shorter than its header "
                "promises. Download or copy it again."
            )
    with _open(path) as dataset:
        if {"x_range", "y_range", "dimension", "z"} <= set(dataset.variables):
            return _flat(path, dataset)
        field = _field(path, dataset, variable)
        y, x = _axes(path, dataset, field)
        described = f"{x.name} {x.attrs.get('units')} {x.attrs.get('long_name')}".lower()
        angular = "lon" in described or "degree" in described
        scale = None if angular else METRES.get(str(x.attrs.get("units")).lower())
        nodes = [axis.to_numpy().astype(float) * (scale or 1) for axis in (x, y)]

    def take(rows: range, columns: np.ndarray) -> np.ndarray:
        with _open(path) as dataset:
            band = dataset[field.name].squeeze().isel({y.dims[0]: slice(rows.start, rows.stop)})
            # Slices, since NetCDF reads a list of indices one by one.
            runs = np.split(columns, np.flatnonzero(np.diff(columns) > 1) + 1)
            parts = [band.isel({x.dims[0]: slice(run[0], run[-1] + 1)}) for run in runs]
            return np.hstack([part.load().transpose(*y.dims, *x.dims).data for part in parts])

    stated = str(field.attrs.get("positive", "")).lower()
    if stated not in ("up", "down"):
        stated = sign_of_name(str(field.attrs.get("standard_name"))) or ""
    hinted = sign_of_name(str(field.name)) or sign_of_name(str(field.attrs.get("long_name")))
    return Raster(
        nodes[0],
        nodes[1],
        take,
        positive=stated or hinted,
        stated=bool(stated),
        spherical=True if angular else False if scale else None,
        metres_per_unit=METRES.get(str(field.attrs.get("units")).lower(), 1.0),
    )


def _open(path: Path) -> xr.Dataset:
    try:
        return xr.open_dataset(path, decode_times=False, decode_timedelta=False)
    except (OSError, ValueError) as error:
        raise LabError(f"{path} starts like NetCDF, but cannot be read: {error}") from error


def _field(path: Path, dataset: xr.Dataset, variable: str | None) -> xr.DataArray:
    fields = {str(name): field.squeeze() for name, field in dataset.data_vars.items()}
    fields = {name: field for name, field in fields.items() if field.ndim == 2}
    if not fields:
        raise LabError(f"{path} has no variable with two dimensions, so it is not a grid.")
    if variable is not None:
        if variable not in fields:
            raise unknown("variable", variable, fields)
        return fields[variable]
    likely = [n for n in fields if sign_of_name(n) or n.lower() in ("z", "bathymetry")] or [*fields]
    if len(likely) > 1:
        raise LabError(f"{path} has several grids: {', '.join(likely)}. Name one with `variable`.")
    return fields[likely[0]]


def _axes(path: Path, dataset: xr.Dataset, field: xr.DataArray) -> tuple[xr.DataArray, ...]:
    """The y and x coordinates of a field, whichever way round it is stored."""
    axes = []
    for dimension in field.dims:
        # MOST's files may call a coordinate something other than its dimension.
        along = [n for n, values in dataset.variables.items() if values.dims == (dimension,)]
        if dimension not in along and len(along) != 1:
            raise LabError(
                f"{path} has no coordinates along {dimension}. A grid needs one list of "
                "longitudes or x and one of latitudes or y; curvilinear grids are not supported."
            )
        axes.append(dataset[dimension if dimension in along else along[0]])
    name, attributes = str(axes[0].name).lower(), axes[0].attrs
    eastward = name.startswith(("lon", "x", "east")) or "east" in str(attributes.get("units"))
    return tuple(axes[::-1] if eastward or attributes.get("axis") == "X" else axes)


def _flat(path: Path, dataset: xr.Dataset) -> Raster:
    """Older GEBCO and ETOPO files: one long list of values, north row first."""
    width, height = (int(count) for count in dataset["dimension"].to_numpy())
    inset = 0.5 if dataset["z"].attrs.get("node_offset") == 1 else 0.0

    def nodes(name: str, count: int) -> np.ndarray:
        low, high = dataset[name].to_numpy()
        return low + (np.arange(count) + inset) * (high - low) / (count - 1 + 2 * inset)

    def take(rows: range, columns: np.ndarray) -> np.ndarray:
        with _open(path) as dataset:
            values = dataset["z"].variable
            return np.stack([values[r * width : (r + 1) * width].to_numpy()[columns] for r in rows])

    return Raster(nodes("x_range", width), nodes("y_range", height)[::-1], take, positive="up")
