import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.errors import LabError
from labkit.workloads.particles import plummer
from labkit.workloads.tree import accelerations, potentials
from labkit.workloads.tree.fields import built
from labkit.workloads.tree.gravity import Law
from labkit.workloads.tree.reference import Reference
from labkit.workloads.tree.tree_devices import TreeDevices

SPHERE = plummer(1500)


def direct(position, mass, softening=0.0):
    apart = position - position[:, None]
    distance = np.sqrt(np.square(apart).sum(axis=2) + softening**2)
    np.fill_diagonal(distance, np.inf)
    return np.einsum("ij,ijk->ik", mass / distance**3, apart), -(mass / distance).sum(axis=1)


def errors(found, expected):
    return np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)


@pytest.mark.parametrize("softening", [0, 0.05])
def test_at_theta_zero_the_tree_is_the_direct_sum(device, softening):
    given = {"theta": 0, "softening": softening, "gravity": 3.0, "device": device}
    pull, depth = direct(SPHERE.position, 3 * SPHERE.mass, softening)
    assert errors(accelerations(SPHERE.position, SPHERE.mass, **given), pull).max() < 1e-5
    np.testing.assert_allclose(potentials(SPHERE.position, SPHERE.mass, **given), depth, 1e-5)


@pytest.mark.parametrize("softening", [0, 0.3])
@pytest.mark.slow
def test_errors_fall_with_theta_and_with_quadrupoles(device, softening):
    pull, depth = direct(SPHERE.position, SPHERE.mass, softening)

    def medians(theta, quadrupole):
        given = {"theta": theta, "quadrupole": quadrupole, "softening": softening, "device": device}
        return np.median(
            [
                errors(accelerations(SPHERE.position, SPHERE.mass, **given), pull),
                abs(potentials(SPHERE.position, SPHERE.mass, **given) / depth - 1),
            ],
            axis=1,
        )

    rough, usual, strict = medians(0.7, False), medians(0.7, True), medians(0.35, True)
    assert (usual < rough / 2).all()
    assert (strict < usual / 6).all()
    assert usual[0] < 1.2e-3


def awkward(name):
    random = np.random.default_rng(1)
    ball = random.normal(size=(400, 3))
    return {
        "three points": (np.outer([0, 1, 10], [1.0, 0, 0]), 0),
        "a line": (np.outer(random.random(600) ** 3, [1, 2, -1]), 0),
        "coincident": (np.concatenate([ball, np.ones((300, 3)), ball[:50]]), 0.01),
        "far clusters": (np.concatenate([ball, ball[::-1] * 0.9 + 1e6]), 0),
        "few in far clusters": (np.concatenate([ball[:9], ball[9:20] + 1e6]), 0),
        "far from the origin": (ball + 1e9, 0),
        "a hard binary": (np.concatenate([ball, ball[:1] + 1e-8]), 0),
    }[name]


@pytest.mark.parametrize(
    "name",
    [
        *("three points", "a line", "coincident", "far clusters", "few in far clusters"),
        *("far from the origin", "a hard binary"),
    ],
)
def test_awkward_inputs_get_the_right_forces(device, name):
    position, softening = awkward(name)
    mass = np.random.default_rng(2).uniform(1, 2, len(position))
    pull, depth = direct(position, mass, softening)
    given = {"softening": softening, "device": device}
    assert errors(accelerations(position, mass, theta=0, **given), pull).max() < 2e-4
    assert np.percentile(errors(accelerations(position, mass, **given), pull), 99) < 0.02
    np.testing.assert_allclose(potentials(position, mass, **given), depth, 3e-3)


@pytest.mark.parametrize("how", ["coincident", "far clusters"])
def test_clustering_does_not_turn_the_walk_into_a_direct_sum(device, how):
    ball = plummer(10_000).position
    position = np.concatenate([ball, ball * 0 if how == "coincident" else ball + 1e8])
    field = built(position, 1.0, Law(softening=1e-3), TreeDevices(device), None, None)
    field.walk()
    counted = field.interactions()
    assert (counted.nodes + counted.particles) / len(position) < 2000


@given(seed=st.integers(0, 2**32), count=st.integers(2, 90), power=st.integers(-30, 30))
def test_any_units_and_any_order_give_the_direct_sum(cpu, seed, count, power):
    random = np.random.default_rng(seed)
    position = random.normal(size=(count, 3)) * 10.0**power
    mass = random.choice([0, 1, 1e-6], count) * 7.0**-power
    mass[:2] = 7.0**-power
    found = accelerations(position, mass, theta=0, leaf=int(random.integers(1, 40)), device=cpu)
    assert errors(found, direct(position, mass)[0]).max() < 1e-4


def test_one_particle_and_coincident_ones_pull_nothing_but_feel_each_others_potential(device):
    assert not accelerations([[1, 2, 3]], 1, device=device).any()
    assert not potentials([[1, 2, 3]], 1, device=device).any()
    together = np.ones((100, 3), np.float32)
    assert not accelerations(together, 2, softening=0.5, device=device).any()
    np.testing.assert_allclose(potentials(together, 2, softening=0.5, device=device), -396, 1e-5)


def test_two_devices_give_the_bits_that_one_does(cpu):
    for count in (3, 1500):
        arrays = SPHERE.position[:count], SPHERE.mass[:count]
        alone, split = (accelerations(*arrays, device=cpu, devices=n) for n in (1, 2))
        np.testing.assert_array_equal(split, alone)


def test_the_sampled_reference_is_the_direct_sum(device):
    reference, (pull, _) = Reference(device, SPHERE), direct(SPHERE.position, SPHERE.mass)
    assert max(reference.errors(pull)) < 1e-12
    assert reference.errors(1.01 * pull) == pytest.approx((0.01, 0.01))


@pytest.mark.parametrize(
    ("position", "mass", "options", "words"),
    [
        ([[0, 0, 0], [1, 0, 0], [0, 0, 0]], 1, {}, "particle 0 and particle 2 coincide"),
        ([[0, 0, 0], [1, np.nan, 0]], 1, {}, "particle 1 has position"),
        ([[0, 0, 0], [1, 0, 0]], [1, -1], {}, "particle 1 has mass"),
        ([[-1e308, 0, 0], [1e308, 0, 0]], 1, {}, "overflow"),
        ([[0, 0], [1, 0]], 1, {}, "shape"),
        ([[0, 0, 0]], [1, 2], {}, "shape"),
        (np.empty((0, 3)), 1, {}, "0 particles"),
        ([[0, 0, 0]], 1, {"theta": 2}, "theta"),
        ([[0, 0, 0]], 1, {"softening": -1}, "softening"),
        ([[0, 0, 0]], 1, {"leaf": 0}, "leaf"),
        ([[0, 0, 0]], 1, {"group": 48}, "power of two"),
    ],
)
def test_bad_input_is_refused_by_name(cpu, position, mass, options, words):
    with pytest.raises(LabError, match=words):
        accelerations(position, mass, **options, device=cpu)
