"""The solver against closed forms, and against the buoy."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.special import eval_legendre

from labkit.workloads.tsunami import Fault, read_grid, simulate
from labkit.workloads.tsunami.gauges import first_crest

G, RADIUS = 9.81, 6_371_000.0
DART_32412 = (-86.392, -17.975)


def channel(grid_of, cells, length=1e6, depth=5000.0):
    """Three rows of sea between two of land."""
    x = np.linspace(0, length, cells + 1)
    return grid_of(
        lambda _, y: np.where(np.abs(y) < 1.5 * x[1], depth, -1), x, np.arange(-2, 3) * x[1]
    )


def pulse(grid, height, centre=3e5, width=5e4):
    return 0 * grid + height * np.exp(-(((grid.x - centre) / width) ** 2))


@pytest.mark.parametrize("depth", [200.0, 5000.0])
def test_waves_travel_at_the_root_of_g_d(grid_of, device, depth):
    grid, speed = channel(grid_of, 500, depth=depth), np.sqrt(G * depth)
    gauges = [(5e5, 0), (9e5, 0)]
    run = simulate(grid, pulse(grid, 0.01), 7.5e5 / speed / 3600, gauges=gauges, device=device)
    near, far = 60 * run.crest_minutes.values
    assert 4e5 / (far - near) == pytest.approx(speed, rel=0.005)
    np.testing.assert_allclose(run.crest_m, 0.005, rtol=0.005)


def test_the_scheme_is_second_order_on_a_flat_bottom(grid_of, cpu):
    """A standing wave in a square basin, whose walls are half a cell beyond the last nodes."""
    side, depth, errors = 1e5, 4000.0, []
    kx, ky = 2 * np.pi / side, np.pi / side
    frequency, seconds = np.sqrt(G * depth) * np.hypot(kx, ky), 600
    for cells in 64, 128, 256:
        nodes = (np.arange(cells) + 0.5) * side / cells
        mode = grid_of(lambda x, y: 1e-5 * np.cos(kx * x) * np.cos(ky * y), nodes, nodes)
        current = 1e-5 * G * kx / frequency * np.sin(kx * mode.x) * np.cos(ky * mode.y)
        run = simulate(
            0 * mode + depth, mode, seconds / 3600, edges="wall", precision="double", device=cpu
        )
        misses = (
            run.surface - mode * np.cos(frequency * seconds),
            run.east_velocity - current * np.sin(frequency * seconds),
        )
        errors.append([float(np.abs(miss).max()) for miss in misses])
    np.testing.assert_allclose(-np.diff(np.log2(errors), axis=0), 2, atol=0.1)


def test_the_scheme_is_second_order_over_a_slope(grid_of, cpu):
    surfaces = []
    for cells in 200, 400, 800:
        x = (np.arange(cells) + 0.5) * 1e6 / cells
        grid = grid_of(lambda x, _: 3000 + 2000 * np.cos(np.pi * x / 1e6), x, x[:3])
        start = pulse(grid, 1, 5e5, 8e4)
        run = simulate(grid, start, 0.7, edges="wall", precision="double", device=cpu)
        surfaces.append(run.surface.values[1])
    coarse, fine = (
        np.abs(few - many.reshape(-1, 2).mean(axis=1)).max() for few, many in pairwise(surfaces)
    )
    assert np.log2(coarse / fine) == pytest.approx(2, abs=0.1)


@pytest.mark.slow
def test_single_precision_follows_double_for_a_centimetre_over_five_kilometres(grid_of, device):
    grid = channel(grid_of, 500)
    single, double = (
        simulate(grid, pulse(grid, 0.01), 0.6, precision=precision, device=device).surface
        for precision in ("single", "double")
    )
    assert float(double.max()) > 0.0049
    assert float(np.abs(single - double).max()) < 1e-5 * 0.01


def test_a_mode_of_the_sphere_keeps_its_shape_and_period(grid_of, cpu):
    """P₄(sin lat) is level at the latitude of the walls, so it is a mode of the band too."""
    wall, depth = np.degrees(np.arcsin(np.sqrt(3 / 7))), 4000.0
    lat, lon = (np.arange(80) + 0.5) * wall / 40 - wall, np.arange(0, 360, 10)
    mode = grid_of(lambda _, y: 0.01 * eval_legendre(4, np.sin(np.radians(y))), lon, lat, True)
    period = 2 * np.pi * RADIUS / np.sqrt(G * depth * 4 * 5)
    run = simulate(0 * mode + depth, mode, 1.25 * period / 3600, edges="wall", device=cpu)
    assert float(np.abs(run.surface).max()) < 0.02 * float(np.abs(mode).max())
    assert float(np.abs(run.north_velocity).max()) > 1e-4


def test_a_wave_leaves_through_open_edges_and_not_through_walls(grid_of, cpu):
    grid = channel(grid_of, 250)
    left = {
        edges: float(
            np.abs(simulate(grid, pulse(grid, 1), 1.5, edges=edges, device=cpu).surface).max()
        )
        for edges in ("open", "wall")
    }
    assert left["open"] < 1e-3
    assert left["wall"] > 0.45


def test_a_shoaling_wave_grows_by_greens_law(grid_of, cpu):
    grid = channel(grid_of, 2000, length=2e6)
    slope = np.interp(grid.x, [4e5, 1.6e6], [4000, 1000])
    grid = grid.where(grid < 0, 0 * grid + slope)
    run = simulate(grid, pulse(grid, 0.02, 2e5, 3e4), 3.2, gauges=[(1.7e6, 0)], device=cpu)
    assert run.crest_m.item() == pytest.approx(0.01 * 4**0.25, rel=0.02)


def test_arrival_times_spread_as_circles_on_the_sphere(grid_of, cpu):
    grid = grid_of(4000.0, np.arange(150, 211, 0.25), np.arange(20, 61, 0.25), True)
    lat, turn = np.radians(grid.lat), np.radians(grid.lon - 180)
    cosine = np.sin(lat) * np.sin(np.radians(40)) + np.cos(lat) * np.cos(np.radians(40)) * np.cos(
        turn
    )
    distance = RADIUS * np.arccos(cosine.clip(-1, 1))
    run = simulate(grid, np.exp(-((distance / 3e5) ** 2)), 2.2, device=cpu)
    ring = run.where(np.abs(distance - 1.5e6) < 1e4)
    assert ring.arrival_minutes.count() > 100
    assert float(ring.arrival_minutes.max() - ring.arrival_minutes.min()) < 4
    assert float(ring.max_height.max() / ring.max_height.min()) < 1.05


@pytest.fixture(scope="module")
def observed(files):
    seconds, metres = np.loadtxt(files / "32412_notide.txt").T
    # The buoy shakes with the seismic waves long before the tsunami arrives.
    late = seconds > 2 * 3600
    return first_crest(seconds[late] / 60, metres[late])


def misses(run, observed):
    return abs(run.crest_m.item() / observed[0] - 1), abs(run.crest_minutes.item() - observed[1])


@pytest.mark.slow
def test_chile_2010_reaches_the_buoy_and_stays_stable_for_a_day(chile, observed, device):
    assert observed == pytest.approx((0.235, 196), abs=1e-3)
    run = simulate(*chile, 24, gauges=[DART_32412], device=device)
    height, minutes = misses(run, observed)
    assert height < 0.35
    assert minutes < 7
    assert "raised" not in run.notes
    late = run.gauge_height.sel(minutes=slice(20 * 60, None))
    assert float(np.abs(late).max()) < 0.1 * observed[0]
    assert float(run.surface.std()) < 0.2 * float(run.initial_surface.std())


@pytest.mark.slow
@pytest.mark.parametrize("edges", ["open", "wall"])
def test_the_sea_off_chile_grows_calmer_for_days(files, chile, cpu, edges):
    depth = read_grid(files / "etopo10min120W60W60S0S.asc", region=(-80, -68, -42, -20))
    run = simulate(depth, chile[1], 96, edges=edges, frames=4, device=cpu)
    assert (np.diff(run.frames.std(("lat", "lon"))) < 0).all()
    assert float(run.max_height.max()) < 1.2 * float(run.initial_surface.max())
    start, end = (run.frames[[0, -1]] * np.cos(np.radians(run.lat))).sum(("lat", "lon")).values
    assert end / start == pytest.approx(1 if edges == "wall" else 0, abs=1e-3)


@pytest.mark.slow
def test_a_region_gives_the_heights_of_the_whole_grid(files, chile, cpu):
    region = read_grid(files / "etopo10min120W60W60S0S.asc", region=(-90, -68, -45, -15))
    whole, part = (simulate(depth, chile[1], 4.5, device=cpu) for depth in (chile[0], region))
    misses = part.max_height / whole.max_height.reindex_like(region, method="nearest") - 1
    assert float(np.abs(misses).where(region > 1000).mean()) < 0.012


def test_chile_2010_is_closer_when_refined(files, chile, observed, cpu):
    depth = read_grid(files / "etopo10min120W60W60S0S.asc", region=(-95, -68, -45, -12))
    coarse, fine = (
        misses(simulate(depth, chile[1], 3.6, gauges=[DART_32412], refine=k, device=cpu), observed)
        for k in (1, 2)
    )
    assert fine[0] < coarse[0]
    assert fine[1] < coarse[1] - 1


def test_a_great_quake_off_japan_crosses_the_date_line_stably(files, cpu):
    depth = read_grid(files / "earth-topography-10arcmin.nc", region=(135, -170, 25, 48))
    fault = Fault(143.6, 38, "top center", 5, 195, 12, 88, 400, 120, 25)
    run = simulate(depth, fault, 8, gauges=[(-175, 33)], device=cpu)
    # The gauge is 3,750 km away, over water between 5 and 6 km deep for most of the way.
    assert 265 < run.crest_minutes.item() < 300
    assert float(np.abs(run.surface).max()) < float(run.initial_surface.max()) / 3
