"""A leapfrog run under the tree's gravity, with one time step for all particles."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from labkit.devices import Array, Device
from labkit.errors import LabError
from labkit.parallel import DeviceGroup
from labkit.released import keep_old_names
from labkit.workloads.particles.gravity import Energy, energy
from labkit.workloads.particles.state import Particles
from labkit.workloads.tree.fields import potentials
from labkit.workloads.tree.gravity import Gravity, Law, default_tuning
from labkit.workloads.tree.layout import over
from labkit.workloads.tree.stepping import MAX_STEPS, Pace, Progress
from labkit.workloads.tree.tree_devices import TreeDevices

# Up to these counts the energy is summed over all pairs, in seconds. Above them, a strict tree.
_MOST_SUMMED = {"gpu": 2**20, "cpu": 2**17}
_ENERGY_THETA = 0.3


@dataclass(frozen=True)
class _Arrays:
    velocity: Array
    acceleration: Array
    strongest: Array


@keep_old_names
class Leapfrog:
    """A run of kick-drift-kick steps. The particles stay on the device between stops.

    The step is `dt` if that is given. Otherwise it is `eta` × √(length / a), where a is the largest
    acceleration and the length is the softening or, if longer, the distance at which one particle
    of the mean mass pulls that hard. The other keywords are those of `accelerations`.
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
        device: Device | DeviceGroup | str | None = None,
        devices: int = 1,
    ) -> None:
        if not 0 < eta <= 1:
            raise LabError(f"eta is {eta}; it must be above 0 and at most 1. 0.05 is usual.")
        if dt is not None and not 0 < dt < math.inf:
            raise LabError(f"dt is {dt}; it must be a positive time.")
        self.law, self.eta, self.dt = Law(theta, softening, gravity, bool(quadrupole)), eta, dt
        self.particles, self._pace = particles, Pace(max_steps)
        self.progress = Progress(particles.time, 0, math.nan)
        tree_devices = TreeDevices(device, devices)
        self.device_group, tuning = (
            tree_devices.device_group,
            default_tuning(tree_devices.device_group.devices[0].info),
        )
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
        self._mean_mass = particles.mass.sum() / max(np.count_nonzero(particles.mass), 1)
        self._strongest: float | None = None  # None while the device does not hold `particles`

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords that continue this run from one of its snapshots."""
        return asdict(self.law) | ({"eta": self.eta} if self.dt is None else {"dt": self.dt})

    def energy(self) -> Energy:
        now, device = self.particles, self.device_group.devices[0]
        law: dict[str, Any] = {"softening": self.law.softening, "gravity": self.law.gravity}
        if len(now) <= _MOST_SUMMED[device.info.kind]:
            return energy(now, **law, device=device)
        depth = potentials(
            now.position, now.mass, theta=_ENERGY_THETA, **law, device=self.device_group
        )
        return Energy(now.mass @ np.square(now.velocity).sum(axis=1) / 2, now.mass @ depth / 2)

    def advance(self, until: float, watch: Callable[[Progress], None] | None = None) -> Particles:
        """Bring the particles to the time `until`. `watch` is called after each step.

        After an error or an interruption, the run stands where the last call left it.
        """
        now = self.progress
        self._pace.begin(now, until)
        if until == now.time:
            return self.particles
        strongest, self._strongest = self._strongest, None
        strongest = self._load() if strongest is None else strongest
        while now.time < until:
            after = self._pace.next(now, self._longest_step(strongest), self._advice)
            self._drift(after.step)
            strongest, now = self._kick(after.step), after
            if watch:
                watch(now)
        device = self.device_group.devices[0]
        self.particles = replace(
            self.particles,
            position=device.download(self._field.trees[0].position),
            velocity=device.download(self._arrays[0].velocity),
            time=until,
            settings={"method": "tree", **self.settings},
        )
        self.progress, self._strongest = now, strongest
        return self.particles

    def _longest_step(self, strongest: float) -> float:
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

    def _load(self) -> float:
        for tree, arrays in zip(self._field.trees, self._arrays, strict=True):
            tree.device.write(tree.position, self.particles.position)
            tree.device.write(arrays.velocity, self.particles.velocity)
        return self._kick(0.0)

    def _drift(self, dt: float) -> None:
        for tree, own in zip(self._field.trees, self._arrays, strict=True):
            kernel = tree.device.build("tree_motion.cl")["kick_and_drift"]
            state = tree.position, own.velocity, own.acceleration
            over(kernel, 3 * tree.count, *state, np.int32(tree.count), np.float64(dt))()

    def _kick(self, dt: float) -> float:
        """Find the forces and finish a step. Returns the largest acceleration."""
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
        return strongest
