import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

from labkit.errors import LabError
from labkit.workloads.particles import Particles, energy, plummer


@pytest.mark.parametrize("count", [1, 2, 301])
@pytest.mark.parametrize("softening", [0, 0.1])
def test_energy_matches_scipy(device, count, softening):
    random = np.random.default_rng(count)
    mass = random.random(count) * (np.arange(count) % 5 != 4)
    position, velocity = random.normal(size=(2, count, 3))
    products = np.outer(mass, mass)[np.triu_indices(count, 1)]
    found = energy(
        Particles(mass, position, velocity), softening=softening, gravity=3, device=device
    )
    expected = -3 * np.sum(products / np.hypot(pdist(position), softening))
    assert found.potential == pytest.approx(expected, rel=1e-13)
    assert found.kinetic == pytest.approx(np.sum(mass[:, None] * velocity**2) / 2, rel=1e-13)


def test_coincident_particles_bind_each_other_when_softened_and_are_refused_when_not(device):
    twins = Particles([2, 1, 3], [[1, 1, 1], [1, 1, 9e99], [1, 1, 1]], np.zeros((3, 3)))
    assert energy(twins, softening=0.5, device=device).potential == pytest.approx(-12)
    with pytest.raises(LabError, match="particle 0 and particle 2 coincide"):
        energy(twins, device=device)


def test_plummer_follows_its_model(cpu):
    sphere = plummer(8000, seed=3)
    found = energy(sphere, device=cpu)
    assert (found.kinetic, found.potential) == pytest.approx((0.25, -0.5), rel=0.03)
    radius = np.linalg.norm(sphere.position, axis=1) / (3 * np.pi / 16)
    assert stats.kstest(radius, lambda r: r**3 / (1 + r**2) ** 1.5).pvalue > 0.01
    assert abs(sphere.velocity.sum(axis=0)).max() < 1e-10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], [], []), "has 0 particles"),
        (([1, 1], np.zeros((3, 2)), np.zeros((2, 3))), r"position has shape \(3, 2\)"),
        (([1], [[0, 0, 0]], "fast"), "velocity must be an array of numbers"),
        (([1, -1], np.zeros((2, 3)), np.zeros((2, 3))), "particle 1 has mass -1"),
    ],
)
def test_bad_arrays_are_refused(arguments, message):
    with pytest.raises(LabError, match=message):
        Particles(*arguments)


def test_particles_do_not_change_with_the_arrays_they_came_from():
    position = np.zeros((1, 3))
    particles = Particles(np.ones(1, np.float32), position, position)
    position[0, 0] = np.nan
    assert particles.position.tolist() == [[0, 0, 0]]
