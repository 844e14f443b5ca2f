"""Longitudes, which repeat every 360°, and the axes of a grid."""

import numpy as np
import xarray as xr

from labkit.devices.callers_arrays import is_on_gpu, library
from labkit.errors import LabError
from labkit.workloads.tsunami.bands import from_bands

SPHERE, PLANE = ("lat", "lon"), ("y", "x")
# Files print coordinates with few digits, so nodes this share of a cell apart are the same node.
SAME_NODE = 0.02
# Wider than any uneven spacing that a real grid has.
_GAP_CELLS = 10


def values_of(grid: xr.DataArray) -> np.ndarray:
    """A CuPy array stays on its GPU. Any other becomes a NumPy array."""
    values: np.ndarray = grid.data if is_on_gpu(grid.data) else grid.to_numpy()
    return values


def spacing(nodes: np.ndarray) -> float:
    return float(nodes[-1] - nodes[0]) / (len(nodes) - 1)


def east_of(longitude: np.ndarray, west: float, slack: float = 0.0) -> np.ndarray:
    """The same meridians, named from `west` (or up to `slack` before it) eastward."""
    return longitude - 360 * np.floor((longitude - west + slack) / 360)


def circles_globe(grid: xr.DataArray) -> bool:
    if grid.dims != SPHERE:
        return False
    lon = grid["lon"].to_numpy()
    return abs(360 - len(lon) * spacing(lon)) < spacing(lon) / 2


def axes(grid: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """The x and y coordinates."""
    y, x = (grid[name].to_numpy() for name in grid.dims)
    return x, y


def extent(x: np.ndarray, y: np.ndarray, spherical: bool) -> str:
    across, up, unit = ("longitude", "latitude", "") if spherical else ("x", "y", " m")
    x, y = x.round(6), y.round(6)
    return f"{across} {x.min():g} to {x.max():g}{unit} and {up} {y.min():g} to {y.max():g}{unit}"


def select(
    nodes: np.ndarray, bounds: tuple[float, float] | None, circular: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Which nodes lie within `bounds`, in rising order without repeats, and their coordinates.

    Longitudes are `circular`: they come out named as the bounds are, and may cross the date line.
    """
    if not np.isfinite(nodes).all():
        raise LabError("some of the grid's coordinates are not numbers.")
    distinct = np.unique(nodes)
    if len(distinct) < 2:
        raise LabError("a grid needs at least two rows and two columns.")
    step = float(np.median(np.diff(distinct)))
    slack = SAME_NODE * step
    low, high = bounds or (_west_end(distinct, step) if circular else -np.inf, np.inf)
    if circular:
        high = high if high > low else low + ((high - low) % 360 or 360)
        nodes = east_of(nodes, low, slack)
    order = np.argsort(nodes, kind="stable")
    order = order[(nodes[order] >= low - slack) & (nodes[order] <= high + slack)]
    order = order[np.diff(nodes[order], prepend=-np.inf) > slack]
    if circular and bounds and (np.diff(nodes[order]) > _GAP_CELLS * step).any():
        raise LabError(
            f"the region from {bounds[0]:g} east to {bounds[1]:g} takes both ends of the grid and "
            "not its middle. A region is west, east, south, north."
        )
    return order, nodes[order]


def _west_end(rising: np.ndarray, step: float) -> float:
    """Where a grid starts: after its gap, which is at the date line only by convention."""
    gaps = np.diff(rising)
    outside = 360 - (rising[-1] - rising[0])
    return float(rising[gaps.argmax() + 1] if gaps.max() > max(outside, 1.5 * step) else rising[0])


def upright(grid: xr.DataArray) -> xr.DataArray:
    """A user's array with dimensions (lat, lon) or (y, x), each rising."""
    spellings = {"latitude": "lat", "longitude": "lon"}
    grid = grid.rename({old: new for old, new in spellings.items() if old in grid.dims})
    dims = next((dims for dims in (SPHERE, PLANE) if set(dims) == set(grid.dims)), None)
    if dims is None or not set(dims) <= set(grid.coords):
        raise LabError(
            f"a grid has the coordinates lat and lon in degrees, or y and x in metres; this one "
            f"has the dimensions {grid.dims} and the coordinates {tuple(grid.coords)}."
        )
    grid = grid.transpose(*dims)
    x, y = (axis.astype(float) for axis in axes(grid))
    (columns, x), (rows, y) = select(x, None, dims == SPHERE), select(y, None, False)
    given, in_order = values_of(grid), (np.diff(columns) == 1).all()
    across = slice(columns[0], columns[-1] + 1) if in_order else columns
    shape = len(y), len(x)
    values = from_bands(lambda band: given[rows[band]][:, across], shape, of=library(given))
    return xr.DataArray(values, {dims[0]: y, dims[1]: x}, dims)
