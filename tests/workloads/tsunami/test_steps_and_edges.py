"""Every kernel, and the reference, against theory at steps in the sea floor and at open edges."""

import numpy as np
import pytest

from labkit.parallel import open_device_group
from labkit.workloads.tsunami import simulate
from labkit.workloads.tsunami.scheme import reference
from labkit.workloads.tsunami.scheme.kernel_shape import KERNELS, default_kernel_shape
from labkit.workloads.tsunami.scheme.problem import flat_problem, longest_step
from labkit.workloads.tsunami.scheme.stepper import Stepper

G, SPACING = 9.81, 1000.0
both_axes = pytest.mark.parametrize("northward", [False, True])


@pytest.fixture(params=[*(pytest.param(k, marks=pytest.mark.slow) for k in KERNELS), "reference"])
def surface_after(request, device):
    """Gives the surface once a wave in the deepest water has crossed that many cells."""

    def evolve(problem, steps):
        if request.param == "reference":
            return reference.evolve(problem, steps)
        shape = default_kernel_shape(device.info, problem.depth.shape, request.param, "single")
        stepper = Stepper(open_device_group(device), problem, shape)
        stepper.advance(steps)
        return stepper.fields()

    def run(depth, surface, cells, edges="open", northward=False):
        turn = np.transpose if northward else np.asarray
        depth, surface = map(turn, np.broadcast_arrays(depth, surface))
        dt = 0.8 * longest_step(depth, surface, np.full(len(depth), SPACING), SPACING)
        steps = 4 * round(cells * SPACING / np.sqrt(G * depth.max()) / dt / 4)
        return turn(evolve(flat_problem(depth, surface, SPACING, dt, edges), steps)[2])

    return run


def ridge(columns, centre, width, rows=3):
    """It parts into two waves of height 1."""
    return np.tile(2 * np.exp(-(((np.arange(columns) - centre) / width) ** 2)), (rows, 1))


def hump(cells, x, y, width):
    index = np.arange(cells) - cells // 2
    return np.exp(-((index - x) ** 2 + (index[:, None] - y) ** 2) / width**2)


@both_axes
@pytest.mark.parametrize(("before", "after"), [(4000, 1000), (1000, 4000), (3000, 2000)])
@pytest.mark.slow
def test_a_step_passes_and_reflects_what_theory_says(surface_after, before, after, northward):
    speed, next_speed = np.sqrt(G * before), np.sqrt(G * after)
    width = 30 * speed / max(speed, next_speed)
    depth = np.where(np.arange(440) < 220, before, after)
    wave = 0.01 * ridge(440, 220 - 3 * width, width)
    back, on = np.split(surface_after(depth, wave, 180, northward=northward)[1] / 0.01, 2)
    echo = back[-round(6 * width) :]
    assert on.max() == pytest.approx(2 * speed / (speed + next_speed), rel=0.005)
    assert echo[np.abs(echo).argmax()] == pytest.approx(
        (speed - next_speed) / (speed + next_speed), rel=0.01
    )


def test_a_closed_basin_keeps_its_volume_over_any_bottom(surface_after):
    random = np.random.default_rng(1)
    depth = random.uniform(30, 300, (40, 40)) * (random.random((40, 40)) > 0.1)
    start = 5 * hump(40, 5, -3, 6) * (depth > 0)
    end = surface_after(depth, start, 200, "wall")
    assert end.std() < start.std() / 3
    assert end.sum() == pytest.approx(start.sum(), rel=1e-5)


def test_a_closed_basin_on_the_sphere_keeps_its_volume(grid_of, device):
    depth = np.random.default_rng(2).uniform(-500, 5000, (40, 40))
    grid = grid_of(depth, np.arange(40), np.arange(35, 75), True)
    run = simulate(grid, grid.copy(data=hump(40, 0, 12, 4)), 24, edges="wall", device=device)
    start, end = (
        float((surface * np.cos(np.radians(run.lat))).sum())
        for surface in (run.initial_surface, run.surface)
    )
    assert end == pytest.approx(start, rel=1e-4)


@both_axes
@pytest.mark.parametrize("rows", [3, 21])
@pytest.mark.slow
def test_a_wave_along_open_edges_keeps_its_height(surface_after, rows, northward):
    # Real waves are never quite even.
    uneven = np.random.default_rng(3).normal(1, 1e-4, (rows, 1))
    end = surface_after(4000, uneven * ridge(400, 70, 20, rows), 260, northward=northward)
    np.testing.assert_allclose(end.max(axis=1), 1, rtol=0.01)


@both_axes
@pytest.mark.parametrize(("depth", "height"), [(4000, 0.01), (20, 1)])
def test_a_wave_that_meets_an_edge_squarely_leaves(surface_after, depth, height, northward):
    end = surface_after(depth, height * ridge(100, 50, 12), 100, northward=northward)
    assert np.abs(end).max() < 0.002 * height


def test_a_ring_is_as_high_near_an_edge_as_if_the_sea_went_on(grid_of, device):
    def peaks(cells):
        nodes = SPACING * (np.arange(cells) - cells // 2)
        sea = grid_of(4000.0, nodes, nodes)
        return simulate(sea, sea.copy(data=hump(cells, 5, 8, 6)), 0.1, device=device).max_height

    misses = np.abs(peaks(70) / peaks(160) - 1)
    assert float(misses.mean()) < 0.006
    assert float(misses.max()) < 0.1


@pytest.mark.slow
def test_the_level_returns_after_a_source_on_the_edge(surface_after):
    assert np.abs(surface_after(4000, hump(40, 0, 17, 6), 600)).max() < 1e-3
