"""A run that is stopped and continued, against one that is not."""

from itertools import count
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from labkit.errors import LabError
from labkit.workloads.tsunami import Fault, resume, simulate

FAULT = Fault(179, 20, "top center", 8, 30, 15, 90, 900, 400, 6)
FIRST_FORMAT = Path(__file__).parents[2] / "release" / "f97d3e0" / "tsunami.nc"


def after(checks):
    asked = count()
    return lambda: next(asked) >= checks


@pytest.fixture(scope="module")
def start(grid_of):
    """Starts a run on a rough sea with islands, which may circle the globe."""

    def run(device, hours=9, globe=False, **options):
        lon, lat = np.arange(0, 360, 4) if globe else np.arange(160, 200), np.arange(5, 35)
        depth = np.random.default_rng(0).uniform(-500, 5000, (len(lat), len(lon)))
        depth[10] = 4000
        grid = grid_of(depth, lon, lat, True)
        return simulate(grid, FAULT, hours, **{"gauges": [(188, 15)], **options}, device=device)

    return run


@pytest.mark.slow
@settings(max_examples=12)
@given(
    checks=st.integers(0, 4),
    globe=st.booleans(),
    edges=st.sampled_from(["open", "wall"]),
    precision=st.sampled_from(["single", "double"]),
    gauges=st.sampled_from([[], [(188, 15), (170.3, 15)]]),
)
def test_a_run_continued_from_its_file_is_the_same(start, cpu, tmp_path_factory, checks, **options):
    options |= {"frames": 7, "courant": 0.6, "arrival_m": 0.03}
    file = tmp_path_factory.mktemp("stopped") / "run.nc"
    start(cpu, stop=after(checks), **options).to_netcdf(file)
    twice = resume(file, device=cpu, stop=after(1))
    assert twice.stopped
    xr.testing.assert_identical(resume(twice, device=cpu), start(cpu, **options))


@pytest.mark.slow
def test_a_run_goes_on_with_another_kernel_over_more_devices(start, device):
    stopped = start(device, frames=3, stop=after(1))
    continued = resume(stopped, kernel="fused", device=device, devices=2)
    assert 0 < stopped.steps < continued.steps
    xr.testing.assert_allclose(continued, start(device, frames=3), atol=1e-5)


def test_a_finished_run_goes_on_for_longer_at_its_own_time_step(start, cpu):
    longer = resume(short := start(cpu, hours=3), 6, device=cpu)
    # A step that divides three hours divides six.
    whole = start(cpu, hours=6, courant=0.8 * short.time_step_s / start(cpu, 0).time_step_s + 1e-9)
    assert longer.minutes[-1] == pytest.approx(360)
    xr.testing.assert_allclose(longer, whole, atol=1e-6)


@pytest.mark.slow
def test_a_cell_that_drains_after_the_stop_raises_the_cut_off_all_the_same(beach, cpu):
    stopped = simulate(*beach, 0.3, edges="wall", frames=20, device=cpu, stop=after(1))
    whole = simulate(*beach, 0.3, edges="wall", frames=20, device=cpu)
    assert stopped.steps > 0
    assert stopped.min_depth_m < whole.min_depth_m
    xr.testing.assert_identical(resume(stopped, device=cpu), whole)


def test_what_cannot_be_continued_is_refused_with_its_cause(start, cpu, tmp_path):
    run = start(cpu, hours=1)
    run.to_netcdf(cut := tmp_path / "cut.nc")
    cut.write_bytes(cut.read_bytes()[:20_000])
    for saved, hours, cause in [
        (run, 0.5, "has reached 1"),
        (run, float("nan"), "hours is nan"),
        (run.drop_vars("surface"), 2, "are missing"),
        (run.isel(minutes=slice(5)), 2, "minutes were cut out"),
        (run.assign_attrs(format=3), 2, "in format 3"),
        (FIRST_FORMAT, 2, "in format 1"),
        (cut, 2, "damaged"),
        (tmp_path / "none.nc", 2, "there is no file"),
    ]:
        with pytest.raises(LabError, match=cause):
            resume(saved, hours, device=cpu)
