"""Whole runs, against exact solutions and conservation laws. A GPU takes more particles."""

import warnings

import numpy as np
import pytest

from labkit.workloads.particles import read_particles
from labkit.workloads.sph import Sph, evrard, sedov, sod, white_dwarf
from labkit.workloads.sph.degenerate import hydrostatic_star


def run_to(until, gas, device):
    run = Sph(gas, device=device)
    before = run.energy().total
    run.advance(until)
    assert run.energy().total == pytest.approx(before, rel=2e-3)
    return run.frame.eval("pressure = 0.4 * density * u")


def mean_errors(frame, place, speed, exact):
    """Of density, speed and pressure, averaged over the volume."""
    found = frame.density, speed, frame.pressure
    misses = [abs(f - np.interp(place, exact[0], e)) for f, e in zip(found, exact[1:], strict=True)]
    return np.average(misses, axis=1, weights=1 / frame.density)


@pytest.mark.slow
def test_sods_tube_converges_on_the_exact_profile(device, shared):
    exact = np.loadtxt(shared / "hydro" / "sod-exact.out").T[:4]
    errors = []
    for count in (9000, 36_000) if device.info.kind == "gpu" else (4000, 9000):
        tube = run_to(0.2, sod(count), device).query("x < 1")
        errors.append(mean_errors(tube, tube.x, tube.vx, exact))
    assert (errors[1] < 0.8 * errors[0]).all()
    assert tube.query("0.55 < x < 0.75").vx.median() == pytest.approx(0.92745, rel=0.03)
    assert tube.query("0.55 < x < 0.75").pressure.median() == pytest.approx(0.30313, rel=0.05)


@pytest.mark.slow
def test_sedovs_blast_converges_on_the_exact_profile(device, shared):
    exact = np.loadtxt(shared / "hydro" / "spherical_sedov.dat").T[[1, 2, 5, 4]]
    errors = []
    for count in (11_000, 108_000) if device.info.kind == "gpu" else (2000, 11_000):
        box = run_to(0.01, sedov(count), device)
        outwards = box[["x", "y", "z"]].to_numpy() - 0.2
        radius = np.linalg.norm(outwards, axis=1)
        speed = (outwards * box[["vx", "vy", "vz"]].to_numpy()).sum(axis=1) / radius
        errors.append(mean_errors(box, radius, speed, exact))
    assert (errors[1] < 0.9 * errors[0]).all()
    assert radius[box.density.idxmax()] == pytest.approx(exact[0, exact[1].argmax()], rel=0.05)


@pytest.mark.slow
def test_the_evrard_file_collapses_bounces_and_keeps_its_energy(device, shared):
    run = Sph(read_particles(shared / "particles" / "gassphere_littleendian.dat"), device=device)
    energies = [run.energy()]
    for until in np.linspace(0.2, 3, 15):
        run.advance(until)
        energies.append(run.energy())
    assert [each.total for each in energies] == pytest.approx([energies[0].total] * 16, rel=0.01)
    assert 1 < max(each.thermal for each in energies) < 1.76
    assert energies[-1].thermal == pytest.approx(-energies[-1].potential / 2, rel=0.15)


@pytest.mark.parametrize("mass", [0.51, 0.897])
@pytest.mark.slow
def test_a_relaxed_white_dwarf_holds_its_half_mass_radius(device, mass):
    # Smoothing and softening swell a star of so few particles as a CPU can run here.
    count, spans, tolerance = (
        (20_000, 10, 0.03) if device.info.backend == "cuda" else (1000, 1, 0.08)
    )
    star, run = hydrostatic_star(mass), Sph(white_dwarf(count, mass), device=device)
    run.relax()
    assert (run.particles.time, run.energy().kinetic) == (0, 0)
    for until in np.linspace(0, spans * star.dynamical_time, 2 * spans + 1):
        run.advance(until)
        assert run.half_mass_radius == pytest.approx(star.radius_holding(0.5), rel=tolerance)


def test_an_interrupted_run_goes_on_from_its_last_stop(cpu):
    def interrupt(_):
        raise KeyboardInterrupt

    run, undisturbed = (Sph(evrard(500), device=cpu) for _ in range(2))
    with pytest.raises(KeyboardInterrupt):
        run.advance(0.2, interrupt)
    assert vars(run.energy()) == pytest.approx(vars(undisturbed.energy()))
    np.testing.assert_allclose(
        run.advance(0.2).position, undisturbed.advance(0.2).position, 0, 1e-6
    )


@pytest.mark.parametrize(
    ("mass", "weight", "needed"), [(1.3, 2, 20_000), (0.9, 2, 3500), (1.1, 2.15, 16_000)]
)
def test_a_star_with_too_few_particles_says_how_many_it_needs(mass, weight, needed):
    with pytest.warns(UserWarning, match=f"needs {needed:,} particles"):
        white_dwarf(2000, mass, weight)
    with warnings.catch_warnings(action="error"):
        white_dwarf(needed, mass, weight)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_a_star_with_just_enough_particles_keeps_its_radius(cpu):
    star, run = hydrostatic_star(0.6), Sph(white_dwarf(2000, 0.6), device=cpu)
    run.relax()
    run.advance(3 * star.dynamical_time)
    assert run.half_mass_radius == pytest.approx(star.radius_holding(0.5), rel=0.07)
