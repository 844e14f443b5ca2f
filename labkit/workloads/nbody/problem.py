"""Particles and their law of gravity, as the force kernel must be given them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from labkit.devices.callers_arrays import beside, library, on_host
from labkit.errors import LabError, unknown
from labkit.workloads.particles.gravity import check_gravity, coincident_pair
from labkit.workloads.particles.state import Particles, untorched

PRECISIONS = ("single", "double-single", "double")
# Some 20 seconds for one sum of the forces, on the largest GPUs.
MOST_PAIRS = 2**44

# The kernel sees lengths near 1 and masses below 2^-24, and softens by 2^-50 at the least. So
# m / r^3 fits a float from a particle's pull on itself out to a million times the system's size.
_HEAVIEST = 2.0**-24
_LEAST_SOFTENING = {np.float32: 2.0**-50, np.float64: 2.0**-300}
_WIDEST = 2.0**20

# In double-single, a GPU may leave out the low parts of a pair that is further apart than NEAR
# times the source's distance from the origin, unless the source has more than a share of the mass.
NEAR, _HEAVY_SHARE = 1 / 16, 1 / 3000
# A warp's targets take the slow way together. Looking pays while few sources send them that way.
_WARP_TARGETS, _MOST_SLOW = 192, 0.3


def check_pairs(count: int, massive: int) -> None:
    if count * massive > MOST_PAIRS:
        raise LabError(
            f"{count:,} particles make more than {MOST_PAIRS:.2g} pairs, too many to sum "
            "directly. Use the tree (--method tree)."
        )


def _power_of_two_above(value: float) -> float:
    """Scaling by it rounds nothing."""
    return math.ldexp(1.0, min(math.frexp(value)[1], 1023))


@dataclass(frozen=True, eq=False)
class Problem:
    particles: Particles
    precision: str = "double-single"
    softening: float = 0.0
    gravity: float = 1.0

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise unknown("precision", self.precision, PRECISIONS)
        object.__setattr__(self, "particles", untorched(self.particles))
        check_pairs(len(self.particles), self.massive)
        check_gravity(self.particles, self.softening, self.gravity)
        if self.precision == "single" and self.softening == 0:
            rounded = (self.particles.position / self.length).astype(np.float32)
            if pair := coincident_pair(self.particles.mass, rounded):
                first, second = map(self.particles.name, pair)
                raise LabError(
                    f"{first} and {second} coincide once rounded to single precision. "
                    "Use double-single or double."
                )

    @property
    def real(self) -> type[np.floating]:
        return np.float64 if self.precision == "double" else np.float32

    @property
    def library(self) -> Any:
        """NumPy, or CuPy for particles on a GPU."""
        return library(self.particles.mass)

    @cached_property
    def order(self) -> np.ndarray:
        """Particles on the device are in this order: massless ones last, as they pull nothing."""
        return np.argsort(self.particles.mass == 0, kind="stable")

    @cached_property
    def massive(self) -> int:
        return int(np.count_nonzero(self.particles.mass))

    def in_input_order(self, values: np.ndarray) -> np.ndarray:
        restored: np.ndarray = self.library.empty(values.shape, values.dtype)
        restored[self.order] = values
        return restored

    @cached_property
    def length(self) -> float:
        """The size of the bulk of the system, which a few escapers do not change."""
        position = self.particles.position
        sample = on_host(position[:: max(len(position) // 1024, 1)])
        centre = np.median(sample, axis=0)
        typical = np.median(np.abs(sample - centre).max(axis=1))
        farthest = float(np.abs(position - beside(position, centre)).max())
        return _power_of_two_above(max(typical, farthest / _WIDEST, self.softening))

    @cached_property
    def heavy_mass(self) -> float:
        return _HEAVY_SHARE * float(self.particles.mass.sum())

    @cached_property
    def mostly_far(self) -> bool:
        """Whether few pairs need their low parts, as in a large cluster around the origin."""
        if self.precision != "double-single" or not self.massive:
            return False
        sources, targets = (
            on_host(self.order[np.linspace(0, count - 1, min(count, _WARP_TARGETS)).astype(int)])
            for count in (self.massive, len(self.particles))
        )
        source, target = (
            on_host(self.particles.position[at]) / self.length for at in (sources, targets)
        )
        apart = np.linalg.norm(source[:, None] - target, axis=2)
        near = apart < NEAR * np.linalg.norm(source, axis=1, keepdims=True)
        slow = (near & (sources[:, None] != targets)).any(axis=1)
        heavy = on_host(self.particles.mass[sources]) > self.heavy_mass
        return bool(np.mean(slow | heavy) < _MOST_SLOW)

    @property
    def crossing_time(self) -> float:
        pull = self.gravity * float(self.particles.mass.sum())
        return self.length * math.sqrt(self.length / pull) if pull else math.inf

    @property
    def kernel_softening2(self) -> np.floating:
        return self.real(max(self.softening / self.length, _LEAST_SOFTENING[self.real]) ** 2)

    @cached_property
    def units(self) -> dict[str, float]:
        """The first five fields of Control, in kernels/nbody.h."""
        mass = _power_of_two_above(self.particles.mass.max()) / _HEAVIEST
        fastest = max(np.abs(self.particles.velocity).max(), self.length / self.crossing_time)
        speed = _power_of_two_above(fastest)
        acceleration = self.gravity * mass / self.length / self.length
        return {
            "per_length": 1 / self.length,
            "per_speed": 1 / speed,
            "per_mass": 1 / mass,
            "acceleration_unit": acceleration,
            "jerk_unit": acceleration * speed / self.length,
        }
