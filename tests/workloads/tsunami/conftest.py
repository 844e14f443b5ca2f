import numpy as np
import pytest
import xarray as xr

from labkit.workloads.tsunami import read_faults, read_grid


@pytest.fixture(scope="session")
def files(shared):
    return shared / "tsunami"


@pytest.fixture(scope="session")
def chile(files):
    depth = read_grid(files / "etopo10min120W60W60S0S.asc")
    return depth, read_faults(files / "source_usgs.csv")


@pytest.fixture(scope="session")
def grid_of():
    """Makes a grid from a function of x and y, or from one number."""

    def make(values, x, y, spherical=False):
        x, y = np.asarray(x, float), np.asarray(y, float)
        field = values(x, y[:, None]) if callable(values) else values
        dims = ("lat", "lon") if spherical else ("y", "x")
        return xr.DataArray(field + np.zeros((len(y), len(x))), {dims[0]: y, dims[1]: x}, dims)

    return make


@pytest.fixture(scope="session")
def beach(grid_of):
    """A trough that runs onto a shelf, where it grows deeper than the water."""
    x, y = np.arange(0, 6e4, 200), np.arange(3) * 200
    depth = grid_of(lambda x, _: np.interp(x, [4e4, 4.6e4], [3000, 20.5]), x, y)
    return depth, grid_of(lambda x, _: -10 * np.exp(-(((x - 1e4) / 2e4) ** 4)), x, y)
