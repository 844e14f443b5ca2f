import numpy as np
import pytest
from scipy.integrate import quad

from labkit.errors import LabError
from labkit.workloads.sph import degenerate, white_dwarf
from labkit.workloads.sph.degenerate import hydrostatic_star


@pytest.mark.parametrize(
    ("mass", "central_density", "kilometres"), [(0.510, 1.948e6, 9704), (0.897, 1.558e7, 6475)]
)
def test_stars_have_the_tabulated_radius_and_density(mass, central_density, kilometres):
    star = hydrostatic_star(mass)
    assert star.radius / 1e5 == pytest.approx(kilometres, rel=1e-3)
    assert star.densities[0] == pytest.approx(central_density, rel=5e-3)


def test_a_light_star_is_the_lane_emden_polytrope():
    star = hydrostatic_star(0.002)
    mean_density = star.mass / (4 * np.pi / 3 * star.radius**3)
    assert star.densities[0] / mean_density == pytest.approx(3.65375**3 / 3 / 2.71406, rel=1e-3)


@pytest.mark.parametrize("x", [0.001, 0.029, 0.031, 1, 30])
def test_the_cold_energy_is_the_electrons_kinetic_energy(x):
    unit = degenerate.density_unit(2)
    kinetic = quad(lambda p: p**4 / (np.hypot(1, p) + 1), 0, x, epsabs=0)[0]
    expected = 24 * degenerate.PRESSURE_UNIT * kinetic / (unit * x**3)
    assert degenerate.cold_energy(np.array(unit * x**3), 2) == pytest.approx(expected, rel=1e-7)


@pytest.mark.filterwarnings("ignore:a white dwarf")
def test_a_mass_above_the_limit_is_refused_with_the_reason():
    with pytest.raises(LabError, match=r"Chandrasekhar limit, 1\.456 .* pressure cannot hold"):
        white_dwarf(1000, 1.46)
    assert len(white_dwarf(1000, 1.46, electron_weight=1.9)) == 1000
    for mass in (0, -1, np.nan):
        with pytest.raises(LabError, match="the mass is"):
            white_dwarf(1000, mass)
