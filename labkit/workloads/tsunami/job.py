"""What a run was asked to do, and the cells and time steps that follow from it."""

import math
from dataclasses import dataclass

import numpy as np
import xarray as xr

from labkit.errors import LabError
from labkit.workloads.tsunami.bathymetry.coordinates import SPHERE, axes, circles_globe, spacing
from labkit.workloads.tsunami.scheme.problem import EARTH_RADIUS_M, Problem, longest_step

# Arrival steps are kept as single-precision numbers, which count exactly up to 2²⁴.
MOST_STEPS = 10_000_000
# A count of steps that passes a whole number by less than this does so by rounding alone.
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Job:
    """`grid` is evenly spaced, and not yet conditioned. `places` are the gauges' (x, y).

    If a cell drains, the cut-off depth may be raised from `min_depth_m` up to `min_depth_limit_m`.
    `remarks` are the run's notes, without the last one, on its conditioning.
    """

    grid: xr.DataArray
    surface: np.ndarray
    places: np.ndarray
    hours: float
    pictures: int
    edges: str
    courant: float
    arrival_m: float
    precision: str
    min_depth_m: float
    min_depth_limit_m: float
    remarks: str

    def discretised(self, depth: np.ndarray, dt: float | None = None) -> tuple[Problem, int]:
        """The sea, and an even number of steps. Unless `dt` is given, they end exactly on time."""
        (x, y), seconds = axes(self.grid), 3600 * self.hours
        dx, dy, curvature = np.full(len(y), spacing(x)), spacing(y), np.zeros(len(y))
        if self.grid.dims == SPHERE:
            dx = EARTH_RADIUS_M * np.radians(dx) * np.cos(np.radians(y))
            dy = EARTH_RADIUS_M * math.radians(dy)
            curvature = np.tan(np.radians(y)) / EARTH_RADIUS_M
        longest = dt or self.courant * longest_step(depth, self.surface, dx, dy)
        if seconds / longest > MOST_STEPS:
            raise LabError(
                f"{self.hours:g} hours in steps of {longest:.3g} s is over the limit of "
                f"{MOST_STEPS:,} steps. Are the grid's coordinates in the unit it was read in?"
            )
        # The sweeps swap order at each step, and their errors cancel in pairs.
        steps = 2 * math.ceil(seconds / longest / 2 - _ROUNDING)
        dt = dt or (seconds / steps if steps else longest)
        periodic = circles_globe(self.grid)
        return Problem(depth, self.surface, dx, dy, curvature, dt, self.edges, periodic), steps
