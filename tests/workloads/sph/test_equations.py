"""One evaluation of the equations, against NumPy over all pairs."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad

from labkit.errors import LabError
from labkit.workloads.particles import Particles
from labkit.workloads.sph import Sph, degenerate, evrard
from labkit.workloads.sph.physics import Physics
from labkit.workloads.sph.reference import spline


def cloud(seed=0, count=300):
    random = np.random.default_rng(seed)
    position = random.random((count, 3)) ** 1.5
    velocity, heat = random.normal(size=(count, 3)), random.uniform(1, 2, count)
    return Particles(random.uniform(1, 2, count), position, velocity, 0.0, heat)


def electron_pressure(density, _):
    def at(x):
        return 8 * quad(lambda p: p**4 / np.hypot(1, p), 0, x, epsabs=0)[0]

    return degenerate.PRESSURE_UNIT * np.vectorize(at)(
        np.cbrt(density / degenerate.density_unit(2))
    )


def expected_rates(gas, support, pressure_of, box, conduction):
    """Every derivative is a finite difference, so none repeats the kernel's algebra."""
    m, u, support = gas.mass, gas.internal_energy, support[:, None]
    apart = gas.position - gas.position[:, None]
    apart = apart - box * np.round(apart / box) if box else apart
    r = np.linalg.norm(apart, axis=2)
    towards = apart / np.where(r > 0, r, 1)[:, :, None]
    up, down = 1 + 1e-6, 1 - 1e-6
    density = spline(r, support) @ m
    omega = 1 + (spline(r, support * up) - spline(r, support * down)) @ m / 6e-6 / density
    slope = (spline(abs(r - 1e-7), support) - spline(r + 1e-7, support)) / 2e-7
    pressure = pressure_of(density, u)
    sound2 = (pressure_of(density * up, u + 1e-6 * pressure / density) - pressure) / 1e-6 / density
    closing = np.einsum("ijk,ijk->ij", gas.velocity[:, None] - gas.velocity, towards)
    viscous = (np.sqrt(sound2)[:, None] + 2 * closing) * np.maximum(closing, 0) / 2
    gradient = slope / np.maximum(omega, 0.1)[:, None] / density[:, None]
    term = gradient * ((pressure / density)[:, None] + viscous)
    conducted = abs(closing) * (u - u[:, None]) * (gradient + gradient.T) / 2
    acceleration = -np.einsum("j,ij,ijk->ik", m, term + term.T, towards)
    return density, acceleration, (term * closing + conduction * conducted) @ m


@pytest.mark.parametrize(
    ("physics", "pressure_of", "mass_unit", "speed"),
    [
        ({"gamma": 1.4}, lambda density, u: 0.4 * density * u, 1, 1),
        ({"box": 1.0}, lambda density, u: 2 / 3 * density * u, 1, 1),
        ({"eos": "polytrope", "polytropic_constant": 0.1}, lambda d, _: 0.1 * d ** (5 / 3), 1, 1),
        ({"eos": "degenerate"}, electron_pressure, 1e4, 1e8),
        ({"eos": "degenerate"}, electron_pressure, 0.1, 1e7),
    ],
    ids=["ideal", "periodic", "polytrope", "relativistic electrons", "slow electrons"],
)
def test_density_momentum_and_energy_follow_the_equations(
    device, physics, pressure_of, mass_unit, speed
):
    gas = cloud()
    gas = replace(gas, mass=gas.mass * mass_unit, velocity=gas.velocity * speed)
    run = Sph(gas, gravity=0, neighbours=30, **physics, device=device)
    found = run._parcels
    density, acceleration, heating = expected_rates(
        gas, found["support"], pressure_of, physics.get("box"), "eos" not in physics
    )
    np.testing.assert_allclose(found["density"], density, rtol=1e-4)
    np.testing.assert_allclose(4 * np.pi / 3 * found["support"] ** 3 * density / gas.mass, 30, 1e-4)
    for name, expected in ("acceleration", acceleration), ("heating", heating):
        assert np.linalg.norm(found[name] - expected) < 3e-3 * np.linalg.norm(expected)


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32), count=st.integers(130, 400))
def test_pair_forces_conserve_momentum_and_energy(cpu, seed, count):
    gas = cloud(seed, count)
    found = Sph(gas, gravity=0, device=cpu)._parcels
    force = gas.mass[:, None] * found["acceleration"]
    assert np.abs(force.sum(axis=0)).max() < 1e-6 * np.abs(force).sum()
    power = np.concatenate([(force * gas.velocity).sum(axis=1), gas.mass * found["heating"]])
    assert abs(power.sum()) < 1e-6 * np.abs(power).sum()


def test_where_newtons_method_strays_the_smoothing_length_is_bisected(device):
    """A lone particle finds nothing, and then a whole heavy clump at once."""
    random = np.random.default_rng(3)
    position = np.concatenate([random.normal(size=(2000, 3)) * 1e-3, np.diag([1.0, -2, 3])])
    run = Sph(Particles(np.ones(2003), position, 0 * position, 0, np.ones(2003)), device=device)
    frame = run.frame
    assert frame.bisected[-3:].any()
    assert (run.bisected, run.unsolved) == (frame.bisected.sum(), 0)
    for i in range(2000, 2003):
        support, r = 2 * frame.h[i], np.linalg.norm(position - position[i], axis=1)
        assert 4 * np.pi / 3 * support**3 * spline(r, support).sum() == pytest.approx(58, rel=0.01)


def test_particles_with_no_possible_smoothing_length_are_reported_and_kept(device):
    gas = evrard(600)
    gas.position[:10] = 0.1
    with pytest.warns(UserWarning, match="for 10 of the particles, such as particle 0"):
        run = Sph(gas, device=device)
    before = run.energy().total
    assert len(run.advance(0.1)) == 600
    assert run.frame.unsolved.tolist() == [True] * 10 + [False] * 590
    assert run.progress.steps < 30
    assert run.energy().total == pytest.approx(before, rel=0.01)


def test_too_few_particles_for_one_smoothing_sphere_still_run(device):
    with pytest.warns(UserWarning, match="for 3 of the particles"):
        run = Sph(cloud(count=3), device=device)
    assert np.isfinite(run.advance(0.01).position).all()


@pytest.mark.parametrize(
    ("change", "physics", "words"),
    [
        ({"internal_energy": None}, {}, "no internal energy"),
        ({"mass": np.arange(300)}, {}, "particle 0 has no mass"),
        ({"internal_energy": np.full(300, 1e60)}, {}, "not finite"),
        ({}, {"box": 1, "gravity": 1}, "no gravity in a periodic box"),
        ({}, {"eos": "idael"}, "Did you mean 'ideal'"),
        ({}, {"gama": 2}, "Did you mean 'gamma'"),
        ({}, {"gamma": 1}, "gamma is 1"),
        ({}, {"neighbours": 5}, "neighbours is 5"),
    ],
)
def test_bad_gas_is_refused(cpu, change, physics, words):
    with pytest.raises(LabError, match=words):
        Sph(replace(cloud(), **change), **physics, device=cpu)


def test_the_spline_holds_a_unit_of_mass():
    assert quad(lambda r: 4 * np.pi * r**2 * spline(r, 3.0), 0, 4)[0] == pytest.approx(1)


def test_the_usual_softening_follows_the_spacing_and_not_the_extent():
    cube = np.random.default_rng(0).random((8000, 3))
    position = np.concatenate([cube, cube + 1e6])
    physics = Physics.of(Particles(np.ones(16_000), position, 0 * position), {})
    assert physics.softening == pytest.approx(0.1 / 20, rel=0.1)
