"""An SPH run, as its users see it."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from labkit.devices import Device
from labkit.errors import LabError
from labkit.parallel import DeviceGroup
from labkit.released import keep_old_names
from labkit.workloads.particles.state import Particles
from labkit.workloads.sph.fluid import BISECTED, UNSOLVED, parcels_of
from labkit.workloads.sph.physics import Physics
from labkit.workloads.sph.stepper import Stepper
from labkit.workloads.tree.gravity import default_tuning
from labkit.workloads.tree.stepping import MAX_STEPS, Pace, Progress
from labkit.workloads.tree.tree_devices import TreeDevices

RELAXATION = 4.0  # dynamical times
Watch = Callable[[Progress], None]


@dataclass(frozen=True)
class Energy:
    kinetic: float
    thermal: float
    potential: float

    @property
    def total(self) -> float:
        return self.kinetic + self.thermal + self.potential


@keep_old_names
class Sph:
    """A run of smoothed particle hydrodynamics, with one Courant step for all particles.

    `physics` takes the fields of `Physics`. Any that is not given comes from the problem or the
    snapshot that the particles came from. `devices` is the number in each process: under mpiexec
    the work is also split over the ranks, which must all make these calls.

    `bisected` and `unsolved` count smoothing lengths, over all steps so far, that needed bisection,
    and that had no solution.
    """

    def __init__(
        self,
        particles: Particles,
        *,
        max_steps: float = MAX_STEPS,
        device: Device | DeviceGroup | str | None = None,
        devices: int = 1,
        **physics: Any,
    ) -> None:
        self.physics, self._pace = Physics.of(particles, physics), Pace(max_steps)
        if not particles.mass.all():
            raise LabError(
                f"{particles.name(int(particles.mass.argmin()))} has no mass, and so no density. "
                "Remove it."
            )
        if self.physics.eos == "ideal" and particles.internal_energy is None:
            raise LabError(
                "these particles have no internal energy, so they are not an ideal gas. Give a "
                "snapshot with gas, a table with a column u, or another equation of state."
            )
        tree_devices = TreeDevices(device, devices)
        self.device_group, tuning = (
            tree_devices.device_group,
            default_tuning(tree_devices.device_group.devices[0].info),
        )
        self._stepper = Stepper(tree_devices, particles, self.physics, tuning)
        self.particles, self.progress = particles, Progress(particles.time, 0, math.nan)
        self.bisected = self.unsolved = 0
        self._parcels = parcels_of(particles)
        self._loaded = False  # whether the devices hold `particles`, rather than a later state
        self._load()
        self._store(particles.time)
        if particles.internal_energy is None:
            self._restart_cold()

    @property
    def frame(self) -> pd.DataFrame:
        """The particles' table, with density, the smoothing length h, and how h was found."""
        outcome = self._parcels["outcome"]
        return self.particles.frame.assign(
            density=self._parcels["density"],
            h=self._parcels["support"] / 2,
            bisected=(outcome & BISECTED) > 0,
            unsolved=(outcome & UNSOLVED) > 0,
        )

    @property
    def radii(self) -> np.ndarray:
        """Each particle's distance from the centre of mass."""
        mass, position = self.particles.mass, self.particles.position
        return np.linalg.norm(position - mass @ position / mass.sum(), axis=1)

    @property
    def half_mass_radius(self) -> float:
        weights = self.particles.mass
        return float(np.quantile(self.radii, 0.5, weights=weights, method="inverted_cdf"))

    @property
    def phase_ms(self) -> dict[str, float]:
        """The time that each phase has taken so far, by the wall clock."""
        return dict(self._stepper.tree_devices.phase_ms)

    def energy(self) -> Energy:
        """Summed in double precision. The potential at each particle is the tree's."""
        mass, potential = self.particles.mass, 0.0
        if gravity := self._stepper.gravity:
            if not self._loaded:
                self._load()
            gravity.walk(potential=True)
            potential = float(mass @ gravity.potentials() / 2)
        kinetic = mass @ np.square(self.particles.velocity).sum(axis=1) / 2
        return Energy(float(kinetic), float(mass @ self._parcels["heat"]), potential)

    def advance(self, until: float, watch: Watch | None = None) -> Particles:
        """Bring the gas to the time `until`. `watch` is called after each step.

        After an error or an interruption, the run stands where the last call left it.
        """
        self.progress = self._evolve(self.progress, until, math.inf, watch)
        self._store(until)
        return self.particles

    def relax(self, dynamical_times: float = RELAXATION, watch: Watch | None = None) -> Particles:
        """Let a star settle under friction, and leave it at rest. The run's clock stands still.

        A dynamical time is √(R³ / GM), where R is the distance to the farthest particle.
        """
        if not 0 <= dynamical_times < math.inf:
            raise LabError(f"cannot relax for {dynamical_times} dynamical times; give 0 or more.")
        if not self.physics.gravity:
            raise LabError("only a gas that gravity holds together can relax.")
        pull = self.physics.gravity * self.particles.mass.sum()
        unit = math.sqrt(self.radii.max() ** 3 / pull)
        # This friction is about critical for a star's slowest pulsation.
        self._evolve(Progress(0.0, 0, math.nan), dynamical_times * unit, unit / 3, watch)
        self._store(self.progress.time)
        self._parcels["velocity"] = 0
        self._restart_cold()
        return self.particles

    def _evolve(self, now: Progress, until: float, damping: float, watch: Watch | None) -> Progress:
        self._pace.begin(now, until)
        if not self._loaded:
            self._load()
        self._loaded = False
        while now.time < until:
            now = self._pace.next(now, self._stepper.longest_step, self._advice)
            self._step(now.step, math.exp(-now.step / damping))
            if watch:
                watch(now)
        return now

    def _step(self, dt: float, kept: float = 1.0) -> None:
        stepper = self._stepper
        stepper.step(dt, kept)
        if stepper.unsolved and not self.unsolved and self.device_group.ranks.rank == 0:
            first = np.argmax(stepper.read()[1]["outcome"] & UNSOLVED)
            warnings.warn(
                f"no smoothing length gives {self.physics.neighbours:g} neighbours' mass for "
                f"{stepper.unsolved:,} of the particles, such as {self.particles.name(int(first))}"
                ": they coincide, or there is too little gas within reach. Each keeps the nearest "
                "length allowed, and stays in the run.",
                stacklevel=2,
            )
        self.bisected += stepper.bisected
        self.unsolved += stepper.unsolved

    def _advice(self) -> str:
        support = self._stepper.read()[1]["support"]
        return (
            f"The shortest smoothing length is {support.min() / 2:.2g}, at "
            f"{self.particles.name(int(support.argmin()))}. If the gas is collapsing there, give a "
            "larger softening."
        )

    def _load(self) -> None:
        self._stepper.write(self.particles.position, self._parcels)
        self._step(0.0)
        self._loaded = True

    def _store(self, time: float) -> None:
        position, parcels = self._stepper.read()
        self.particles = replace(
            self.particles,
            position=position,
            velocity=parcels["velocity"],
            time=time,
            internal_energy=parcels["heat"],
            settings=self.physics.settings,
        )
        self._parcels, self._loaded = parcels, True

    def _restart_cold(self) -> None:
        """Takes from a polytrope or a degenerate gas all heat but that of its compression."""
        if self.physics.eos != "ideal":
            self._parcels["heat"] = self.physics.cold_energy(self._parcels["density"])
        self._load()
        self._store(self.progress.time)
