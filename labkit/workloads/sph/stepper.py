"""One SPH step on a group of devices."""

import math
from collections.abc import Sequence

import numpy as np

from labkit.devices.callers_arrays import fetched, library
from labkit.errors import LabError
from labkit.parallel.pooling import Part
from labkit.workloads.particles.state import Particles
from labkit.workloads.sph.fluid import Fluid
from labkit.workloads.sph.parcels import Parcels
from labkit.workloads.sph.physics import Physics
from labkit.workloads.tree.gravity import Gravity, Tuning
from labkit.workloads.tree.tree_devices import Share, TreeDevices

PHASES = ("build", "density", "pressure", "forces", "gravity", "integration")


class Stepper:
    """After each step, `longest_step` is the Courant limit on the next."""

    def __init__(
        self, tree_devices: TreeDevices, particles: Particles, physics: Physics, tuning: Tuning
    ) -> None:
        self.tree_devices, self.physics = tree_devices, physics
        devices, builders = tree_devices.device_group.devices, tree_devices.builders(len(particles))
        self.fluids = [
            Fluid(device, particles, physics, tuning, builder)
            for device, builder in zip(devices, builders, strict=True)
        ]
        self._library, self.gravity = library(particles.mass), None
        if physics.gravity:
            trees = [fluid.tree for fluid in self.fluids]
            self.gravity = Gravity(tree_devices, trees, physics.law, tuning, particles.name)
        self.longest_step = math.nan
        self.bisected = self.unsolved = 0  # smoothing lengths, in the last step

    def write(self, position: np.ndarray, parcels: Parcels) -> None:
        for fluid in self.fluids:
            fluid.device.write(fluid.tree.position, position)
            fluid.device.write(fluid.parcels, parcels.table)

    def read(self) -> tuple[np.ndarray, Parcels]:
        """Positions and parcels. All ranks must call this."""
        fluid = self.fluids[0]
        if fluid.tree.is_divided:
            self.tree_devices.pool([[Part(f.parcels, f.tree.inputs)] for f in self.fluids])
        position, table = (
            fetched(fluid.device, array, self._library)
            for array in (fluid.tree.position, fluid.parcels)
        )
        return position, Parcels(table)

    def step(self, dt: float, kept: float = 1.0) -> None:
        """A step of no length finds densities and forces. Velocities are multiplied by `kept`."""
        tree_devices, fluids, gravity = self.tree_devices, self.fluids, self.gravity
        tree_devices.together("integration", (fluid.drift(dt) for fluid in fluids))
        tree_devices.together("build", (fluid.tree.build() for fluid in fluids))
        with tree_devices.shared_out("density", fluids[0].groups) as shares:
            tree_devices.together("density", map(Fluid.find_densities, fluids, shares))
        self._find_pressures(shares)
        with (
            tree_devices.shared_out("forces", fluids[0].groups) as shares,
            tree_devices.working("forces"),
        ):
            for fluid, share in zip(fluids, shares, strict=True):
                fluid.find_forces(share)
        rates = [fluid.rates for fluid in fluids]
        if gravity:
            gravity.walk(meanwhile=tree_devices.begin_exchange(shares, rates))
        else:
            tree_devices.exchange(shares, rates)
        with tree_devices.working("integration"):
            for member, fluid in enumerate(fluids):
                if gravity:
                    fluid.finish(gravity.fields[member], gravity.acceleration_unit, dt, kept)
                else:
                    fluid.finish(None, 0.0, dt, kept)
        status = self._status()
        urgency = float(status["urgency"].max())
        if not math.isfinite(urgency):
            raise LabError(
                "a force on the gas is not finite. Speeds, and the speed of sound, must be below "
                "about 1e11 in the units used; check those, and the equation of state."
            )
        self.longest_step = self.physics.courant / urgency if urgency else math.inf
        self.bisected, self.unsolved = int(status["bisected"].sum()), int(status["unsolved"].sum())

    def _status(self) -> np.ndarray:
        """A row for each device that has parcels of its own."""
        if not self.fluids[0].tree.is_divided:
            return self.fluids[0].status
        group, kind = self.tree_devices.device_group, self.fluids[0].status.dtype
        with group.clock.transferring():
            rows = group.concatenate([fluid.status.view(np.uint8) for fluid in self.fluids])
        return rows.view(kind)

    def _find_pressures(self, shares: Sequence[Share]) -> None:
        """From each device's share of the densities. Devices that divide the build divide this."""
        tree_devices, fluids = self.tree_devices, self.fluids
        searches, is_divided = [fluid.searches for fluid in fluids], fluids[0].tree.is_divided
        if not is_divided:
            tree_devices.exchange(shares, searches)
        with tree_devices.working("pressure"):
            for fluid, share in zip(fluids, shares, strict=True):
                fluid.find_pressures(share)
        if is_divided:
            gases, points = [f.gases for f in fluids], [f.tree.points for f in fluids]
            tree_devices.exchange(shares, searches, gases, points)
