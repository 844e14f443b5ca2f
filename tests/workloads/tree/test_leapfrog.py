import numpy as np
import pytest

from labkit.errors import LabError
from labkit.workloads.nbody import Hermite
from labkit.workloads.particles import Particles, energy, plummer
from labkit.workloads.tree import Leapfrog, leapfrog

BINARY = Particles([0.5, 0.5], [[0.5, 0, 0], [-0.5, 0, 0]], [[0, 0.5, 0], [0, -0.5, 0]])


def test_a_circular_orbit_closes_to_second_order(device):
    def miss(steps):
        end = Leapfrog(BINARY, dt=1 / steps, device=device).advance(1.0)
        return np.linalg.norm(end.position[0] - [np.cos(1) / 2, np.sin(1) / 2, 0])

    assert miss(10) / miss(20) == pytest.approx(4, rel=0.02)


def test_a_cluster_moves_as_the_hermite_method_moves_it(device):
    start = plummer(400)
    ours = Leapfrog(start, softening=0.05, device=device).advance(0.125)
    theirs = Hermite(start, softening=0.05, device=device).advance(0.125)
    np.testing.assert_allclose(ours.position, theirs.position, atol=1e-4)
    np.testing.assert_allclose(ours.velocity, theirs.velocity, atol=2e-3)


@pytest.mark.gpu
def test_the_talks_plummer_sphere_keeps_its_energy_as_fdps_did():
    run = Leapfrog(plummer(65_536), softening=1 / 32)
    before = run.energy().total
    run.advance(0.125)
    assert abs(run.energy().total / before - 1) < 3.1e-5


def test_a_large_runs_energy_from_the_tree_is_close_to_the_sum_over_all_pairs(cpu, monkeypatch):
    monkeypatch.setitem(leapfrog._MOST_SUMMED, "cpu", 0)
    start = plummer(3000)
    found = Leapfrog(start, softening=0.01, device=cpu).energy()
    assert vars(found) == pytest.approx(vars(energy(start, softening=0.01, device=cpu)), rel=3e-6)


def test_an_interrupted_run_goes_on_from_its_last_stop(cpu):
    def interrupt(_):
        raise KeyboardInterrupt

    run = Leapfrog(BINARY, device=cpu)
    with pytest.raises(KeyboardInterrupt):
        run.advance(0.5, interrupt)
    expected = Leapfrog(BINARY, device=cpu).advance(0.5)
    np.testing.assert_array_equal(run.advance(0.5).position, expected.position)


def test_a_run_that_needs_too_many_steps_stops_and_names_the_particle(cpu):
    position = [[9, 0, 0], [0, 0, 0], [1e-6, 0, 0]]
    run = Leapfrog(Particles([1, 1, 2], position, np.zeros((3, 3))), max_steps=5, device=cpu)
    with pytest.raises(LabError, match="set by particle 1"):
        run.advance(1.0)
