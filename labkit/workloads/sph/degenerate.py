"""Chandrasekhar's cold electron gas, and the stars made of it. Units are cgs."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import constants
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

from labkit.errors import LabError

G = constants.G * 1e3
SOLAR_MASS = 1.3271244e26 / G  # from the IAU's nominal GM
_COMPTON = constants.h / (constants.m_e * constants.c) * 1e2
# P = PRESSURE_UNIT × f(x), where x is the Fermi momentum over m_e c.
PRESSURE_UNIT = math.pi / 3 * constants.m_e * constants.c**2 * 1e7 / _COMPTON**3
_CENTRAL_X = (1e-2, 1e3)


def density_unit(electron_weight: float) -> float:
    """The density at x = 1. `electron_weight` is μₑ, the nucleons for each electron."""
    return 8 * math.pi / 3 * electron_weight * constants.m_u * 1e3 / _COMPTON**3


def cold_energy(density: np.ndarray, electron_weight: float) -> np.ndarray:
    """For each gram: the work done in compressing it to this density."""
    unit = density_unit(electron_weight)
    x = np.cbrt(density / unit)
    root = np.hypot(1, x)
    closed = 8 * (root - 1) - (x * (2 * x**2 - 3) * root + 3 * np.arcsinh(x)) / x**3
    series = x**2 * (12 / 5 - x**2 * (3 / 7 - x**2 / 6))
    return PRESSURE_UNIT / unit * np.where(x < 0.03, series, closed)


@dataclass(frozen=True, eq=False)
class Star:
    """A hydrostatic profile, from the centre to the surface."""

    radii: np.ndarray
    densities: np.ndarray
    enclosed: np.ndarray

    @property
    def radius(self) -> float:
        return float(self.radii[-1])

    @property
    def mass(self) -> float:
        return float(self.enclosed[-1])

    @property
    def dynamical_time(self) -> float:
        return math.sqrt(self.radius**3 / (G * self.mass))

    def radius_holding(self, share: np.ndarray | float) -> np.ndarray:
        return np.interp(np.cbrt(share), np.cbrt(self.enclosed / self.mass), self.radii)


def _integrated(central_x: float, electron_weight: float) -> Star:
    """Solves ∇²y = −x³, where y = √(1 + x²) − 1 is the enthalpy, out to y = 0."""
    unit = density_unit(electron_weight)
    length = math.sqrt(2 * PRESSURE_UNIT / (math.pi * G)) / unit
    central_y = math.hypot(1, central_x) - 1

    def cubed_x(y: np.ndarray) -> np.ndarray:
        return np.maximum(y * (y + 2), 0) ** 1.5

    def slopes(r: float, state: np.ndarray) -> list[float]:
        return [-state[1] / r**2, r**2 * float(cubed_x(state[0]))]

    def surface(_: float, state: np.ndarray) -> float:
        return state[0]

    surface.terminal = True  # type: ignore[attr-defined]
    core = math.sqrt(central_y / central_x**3)
    first = 1e-5 * core
    start = [central_y, (first * central_x) ** 3 / 3]
    solution = solve_ivp(
        slopes, (first, 20 * core), start, "DOP853", None, True, surface, rtol=1e-9, atol=1e-30
    )
    radii = np.linspace(first, solution.t[-1], 2001)
    y, enclosed = solution.sol(radii)
    return Star(radii * length, unit * cubed_x(y), 4 * math.pi * unit * length**3 * enclosed)


@cache
def chandrasekhar_limit(electron_weight: float) -> float:
    """In solar masses."""
    return _integrated(_CENTRAL_X[1], electron_weight).mass / SOLAR_MASS


@cache
def hydrostatic_star(solar_masses: float, electron_weight: float = 2.0) -> Star:
    if not 1 <= electron_weight <= 3:
        raise LabError(f"electron_weight is {electron_weight}; it must be from 1 to 3. 2 is usual.")

    def mass_at(log_x: float) -> float:
        return _integrated(math.exp(log_x), electron_weight).mass / SOLAR_MASS

    ends = np.log(_CENTRAL_X)
    lightest, limit = mass_at(ends[0]), chandrasekhar_limit(electron_weight)
    if solar_masses >= limit:
        raise LabError(
            f"a white dwarf of {solar_masses:g} solar masses cannot exist: above the Chandrasekhar "
            f"limit, {limit:.3f} for μₑ = {electron_weight:g}, its electrons' pressure cannot hold "
            "it up at any radius. Give a smaller mass."
        )
    if not solar_masses > lightest:
        raise LabError(f"the mass is {solar_masses:g}; give {lightest:.1g} to {limit:.3f} suns.")
    log_x = brentq(lambda log_x: mass_at(log_x) - solar_masses, *ends, xtol=1e-8)
    return _integrated(math.exp(log_x), electron_weight)
