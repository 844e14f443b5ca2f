"""The sea's first surface, from whatever kind of source the user has."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from labkit.devices.callers_arrays import beside
from labkit.errors import LabError
from labkit.workloads.tsunami.bathymetry.coordinates import (
    SPHERE,
    axes,
    east_of,
    extent,
    spacing,
    upright,
    values_of,
)
from labkit.workloads.tsunami.bathymetry.resampling import surface_on
from labkit.workloads.tsunami.scheme.problem import EARTH_RADIUS_M, tallest_at_sea
from labkit.workloads.tsunami.sources.faults import Fault, magnitude, uplift

Source = Fault | Sequence[Fault] | xr.DataArray

# A source has missed if the sea gets less than this share of its greatest uplift.
_MISSED = 0.02
# More than this share of a source outside the grid gets a note.
_CUT_OFF = 0.01
_SAMPLES = np.linspace(-1, 1, 41)


def first_surface(source: Source, grid: xr.DataArray) -> tuple[np.ndarray, float]:
    """Heights at the grid's nodes, and the furthest that they are from rest at sea.

    An earthquake lifts the surface as it lifts the floor.
    """
    (x, y), spherical = axes(grid), grid.dims == SPHERE
    if isinstance(source, xr.DataArray):
        surface, greatest = surface_on(grid, source), float(np.abs(values_of(source)).max())
        name, inside = "the initial surface", True
    else:
        faults = _faults(source, spherical)
        main = max(faults, key=lambda fault: fault.moment_nm)
        around = 1000 * max(main.length_km, main.width_km, main.depth_km) * _SAMPLES
        greatest = float(np.abs(main.lift(around, around[:, None])).max())
        surface = uplift(faults, x, y, spherical)
        name = f"the source of magnitude {magnitude(faults):.1f} near ({main.lon:g}, {main.lat:g})"
        east = east_of(np.array(main.lon), x[0]) if spherical else main.lon
        inside = bool(x[0] <= east <= x[-1] and y[0] <= main.lat <= y[-1])
    surface = beside(depth := values_of(grid), surface)
    if (tallest := tallest_at_sea(surface, depth)) < _MISSED * greatest:
        if inside and np.abs(surface).max() >= _MISSED * greatest:
            raise LabError(
                f"{name} is under land, and misses the sea. Check it, and the depth's sign."
            )
        raise LabError(
            f"{name} misses the grid, which covers {extent(x, y, spherical)}, or falls between "
            "its nodes. Check its position, widen the region, or refine the grid."
        )
    return surface, tallest


def source_notes(source: Source, grid: xr.DataArray) -> list[str]:
    """The magnitude, in which a wrong unit shows, and how much of the source the grid cuts off."""
    notes, spherical = [], grid.dims == SPHERE
    if isinstance(source, xr.DataArray):
        surface = upright(source)
        share = _share_outside(grid, *axes(surface), values_of(surface))
    else:
        faults = _faults(source, spherical)
        moments = [fault.moment_nm for fault in faults]
        notes.append(f"The source has magnitude Mw {magnitude(faults):.2f}.")
        shares = [_fault_outside(grid, fault) for fault in faults]
        share = float(np.dot(shares, moments)) / (sum(moments) or 1)
    if share > _CUT_OFF:
        notes.append(
            f"About {share:.0%} of the uplift lies outside the region, which covers "
            f"{extent(*axes(grid), spherical)}, so the wave is too small. Widen the region."
        )
    return notes


def _fault_outside(grid: xr.DataArray, fault: Fault) -> float:
    around = (1.5 * fault.reach_m + 1000 * fault.depth_km) * _SAMPLES
    east = north = around
    if grid.dims == SPHERE:
        north = np.degrees(around / EARTH_RADIUS_M)
        east = north / max(np.cos(np.radians(fault.lat)), 0.01)
    x, y = fault.lon + east, fault.lat + north
    covered = _covered(grid, x, y)
    if covered.all() or not covered.any():
        return float(not covered.any())
    return _share_outside(grid, x, y, fault.lift(around, around[:, None]))


def _share_outside(grid: xr.DataArray, x: np.ndarray, y: np.ndarray, heights: np.ndarray) -> float:
    """By the square of the height, as the wave's energy goes."""
    energy = heights**2
    return float(energy[beside(energy, ~_covered(grid, x, y))].sum() / (energy.sum() or 1))


def _covered(grid: xr.DataArray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Which of these nodes lie in a cell of the grid."""
    own_x, own_y = axes(grid)
    half_x, half_y = spacing(own_x) / 2, spacing(own_y) / 2
    x = east_of(x, own_x[0], half_x) if grid.dims == SPHERE else x
    across = (x >= own_x[0] - half_x) & (x <= own_x[-1] + half_x)
    return np.outer((y >= own_y[0] - half_y) & (y <= own_y[-1] + half_y), across)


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
