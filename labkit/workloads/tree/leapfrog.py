"""A leapfrog run under the tree's gravity, with one time step for all particles."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from labkit.devices import Array
from labkit.devices.callers_arrays import fetched
from labkit.errors import LabError
from labkit.workloads.particles.gravity import Energy, check_stated_gravity, energy, kinetic_energy
from labkit.workloads.particles.progress import StepProgress
from labkit.workloads.particles.run import Where, check_eta
from labkit.workloads.particles.shared_steps import MAX_STEPS, SharedStepRun
from labkit.workloads.particles.state import Particles, untorched
from labkit.workloads.tree.fields import potentials
from labkit.workloads.tree.gravity import Gravity, Law, default_tuning
from labkit.workloads.tree.layout import over
from labkit.workloads.tree.tree_devices import TreeDevices

# Up to these counts the energy is summed over all pairs, in seconds. Above them, a strict tree.
_MOST_SUMMED = {"gpu": 2**20, "cpu": 2**17}
_ENERGY_THETA = 0.3


@dataclass(frozen=True)
class _Arrays:
    velocity: Array
    acceleration: Array
    strongest: Array


class Leapfrog(SharedStepRun):
    """A run of kick-drift-kick steps. The particles stay on the device between stops.

    The step is `dt` if that is given. Otherwise it is `eta` × √(length / a), where a is the largest
    acceleration and the length is the softening or, if longer, the distance at which one particle
    of the mean mass pulls that hard. The other keywords are those of `accelerations`.

    `advance(until)` moves the run on. `particles` is its state, and `progress` has its `time`,
    `steps` and last `step`.
    """

    def __init__(
        self,
        particles: Particles,
        *,
        theta: float = 0.5,
        softening: float = 0.0,
        gravity: float = 1.0,
        quadrupole: bool = True,
        eta: float = 0.05,
        dt: float | None = None,
        max_steps: float = MAX_STEPS,
        device: Where = None,
        devices: int = 1,
    ) -> None:
        check_eta(eta, usual=0.05)
        if dt is not None and not 0 < dt < math.inf:
            raise LabError(f"dt is {dt}; it must be a positive time.")
        self.law, self.eta, self.dt = Law(theta, softening, gravity, bool(quadrupole)), eta, dt
        check_stated_gravity(particles, gravity)
        super().__init__(particles, max_steps, device, devices)
        self.particles = replace(self.particles, settings={"method": "tree", **self.settings})
        self.progress = StepProgress(particles.time)
        tree_devices, particles = TreeDevices(self.device_group), untorched(particles)
        tuning = default_tuning(self.device_group.devices[0].info)
        self._field = Gravity.with_trees(
            tree_devices, particles.position, particles.mass, self.law, tuning, particles.name
        )
        self._arrays = [
            _Arrays(
                each.empty(particles.position.shape, np.float64),
                each.empty(particles.position.shape, np.float64),
                each.empty(1, np.float64),
            )
            for each in self.device_group.devices
        ]
        self._mean_mass = float(particles.mass.sum() / max(np.count_nonzero(particles.mass), 1))
        self._strongest = math.nan  # acceleration, after the last step

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords that continue this run from one of its snapshots."""
        return asdict(self.law) | ({"eta": self.eta} if self.dt is None else {"dt": self.dt})

    def energy(self) -> Energy:
        """The `kinetic`, `potential` and `total` energy. A large run's is from a strict tree."""
        now, device = untorched(self.particles), self.device_group.devices[0]
        law: dict[str, Any] = {"softening": self.law.softening, "gravity": self.law.gravity}
        if len(now) <= _MOST_SUMMED[device.info.kind]:
            return energy(now, **law, device=device)
        where = self.device_group if self._library is np else device
        depth = potentials(now.position, now.mass, theta=_ENERGY_THETA, **law, device=where)
        return Energy(kinetic_energy(now), float(now.mass @ depth / 2))

    def _store(self, time: float) -> None:
        device = self.device_group.devices[0]
        position, velocity = (
            fetched(device, array, self._library)
            for array in (self._field.trees[0].position, self._arrays[0].velocity)
        )
        self._keep(position, velocity=velocity, time=time)

    def _longest_step(self) -> float:
        strongest = self._strongest
        if self.dt is not None or strongest == 0:
            return self.dt or math.inf
        length = max(self.law.softening, math.sqrt(self.law.gravity * self._mean_mass / strongest))
        return self.eta * math.sqrt(length / strongest)

    def _advice(self) -> str:
        if self.dt is not None:
            return "Give a longer dt."
        pull = np.linalg.norm(self._field.accelerations(), axis=1)
        return (
            f"The step is set by {self.particles.name(int(pull.argmax()))}. If that is in a hard "
            "binary, give a softening, or use the Hermite method."
        )

    def _load(self) -> None:
        now = untorched(self.particles)
        for tree, arrays in zip(self._field.trees, self._arrays, strict=True):
            tree.device.write(tree.position, now.position)
            tree.device.write(arrays.velocity, now.velocity)
        self._kick(0.0)

    def _step(self, dt: float) -> None:
        for tree, own in zip(self._field.trees, self._arrays, strict=True):
            kernel = tree.device.build("tree_motion.cl")["kick_and_drift"]
            state = tree.position, own.velocity, own.acceleration
            over(kernel, 3 * tree.count, *state, np.int32(tree.count), np.float64(dt))()
        self._kick(dt)

    def _kick(self, dt: float) -> None:
        """Find the forces and finish a step."""
        field = self._field
        field.build()
        field.walk()
        with field.tree_devices.working("integration"):
            for member, (tree, own) in enumerate(zip(field.trees, self._arrays, strict=True)):
                field.unsort_accelerations(member, own.acceleration)
                tree.device.fill(own.strongest, 0)
                state = own.velocity, own.acceleration, np.int32(tree.count), np.float64(dt)
                kernel = tree.device.build("tree_motion.cl")["kick"]
                over(kernel, tree.count, *state, own.strongest)()
        strongest = float(self.device_group.devices[0].download(self._arrays[0].strongest)[0])
        if not math.isfinite(strongest):
            raise LabError("an acceleration overflows double precision. Check the units.")
        self._strongest = strongest
