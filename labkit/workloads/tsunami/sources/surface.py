"""The sea's first surface, from whatever kind of source the user has."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from labkit.errors import LabError
from labkit.workloads.tsunami.bathymetry.coordinates import SPHERE, axes, east_of, extent
from labkit.workloads.tsunami.bathymetry.resampling import surface_on
from labkit.workloads.tsunami.sources.faults import Fault, uplift

Source = Fault | Sequence[Fault] | xr.DataArray

# A source has missed if the sea gets less than this share of its greatest uplift.
_MISSED = 0.02
_SAMPLES = np.linspace(-1, 1, 41)


def first_surface(source: Source, grid: xr.DataArray) -> np.ndarray:
    """Heights at the grid's nodes. An earthquake lifts the surface as it lifts the floor."""
    (x, y), spherical = axes(grid), grid.dims == SPHERE
    if isinstance(source, xr.DataArray):
        surface, greatest = surface_on(grid, source), float(np.abs(source).max())
        name, inside = "the initial surface", True
    else:
        faults = _faults(source, spherical)
        main = max(faults, key=lambda fault: abs(fault.slip_m) * fault.length_km * fault.width_km)
        around = 1000 * max(main.length_km, main.width_km, main.depth_km) * _SAMPLES
        greatest = float(np.abs(main.lift(around, around[:, None])).max())
        surface = uplift(faults, x, y, spherical)
        name = f"the source near ({main.lon:g}, {main.lat:g})"
        east = east_of(np.array(main.lon), x[0]) if spherical else main.lon
        inside = bool(x[0] <= east <= x[-1] and y[0] <= main.lat <= y[-1])
    if np.abs(surface[grid.to_numpy() > 0]).max() < _MISSED * greatest:
        if inside and np.abs(surface).max() >= _MISSED * greatest:
            raise LabError(
                f"{name} is under land, and misses the sea. Check it, and the depth's sign."
            )
        raise LabError(
            f"{name} misses the grid, which covers {extent(x, y, spherical)}, or falls between "
            "its nodes. Check its position, widen the region, or refine the grid."
        )
    return surface


def _faults(source: Fault | Sequence[Fault], spherical: bool) -> list[Fault]:
    faults = list(source) if isinstance(source, list | tuple) else [source]
    checked = [fault for fault in faults if isinstance(fault, Fault)]
    if not faults or len(checked) < len(faults):
        raise LabError(
            "a source is a Fault, a list of them as read_faults gives, or a surface as an xarray "
            "DataArray, such as depth.copy(data=heights)."
        )
    for fault in checked:
        if spherical and abs(fault.lat) > 90:
            raise LabError(f"a fault has latitude {fault.lat:g}. Are lon and lat swapped?")
    return checked
