"""The host's work before the first step, which goes by bands of rows on a large grid."""

import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.interpolate import RectBivariateSpline

from labkit.errors import LabError
from labkit.workloads.tsunami import Fault, bands, generated_basin, simulate
from labkit.workloads.tsunami.bathymetry.conditioning import condition
from labkit.workloads.tsunami.bathymetry.coordinates import upright
from labkit.workloads.tsunami.sources.spline import add_spline


@pytest.fixture
def thin_bands(monkeypatch):
    monkeypatch.setattr(bands, "BAND_CELLS", 100)


@given(st.integers(0, 500), st.integers(1, 40))
def test_each_row_is_in_one_band_and_the_results_keep_their_order(rows, cells):
    found = bands.over_bands(lambda band: range(rows)[band], (rows, 3), cells)
    assert [row for band in found for row in band] == list(range(rows))


def test_an_error_in_one_band_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        bands.over_bands(lambda band: 1 / (band.start - 17), (40, 1), 1)


AFTER_A_FORK = """
import multiprocessing
from labkit.workloads.tsunami.bands import over_bands

def starts():
    return over_bands(lambda band: band.start, (50, 1), 1)

for _ in range(20):  # until every thread has started
    starts()
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(starts).get(60) == list(range(50))
"""


def test_a_forked_process_can_work_in_bands():
    subprocess.run([sys.executable, "-c", AFTER_A_FORK], check=True)


def conditioned_by_definition(depth, min_depth_m, periodic):
    cross = ndimage.generate_binary_structure(2, 1)
    wet = depth >= min_depth_m
    result = np.where(wet, depth, 0)
    while True:
        padded = np.pad(result, ((0, 0), (1, 1)), "wrap" if periodic else "edge")
        deepest = ndimage.maximum_filter(padded, footprint=cross, mode="nearest")[:, 1:-1]
        following = np.where(wet, np.maximum(result, deepest / 4), 0)
        if np.array_equal(following, result):
            return result
        result = following


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("shape", [(3, 3), (41, 37), (9, 150)], ids=str)
@pytest.mark.parametrize("trenches", [0, 0.01, 0.3])
def test_conditioning_is_that_of_whole_passes_over_the_grid(thin_bands, periodic, shape, trenches):
    random = np.random.default_rng(1)
    depth = random.uniform(0.5, 3, shape) - 5 * (random.random(shape) < 0.1)
    depth += random.uniform(0, 9000, shape) * (random.random(shape) < trenches)
    expected, found = conditioned_by_definition(depth, 1, periodic), condition(depth, 1, periodic)
    np.testing.assert_array_equal(found.depth, expected, strict=True)
    added = np.where(depth >= 1, expected - depth, 0)
    assert (found.deepened_cells, found.most_deepened_m) == (np.count_nonzero(added), added.max())
    assert found.sea_cells == (depth > 0).sum()
    assert found.dried_cells == ((depth > 0) & (depth < 1)).sum()


@pytest.mark.parametrize("coarse", [(4, 4), (7, 12), (30, 90)], ids=str)
def test_the_spline_is_scipys(thin_bands, coarse):
    random = np.random.default_rng(2)
    y, x = np.linspace(-3, 8, 53), np.sort(random.uniform(100, 130, 71))
    few = (np.linspace(a[0], a[-1], count) for a, count in zip((y, x), coarse, strict=True))
    spline, total = RectBivariateSpline(*few, random.normal(size=coarse)), np.ones((53, 71))
    add_spline(total, spline, y, x)
    np.testing.assert_allclose(total, 1 + spline(y, x), rtol=0, atol=1e-14)


@pytest.mark.parametrize("shuffled", [False, True])
def test_an_upright_grid_is_a_sorted_copy(thin_bands, shuffled):
    random = np.random.default_rng(3)
    y, x = (random.permutation(n) if shuffled else np.arange(n) for n in (20, 30))
    grid = xr.DataArray(random.random((30, 20)), {"x": x, "y": y}, ("x", "y"))
    found = upright(grid)
    np.testing.assert_array_equal(found, grid.sortby(["x", "y"]).T)
    assert not np.shares_memory(found.values, grid.values)


CELLS = st.tuples(st.integers(0, 19), st.integers(0, 29))


def flat_sea(value):
    nodes = {"y": 1000.0 * np.arange(20), "x": 1000.0 * np.arange(30)}
    return xr.DataArray(np.full((20, 30), float(value)), nodes, ("y", "x"))


@given(cells=st.sets(CELLS, min_size=1, max_size=3), trough=st.sampled_from([10, 10.5, 40]))
def test_the_first_cell_that_is_dry_from_the_start_is_named(cpu, cells, trough):
    depth, surface = flat_sea(10), flat_sea(-9.9)
    for cell in cells:
        surface[cell] = -trough
    row, column = min(cells)
    words = rf"after 0.0 minutes: the cell at \({1000 * column}, {1000 * row}\), 10 m deep"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bands, "BAND_CELLS", 100)
        with pytest.raises(LabError, match=words):
            simulate(depth, surface, 0, min_depth_m=10, device=cpu)


def test_a_trough_below_the_cut_off_is_allowed_in_deep_water_and_on_land(thin_bands, cpu):
    depth, surface = flat_sea(100), flat_sea(0)
    depth[17, 3], surface[17, 3], surface[11, 20] = -5, -500, -30
    run = simulate(depth, surface, 0, min_depth_m=10, device=cpu)
    assert (run.min_depth_m, run.surface.min(), run.surface.count()) == (10, -30, 599)


@pytest.mark.parametrize("row", [0, 9, 19])
def test_a_hole_and_a_trench_are_seen_in_any_band(thin_bands, cpu, row):
    depth = flat_sea(100)
    depth[row, 7] = 400
    with pytest.raises(LabError, match="run from 100 to 400 m"):
        simulate(depth, flat_sea(1), 0, min_depth_m=500, device=cpu)
    step = simulate(depth, flat_sea(1e-9), 0, courant=1, device=cpu).time_step_s
    assert step == pytest.approx(1000 / np.sqrt(9.81 * 400))
    depth[row, 7] = np.nan
    with pytest.raises(LabError, match=rf"\(7000, {1000 * row}\)"):
        simulate(depth, flat_sea(1), 0, device=cpu)


def test_the_height_of_the_bands_changes_no_bit_of_a_run(cpu, monkeypatch):
    quake = Fault(2050e3, 800e3, "top center", 10, 0, 15, 90, 400, 100, 10)

    def run():
        return simulate(generated_basin(), quake, 0.1, gauges=[(1900e3, 800e3)], device=cpu)

    whole = run()
    monkeypatch.setattr(bands, "BAND_CELLS", 1000)
    xr.testing.assert_identical(run(), whole)
