"""What every gravity solver checks first and reports last: close pairs, and the total energy."""

import math
import warnings
from dataclasses import dataclass

import numpy as np

from labkit.devices import Device
from labkit.devices.callers_arrays import device_for, fetched, library
from labkit.errors import LabError, LaunchError
from labkit.rounding import ceil_div
from labkit.workloads.lanes import vector_lanes
from labkit.workloads.particles.state import Particles, untorched

# Pairs in one launch. Longer launches would hold off Ctrl-C, and a display's watchdog ends them.
_PAIRS_A_LAUNCH = 1 << 32


class _Sum:
    @property
    def total(self) -> float:
        return sum(vars(self).values())


@dataclass(frozen=True)
class Energy(_Sum):
    kinetic: float
    potential: float


@dataclass(frozen=True)
class GasEnergy(_Sum):
    kinetic: float
    thermal: float
    potential: float


def kinetic_energy(particles: Particles) -> float:
    particles = untorched(particles)
    return float(particles.mass @ np.square(particles.velocity).sum(axis=1) / 2)


def check_constants(softening: float, gravity: float) -> None:
    if not 0 <= softening < math.inf:
        raise LabError(f"softening is {softening}; it must be zero or a positive length.")
    if not 0 < gravity < math.inf:
        raise LabError(f"the gravitational constant is {gravity}; it must be positive.")


def check_stated_gravity(particles: Particles, gravity: float) -> None:
    """G = 1 is the default, and so may be an oversight."""
    if gravity == 1 and (stated := particles.settings.get("gravity")) and stated != 1:
        warnings.warn(
            f"these particles have G = {stated:g} in their units, which is being ignored: this "
            'uses G = 1. To use theirs, give gravity=particles.settings["gravity"].',
            stacklevel=1,
        )


def check_gravity(particles: Particles, softening: float, gravity: float) -> None:
    """Refuse constants that make no sense, and pairs whose force would be infinite."""
    check_constants(softening, gravity)
    check_stated_gravity(particles, gravity)
    if softening == 0 and (pair := coincident_pair(particles.mass, particles.position)):
        first, second = map(particles.name, pair)
        raise LabError(
            f"{first} and {second} coincide, at {particles.position[pair[0]].tolist()}, so the "
            "force between them is infinite. Merge or move them, or give a softening."
        )


def coincident_pair(mass: np.ndarray, position: np.ndarray) -> tuple[int, int] | None:
    """Two particles in one place, of which at least one has mass."""
    # Only those that share an x need the full sort, and they are nearly always few.
    order = np.argsort(position[:, 0])
    tied = np.diff(position[order, 0]) == 0
    if not tied.any():
        return None
    order = np.union1d(order[:-1][tied], order[1:][tied])
    order = order[np.lexsort(position[order].T.copy(order="C"))]
    first, second = order[:-1], order[1:]
    found = (position[first] == position[second]).all(axis=1) & (mass[first] + mass[second] > 0)
    return (int(first[found][0]), int(second[found][0])) if found.any() else None


def check_double_precision(device: Device) -> None:
    if not device.info.limits.double_precision:
        raise LaunchError(
            f"{device.info.name} has no double precision, in which orbits and energies are kept. "
            "Choose another device, such as cpu."
        )


def energy(
    particles: Particles,
    *,
    softening: float = 0.0,
    gravity: float = 1.0,
    device: Device | str | None = None,
) -> Energy:
    """The `kinetic`, `potential` and `total` energy, summed over all pairs in double precision.

    `softening` is Plummer's length, and `gravity` is G.
    """
    device, particles = device_for(particles.position, device), untorched(particles)
    check_gravity(particles, softening, gravity)
    check_double_precision(device)
    massive = particles.mass > 0
    mass = particles.mass[massive]
    depth = _depths(device, mass, particles.position[massive], softening)
    with np.errstate(all="ignore"):
        kinetic = mass * np.square(particles.velocity[massive]).sum(axis=1) / 2
        binding = gravity * mass * depth
    if not (finite := np.isfinite(kinetic + binding)).all():
        culprit = particles.name(np.flatnonzero(massive)[np.argmin(finite)])
        raise LabError(f"the energy of {culprit} overflows double precision. Check its units.")
    return Energy(float(kinetic.sum()), 0.0 - float(binding.sum()))


def _depths(device: Device, mass: np.ndarray, position: np.ndarray, softening: float) -> np.ndarray:
    count = len(mass)
    if count == 0:
        return mass
    defines = {"REAL": "double", "LANES": vector_lanes(device, np.float64)}
    binding = device.build("particles_energy.cl", defines)["binding"]
    columns = [device.upload(column) for column in (mass, *position.T)]
    depth = device.empty(count, np.float64)
    group = 128 if device.info.kind == "gpu" else 16
    # A GPU needs tens of thousands of work-items to be full, however long each one runs.
    batch = max(_PAIRS_A_LAUNCH // count, device.info.limits.multiprocessors * 8 * group)
    for first in range(0, count, batch):
        end = min(first + batch, count)
        span = np.float64(softening) ** 2, np.int32(first), np.int32(end)
        binding(ceil_div(end - first, group), group, *columns, *span, depth)
        device.synchronize()
    found: np.ndarray = fetched(device, depth, library(mass))
    return found
