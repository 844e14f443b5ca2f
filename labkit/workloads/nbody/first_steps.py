"""Time steps to start with, before Aarseth's criterion has a step to look back on."""

from functools import reduce
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from labkit.devices import Device
from labkit.devices.callers_arrays import fetched, is_on_gpu, library
from labkit.rounding import ceil_div
from labkit.workloads.nbody.problem import Problem
from labkit.workloads.particles.state import Particles

# A particle that nothing pulls could take any step; the kernels need a finite one.
_LONGEST = 2.0**200
_CAUTION = 0.5
_GROUP = 128


def nearest_massive(particles: Particles, device: Device) -> tuple[np.ndarray, np.ndarray]:
    """For each particle, the nearest other particle with mass, and how far that is.

    Where there is none, the distance is infinite.
    """
    mass, position = particles.mass, particles.position
    if is_on_gpu(position):
        return nearest_on_device(device, mass, position)
    massive, everyone = np.flatnonzero(mass), np.arange(len(mass))
    tree = KDTree(position[massive], balanced_tree=False, compact_nodes=False)
    # In the tree's own order, each search finds its nodes in the cache.
    asked = np.r_[massive[tree.indices], np.flatnonzero(mass == 0)]
    distance, found = tree.query(position[asked], k=2, workers=-1 if len(mass) > 10_000 else 1)
    index, place = np.append(massive, 0)[found], np.empty_like(asked)
    place[asked] = everyone
    pick = place, (index[place, 0] == everyone).astype(int)
    return index[pick], distance[pick]


def nearest_on_device(device: Device, mass: np.ndarray, position: np.ndarray) -> tuple[Any, Any]:
    """It looks at every pair, as the first forces do."""
    device.synchronize()
    count, massive = len(mass), np.flatnonzero(mass).astype(np.int32)
    index, distance = device.empty(count, np.int32), device.empty(count, np.float64)
    inputs = device.upload(position), np.int32(count), device.upload(massive)
    kernel = device.build("nbody_nearest.cl")["find_nearest"]
    kernel(ceil_div(count, _GROUP), _GROUP, *inputs, np.int32(len(massive)), index, distance)
    found = fetched(device, index, library(mass)), fetched(device, distance, library(mass))
    device.synchronize()
    return found


def first_steps(
    problem: Problem,
    neighbour: np.ndarray,
    distance: np.ndarray,
    acceleration: np.ndarray,
    jerk: np.ndarray,
    eta: float,
) -> np.ndarray:
    """A share of the least time in which a particle could cover the way to its neighbour.

    The customary |a| / |jerk| is infinite in a cold start, and zero at a centre of symmetry.
    """
    particles = problem.particles
    way = np.hypot(distance, problem.softening)
    speed = np.linalg.norm(particles.velocity[neighbour] - particles.velocity, axis=1)
    with np.errstate(all="ignore"):
        mutual = problem.gravity * (particles.mass + particles.mass[neighbour]) / way**2
        times = [
            way / speed,
            np.sqrt(way / np.maximum(mutual, np.linalg.norm(acceleration, axis=1))),
            np.cbrt(way / np.linalg.norm(jerk, axis=1)),
        ]
        wanted = np.fmin(_CAUTION * np.sqrt(eta) * reduce(np.fmin, times), _LONGEST)
    return np.ldexp(np.full_like(wanted, 0.5), np.frexp(np.maximum(wanted, 1 / _LONGEST))[1])
