"""Whole runs from CuPy or Torch arrays, against the same runs from NumPy arrays."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from labkit.errors import LabError
from labkit.workloads.nbody import Hermite, forces
from labkit.workloads.nbody.first_steps import nearest_on_device
from labkit.workloads.particles import Particles, energy, plummer, read_particles, write_particles
from labkit.workloads.sph import Sph, evrard, white_dwarf
from labkit.workloads.tree import Leapfrog
from labkit.workloads.tsunami import Fault, generated_basin, resume, simulate

gpu = pytest.mark.gpu
QUAKE = Fault(1.5e6, 8e5, "top center", 20, 10, 15, 90, length_km=200, width_km=80, slip_m=5)


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def moved(particles, there):
    return replace(particles, position=there(particles.position), mass=there(particles.mass))


def host_bytes(call):
    """The most main memory that a second call holds at once."""
    call()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_the_search_of_every_pair_finds_a_kd_trees_neighbours(device):
    sphere = plummer(700)
    mass = sphere.mass * (np.arange(700) % 3 > 0)
    index, distance = nearest_on_device(device, mass, sphere.position)
    expected, found = KDTree(sphere.position[mass > 0]).query(sphere.position, k=2)
    other = np.arange(700), (mass > 0).astype(int)
    np.testing.assert_array_equal(index, np.flatnonzero(mass)[found[other]])
    np.testing.assert_allclose(distance, expected[other], rtol=1e-12)
    assert nearest_on_device(device, np.ones(1), np.zeros((1, 3)))[1] == np.inf


@gpu
def test_forces_and_energy_are_those_from_the_host(library):
    (there, back), sphere = library, plummer(3000)
    sphere = replace(sphere, mass=sphere.mass * (np.arange(3000) % 7 > 0))
    for precision in ("single", "double-single"):
        found = forces(moved(sphere, there), precision=precision)
        for each, expected in zip(found, forces(sphere, precision=precision), strict=True):
            np.testing.assert_allclose(back(each), expected, rtol=1e-6, atol=1e-9)
    assert energy(moved(sphere, there)).total == pytest.approx(energy(sphere).total, rel=1e-12)


@gpu
@pytest.mark.parametrize(
    ("kind", "make", "options"),
    [
        (Hermite, lambda: plummer(5), {}),
        (Hermite, lambda: plummer(2000), {}),
        (Leapfrog, lambda: plummer(2000), {"softening": 0.02}),
        (Sph, lambda: evrard(2000), {}),
    ],
)
def test_a_run_gives_the_callers_kind_and_goes_on(library, kind, make, options, tmp_path):
    (there, back), start = library, make()
    given = moved(start, there)
    ours, usual = kind(given, **options), kind(start, **options)
    for until in (2**-6, 2**-5):
        end, expected = ours.advance(until), usual.advance(until)
        np.testing.assert_allclose(back(end.position), expected.position, atol=1e-7)
        np.testing.assert_allclose(back(end.velocity), expected.velocity, atol=1e-5)
    assert ours.energy().total == pytest.approx(usual.energy().total, rel=1e-6)
    np.testing.assert_array_equal(back(given.position), start.position)
    write_particles(end, tmp_path / "end.hdf5")
    np.testing.assert_array_equal(read_particles(tmp_path / "end.hdf5").mass, end.frame["m"])
    if kind is Hermite:
        assert back(ours.steps_taken).sum() == pytest.approx(usual.steps_taken.sum(), rel=0.02)
        assert back(ours.time_steps).min() > 0
        assert ours.bottleneck() is None


@gpu
def test_a_star_relaxes_where_it_is(library):
    (there, back), star = library, white_dwarf(4000, 0.5)
    ours, usual = Sph(moved(star, there)), Sph(star)
    np.testing.assert_allclose(back(ours.relax(0.2).density), usual.relax(0.2).density, rtol=1e-4)
    assert ours.half_mass_radius == pytest.approx(usual.half_mass_radius, rel=1e-4)
    np.testing.assert_allclose(ours.frame["h"], usual.frame["h"], rtol=1e-4)


@gpu
@pytest.mark.parametrize("kind", [Hermite, Leapfrog, Sph])
def test_no_particles_go_through_the_host(cupy, kind):
    start = moved(evrard(300_000), cupy.asarray)
    peak = host_bytes(lambda: kind(start, softening=0.01).advance(2**-12))
    assert peak < start.position.nbytes / 2


@gpu
def test_bad_particles_on_a_gpu_get_the_usual_messages(library):
    there, sphere = library[0], plummer(100)
    with pytest.raises(LabError, match="Leave out the device"):
        Hermite(moved(sphere, there), device="cpu")
    with pytest.raises(LabError, match="Leave out devices"):
        Leapfrog(moved(sphere, there), devices=2)
    position = sphere.position.copy()
    position[9] = position[4]
    with pytest.raises(LabError, match="particle 4 and particle 9 coincide"):
        Hermite(Particles(sphere.mass, there(position), sphere.velocity))
    position[7, 0] = np.nan
    with pytest.raises(LabError, match="particle 7 has position"):
        Particles(sphere.mass, there(position), sphere.velocity)
    falling = Particles([1, 1], there(np.eye(2, 3)), np.zeros((2, 3)))
    with pytest.raises(LabError, match=r"particle \d, .* from particle \d, collapsed"):
        Hermite(falling).advance(10)


def on_gpu(grid, cupy):
    return grid.copy(data=cupy.asarray(grid.to_numpy()))


def globe():
    basin = generated_basin()[:, :240]
    nodes = {"y": np.linspace(85, -85, 161), "x": np.arange(240) * 1.5}
    return basin.assign_coords(nodes).rename(y="lat", x="lon")


def hump(grid):
    rows, columns = np.indices(grid.shape) / np.reshape(grid.shape, (2, 1, 1))
    return grid.copy(data=np.exp(-200 * ((rows - 0.5) ** 2 + (columns - 0.6) ** 2)))


@gpu
@pytest.mark.parametrize("spherical", [False, True])
def test_a_tsunami_on_a_gpus_depths_is_that_from_the_host(cupy, spherical):
    depth = globe() if spherical else generated_basin()
    source, gauge = (hump(depth), (200, 5)) if spherical else (QUAKE, (1.7e6, 8e5))
    options = {"gauges": [gauge], "frames": 3, "refine": 2}
    expected = resume(simulate(depth, source, 0.5, **options), 1)
    given = on_gpu(depth, cupy), on_gpu(source, cupy) if spherical else source
    found = resume(simulate(*given, 0.5, **options), 1)
    assert isinstance(found["max_height"].data, cupy.ndarray)
    assert found.attrs["notes"] == expected.attrs["notes"]
    for name, values in found.as_numpy().items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-5, atol=1e-6, err_msg=name)


@gpu
def test_no_depths_go_through_the_host(cupy):
    basin = generated_basin()
    depth = basin.interp(x=np.linspace(0, 2.4e6, 2000), y=np.linspace(0, 1.6e6, 2000))
    given = on_gpu(depth, cupy), on_gpu(hump(depth), cupy)
    assert host_bytes(lambda: simulate(*given, 0.01, frames=2)) < depth.nbytes / 3


@gpu
def test_bad_depths_on_a_gpu_get_the_usual_messages(cupy):
    basin = generated_basin()
    with pytest.raises(LabError, match="is on land"):
        simulate(on_gpu(basin, cupy), QUAKE, 1, gauges=[(2.39e6, 8e5)])
    with pytest.raises(LabError, match="no data in 241"):
        simulate(on_gpu(basin.where(basin.y > 0), cupy), QUAKE, 1)
    with pytest.raises(LabError, match="unstable above 1"):
        simulate(on_gpu(basin, cupy), QUAKE, 3, courant=1.9)


@gpu
def test_a_stream_that_waits_for_no_other_changes_nothing(cupy):
    sphere = plummer(50_000)
    expected = Leapfrog(sphere, softening=0.01, dt=0.01).advance(0.02).position
    with cupy.cuda.Stream(non_blocking=True):
        found = Leapfrog(sphere, softening=0.01, dt=0.01).advance(0.02).position
    np.testing.assert_array_equal(found, expected)
