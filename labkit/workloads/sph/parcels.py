"""The particles' own state, as the struct Parcel of kernels/sph.h, in a NumPy or CuPy array."""

from typing import Any

import numpy as np

from labkit.devices.callers_arrays import library
from labkit.workloads.particles.state import Particles

DONE, BISECTED, UNSOLVED = 1, 2, 4  # bits of an outcome
WIDTH = 12  # doubles. The last holds the outcome, which is an int
_COLUMNS = {
    "velocity": slice(0, 3),
    "acceleration": slice(3, 6),
    **dict(zip(("heat", "heating", "density", "squeeze", "support"), range(6, 11), strict=True)),
}


class Parcels:
    """`table` has a row for each particle, and its columns go by name. CuPy has no structs."""

    def __init__(self, table: Any) -> None:
        self.table = table

    @classmethod
    def of(cls, particles: Particles) -> "Parcels":
        parcels = cls(library(particles.mass).zeros((len(particles), WIDTH)))
        parcels["velocity"] = particles.velocity
        if particles.internal_energy is not None:
            parcels["heat"] = particles.internal_energy
        return parcels

    def __getitem__(self, name: str) -> Any:
        if name == "outcome":
            return self.table.view(np.int32)[:, -2]
        return self.table[:, _COLUMNS[name]]

    def __setitem__(self, name: str, values: Any) -> None:
        self[name][...] = values
