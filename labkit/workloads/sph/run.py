"""An SPH run, as its users see it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from labkit.devices.callers_arrays import like, on_host
from labkit.errors import LabError
from labkit.workloads.particles.gravity import GasEnergy, kinetic_energy
from labkit.workloads.particles.progress import ProgressCallback, StepProgress
from labkit.workloads.particles.run import Where
from labkit.workloads.particles.shared_steps import MAX_STEPS, SharedStepRun
from labkit.workloads.particles.state import Particles, untorched
from labkit.workloads.sph.parcels import BISECTED, UNSOLVED, Parcels
from labkit.workloads.sph.physics import Physics
from labkit.workloads.sph.stepper import Stepper
from labkit.workloads.tree.gravity import default_tuning
from labkit.workloads.tree.tree_devices import TreeDevices

RELAXATION = 4.0  # dynamical times


class Sph(SharedStepRun):
    """A run of smoothed particle hydrodynamics, with one Courant step for all particles.

    The other keywords are `eos`, `gamma`, `polytropic_constant`, `electron_weight`, `gravity`,
    `softening`, `theta`, `box`, `neighbours`, `viscosity` and `courant`. Any that is not given
    comes from the problem or the snapshot that the particles came from. `devices` is the number in
    each process: under mpiexec the work is also split over the ranks, which must all make these
    calls.

    `advance(until)` moves the run on. `particles` is its state, and `progress` has its `time`,
    `steps` and last `step`. `bisected` and `unsolved` count smoothing lengths, over all steps so
    far, that needed bisection, and that had no solution.
    """

    def __init__(
        self,
        particles: Particles,
        *,
        max_steps: float = MAX_STEPS,
        device: Where = None,
        devices: int = 1,
        **physics: Any,
    ) -> None:
        given, particles = particles, untorched(particles)
        self.physics = Physics.of(particles, physics)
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
        super().__init__(given, max_steps, device, devices, periodic=self.physics.box is not None)
        self.progress = StepProgress(particles.time)
        tuning = default_tuning(self.device_group.devices[0].info)
        self._stepper = Stepper(TreeDevices(self.device_group), particles, self.physics, tuning)
        self.bisected = self.unsolved = 0
        self._parcels = Parcels.of(particles)
        self._ensure_loaded()
        self._store(particles.time)
        if particles.internal_energy is None:
            self._restart_cold()

    @property
    def frame(self) -> pd.DataFrame:
        """The particles' table, with density, the smoothing length h, and how h was found."""
        parcels = Parcels(on_host(self._parcels.table))
        outcome = parcels["outcome"]
        return self.particles.frame.assign(
            density=parcels["density"],
            h=parcels["support"] / 2,
            bisected=(outcome & BISECTED) > 0,
            unsolved=(outcome & UNSOLVED) > 0,
        )

    @property
    def radii(self) -> np.ndarray:
        """Each particle's distance from the centre of mass."""
        now = untorched(self.particles)
        radii = np.linalg.norm(now.position - now.mass @ now.position / now.mass.sum(), axis=1)
        found: np.ndarray = like(self.particles.position, radii)
        return found

    @property
    def half_mass_radius(self) -> float:
        """The distance from the centre of mass that holds half of the mass."""
        radii, weights = on_host(self.radii), on_host(self.particles.mass)
        return float(np.quantile(radii, 0.5, weights=weights, method="inverted_cdf"))

    @property
    def phase_ms(self) -> dict[str, float]:
        """The time that each phase has taken so far, by the wall clock."""
        return dict(self._stepper.tree_devices.phase_ms)

    def energy(self) -> GasEnergy:
        """The `kinetic`, `thermal`, `potential` and `total` energy. Potentials are the tree's."""
        mass, potential = untorched(self.particles).mass, 0.0
        if gravity := self._stepper.gravity:
            self._ensure_loaded()
            gravity.walk(potential=True)
            potential = float(mass @ gravity.potentials(self._library) / 2)
        thermal = float(mass @ self._parcels["heat"])
        return GasEnergy(kinetic_energy(self.particles), thermal, potential)

    def relax(
        self,
        dynamical_times: float = RELAXATION,
        watch: ProgressCallback[StepProgress] | None = None,
    ) -> Particles:
        """Let a star settle under friction, and leave it at rest. The run's clock stands still.

        A dynamical time is √(R³ / GM), where R is the distance to the farthest particle.
        After `stop`, the star is left in motion, and its `settings` say how long to `relax` yet.
        """
        if not 0 <= dynamical_times < math.inf:
            raise LabError(f"cannot relax for {dynamical_times} dynamical times; give 0 or more.")
        if not self.physics.gravity:
            raise LabError("only a gas that gravity holds together can relax.")
        unit = self._dynamical_time()
        until = dynamical_times * unit

        def damped(dt: float) -> None:
            self._step(dt, math.exp(-3 * dt / unit))  # about critical for the slowest pulsation

        now = self._follow(self._steps_from(StepProgress(0.0), until, damped), until, watch)
        self._store(self.progress.time)
        if self._stopping and now.time < until:
            left = (until - now.time) / self._dynamical_time()
            self.particles = replace(
                self.particles, settings=self.physics.settings | {"relax": left}
            )
        else:
            self._parcels["velocity"] = 0
            self._restart_cold()
        return self.particles

    def _dynamical_time(self) -> float:
        return math.sqrt(self.radii.max() ** 3 / (self.physics.gravity * self.particles.mass.sum()))

    def _longest_step(self) -> float:
        return self._stepper.longest_step

    def _step(self, dt: float, kept: float = 1.0) -> None:
        stepper = self._stepper
        stepper.step(dt, kept)
        if stepper.unsolved and not self.unsolved:
            first = np.argmax(stepper.read()[1]["outcome"] & UNSOLVED)
            self._warn(
                f"no smoothing length gives {self.physics.neighbours:g} neighbours' mass for "
                f"{stepper.unsolved:,} of the particles, such as {self.particles.name(int(first))}"
                ": they coincide, or there is too little gas within reach. Each keeps the nearest "
                "length allowed, and stays in the run."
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
        self._stepper.write(untorched(self.particles).position, self._parcels)
        self._step(0.0)

    def _store(self, time: float) -> None:
        position, parcels = self._stepper.read()
        self._keep(
            position,
            velocity=parcels["velocity"],
            time=time,
            internal_energy=parcels["heat"],
            density=parcels["density"],
            smoothing_length=parcels["support"],
            settings=self.physics.settings,
        )
        self._parcels = parcels

    def _restart_cold(self) -> None:
        """Takes from a polytrope or a degenerate gas all heat but that of its compression."""
        if self.physics.eos != "ideal":
            self._parcels["heat"] = self.physics.cold_energy(self._parcels["density"])
        self._loaded = False
        self._ensure_loaded()
        self._store(self.progress.time)
