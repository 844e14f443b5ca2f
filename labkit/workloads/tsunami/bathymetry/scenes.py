"""Seas that need no data: a basin to look at, and a tiled one to measure on."""

import math

import numpy as np
import xarray as xr
from scipy import ndimage

from labkit.workloads.tsunami.bathymetry.conditioning import condition
from labkit.workloads.tsunami.scheme.problem import Problem, flat_problem, longest_step

# The tiled sea repeats after this many cells: a prime, so that no work-group lines up with it.
PERIOD = 61
_TILE_SPACING_M = 2000.0


def generated_basin() -> xr.DataArray:
    """Depths of a made-up ocean, 2,400 by 1,600 km, with a coast, a ridge and an island."""
    x, y = np.linspace(0, 2400, 241), np.linspace(0, 1600, 161)[:, None]

    def hill(east: float, north: float, long: float, wide: float) -> np.ndarray:
        return np.exp(-(((x - east) / long) ** 2) - ((y - north) / wide) ** 2)

    offshore = 2250 + 50 * np.sin(y / 170) - x
    depth = 4500 * np.tanh(offshore / 110) - 3300 * hill(800, 1050, 650, 110)
    depth -= 7000 * hill(1250, 480, 100, 100)
    coordinates = {"y": 1000 * y[:, 0], "x": 1000 * x}
    return xr.DataArray(depth, coordinates, ("y", "x"), "depth", {"units": "m", "positive": "down"})


def tiled_problem(size: int) -> Problem:
    """size × size cells with open edges: one rough tile with islands and waves, repeated."""
    noise = np.random.default_rng(2016).standard_normal((2, PERIOD, PERIOD))
    relief, waves = (f / f.std() for f in ndimage.gaussian_filter(noise, (0, 3, 3), mode="wrap"))
    around = condition(np.tile(np.minimum(2500 + 2000 * relief, 6000), (3, 3)), 100).depth
    depth, surface = around[PERIOD:-PERIOD, PERIOD:-PERIOD], 0.5 * waves
    dt = 0.8 * longest_step(depth, surface, np.full(PERIOD, _TILE_SPACING_M), _TILE_SPACING_M)
    depth, surface = (
        np.tile(field.astype(np.float32), (math.ceil(size / PERIOD),) * 2)[:size, :size]
        for field in (depth, surface)
    )
    return flat_problem(depth, surface, _TILE_SPACING_M, dt)
