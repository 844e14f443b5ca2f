import dataclasses

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from labkit.errors import LabError
from labkit.workloads.tsunami import Fault, simulate
from labkit.workloads.tsunami.bathymetry.conditioning import condition
from labkit.workloads.tsunami.gauges import first_crest

FAULT = Fault(179, 20, "top center", 8, 30, 15, 90, 300, 100, 6)
GAUGES = [(-176.3, 23.1), (175, 17)]


@pytest.fixture(scope="module")
def coast(grid_of):
    """A sea across the date line, with land to the north-east."""
    lon, lat = np.arange(170, 190.1, 0.25), np.arange(12, 28.1, 0.25)
    return grid_of(lambda x, y: 4000 * np.tanh((212.1 - x - y) / 3), lon, lat, True)


@pytest.fixture(scope="module")
def run(coast, cpu):
    return simulate(coast, FAULT, 1.5, gauges=GAUGES, frames=4, device=cpu)


def test_longitude_names_and_row_order_change_nothing(coast, run, cpu):
    renamed = coast.assign_coords(lon=(coast.lon + 180) % 360 - 180).sortby("lon")[::-1].T
    fault = dataclasses.replace(FAULT, lon=FAULT.lon - 360)
    other = simulate(renamed, fault, 1.5, gauges=[(183.7, 23.1), (-185, 17)], device=cpu)
    assert run.crest_m.min() > 0.05
    xr.testing.assert_allclose(other.max_height, run.max_height, atol=1e-5)
    np.testing.assert_allclose(other.gauge_height, run.gauge_height, atol=1e-5)


def test_a_whole_globe_has_no_seam(grid_of, cpu):
    lat, fault = np.arange(-90, 91, 2), dataclasses.replace(FAULT, length_km=900, width_km=400)
    first, second = (
        simulate(
            grid_of(4000.0, np.arange(0, 361, 2) + west, lat, True),
            fault,
            4,
            refine=2,
            gauges=[(179.5, 5), (-0.5, 5)],
            device=cpu,
        )
        for west in (-180, 0)
    )
    assert "beyond latitude ±80°" in first.notes
    np.testing.assert_allclose(first.surface, second.surface.roll(lon=180), atol=1e-5)
    np.testing.assert_allclose(first.gauge_height, second.gauge_height, atol=1e-5)


def test_the_result_survives_netcdf(run, tmp_path):
    run.to_netcdf(tmp_path / "run.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "run.nc"), run)


def test_frames_run_from_the_source_to_the_end(run):
    assert run.frame_minutes.values[[0, -1]] == pytest.approx([0, 90])
    np.testing.assert_allclose(run.frames[0], run.initial_surface, atol=1e-5)
    np.testing.assert_array_equal(run.frames[-1], run.surface)


def test_a_gauge_interpolates_the_surface(run):
    between = run.surface.interp(lon=183.7, lat=23.1)
    assert run.gauge_height[0, -1].item() == pytest.approx(between.item(), abs=1e-6)


def test_a_wave_has_not_arrived_where_the_earthquake_only_tilted_the_sea(coast, cpu):
    run = simulate(coast, dataclasses.replace(FAULT, slip_m=20), 1, device=cpu)
    far = run.sel(lon=174, lat=22)
    assert abs(far.initial_surface) > 0.01
    assert far.arrival_minutes > 15


def test_no_time_gives_the_source(coast, cpu):
    run = simulate(coast, FAULT, 0, gauges=GAUGES, device=cpu)
    np.testing.assert_allclose(run.max_height, run.initial_surface, atol=1e-6)


def test_refining_and_uneven_spacing_keep_a_slope(grid_of, cpu):
    uneven = grid_of(lambda x, y: 900 + x / 10 + y / 5, [0, 1e3, 2e3, 3e3], [0, 500, 1500, 3000])
    run = simulate(uneven, 0 * uneven, 0, refine=3, device=cpu)
    assert run.depth.shape == (10, 10)
    assert "unevenly" in run.notes
    np.testing.assert_allclose(run.depth, 900 + run.y / 5 + run.x / 10)


@given(arrays(float, (6, 7), elements=st.floats(-100, 8000)), st.booleans())
def test_conditioning_deepens_just_enough_and_counts_it(depth, periodic):
    result = condition(depth, 10, periodic)
    wet = depth >= 10
    padded = np.pad(
        np.pad(result.depth, ((0, 0), (1, 1)), "wrap" if periodic else "edge"), ((1, 1), (0, 0))
    )
    around = np.max([padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]], 0)
    np.testing.assert_array_equal(result.depth, np.where(wet, np.maximum(depth, around / 4), 0))
    assert result.deepened_cells == (result.depth > depth)[wet].sum()
    assert result.dried_cells == ((depth > 0) & ~wet).sum()


def test_the_crest_is_the_first_waves_and_not_the_highest():
    heights = np.array([0, 0.2, -0.1, 0.4, 0.35, 0.5, 0.1, -0.1, 0.9, 0])
    assert first_crest(np.arange(10.0), heights) == (0.5, 5)
    assert np.isnan(first_crest(np.arange(2.0), np.array([0, -1.0]))[1])


def test_a_run_that_drains_a_cell_names_it_whatever_the_kernel(beach, device):
    messages = set()
    for kernel in "plain", "multistep":
        with pytest.raises(LabError, match=r"blew up after .* deep, drained.* min_depth") as error:
            simulate(*beach, 0.3, min_depth_m=1, edges="wall", kernel=kernel, device=device)
        messages.add(str(error.value))
    assert len(messages) == 1


def test_the_cut_off_is_raised_until_no_cell_drains(beach, cpu):
    run = simulate(*beach, 0.3, edges="wall", device=cpu)
    assert "so it was raised" in run.notes
    assert run.min_depth_m == 40
    assert run.surface.count() == run.depth.count()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"gauges": [(189, 27)]}, r"on land, \d+ m above the sea. The nearest open water is at"),
        ({"gauges": [(185, 27)], "min_depth_m": 200}, "133 m of water, which is under min_depth"),
        ({"gauges": [(20, 179)]}, "off the grid, which covers longitude 170 to 190"),
        ({"gauges": (179, 20)}, "a pair of numbers"),
        ({"source": dataclasses.replace(FAULT, lon=-70)}, r"near \(-70, 20\) misses the grid"),
        ({"source": Fault(189, 27, "centroid", 9, 0, 20, 90, 30, 20, 1)}, "under land"),
        ({"source": Fault(190.5, 27, "centroid", 20, 0, 20, 90, 30, 20, 1)}, "misses the grid"),
        ({"source": dataclasses.replace(FAULT, lon=20, lat=179)}, "swapped"),
        ({"source": dataclasses.replace(FAULT, slip_m=6e4)}, "blew up .* check the source"),
        ({"source": "quake.csv"}, "a source is a Fault"),
        ({"courant": 1.3, "hours": 6}, "blew up .* Courant number is 1.3"),
        ({"min_depth_m": 5000}, "no sea as deep as"),
        ({"hours": -1}, "hours is -1"),
        ({"hours": float("nan")}, "hours is nan"),
        ({"hours": 1e7}, "over the limit of 10,000,000 steps"),
        ({"refine": 1000}, "Refine less"),
        ({"frames": 10**7}, "Ask for fewer"),
        ({"precision": "half"}, "unknown precision"),
        ({"devices": 60}, "cannot be split"),
    ],
)
def test_what_cannot_be_run_is_refused_with_its_cause(coast, cpu, change, cause):
    with pytest.raises(LabError, match=cause):
        simulate(**{"depth": coast, "source": FAULT, "hours": 1, "device": cpu, **change})


def test_a_grid_of_ones_own_is_checked_like_a_file(coast, cpu):
    with pytest.raises(LabError, match="no data"):
        simulate(coast.where(coast < 3900), FAULT, 1, device=cpu)
    with pytest.raises(LabError, match="lat and lon in degrees"):
        simulate(xr.DataArray(coast.values), FAULT, 1, device=cpu)
