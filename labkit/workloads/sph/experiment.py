"""`sph`: one whole step of a white dwarf, with gravity."""

import warnings
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from labkit.devices import DeviceInfo
from labkit.devices.discovery import DOUBLE
from labkit.devices.source import kernel_sources
from labkit.experiment import Case, Config, Metric, Parameter, Space, Work, Workbench
from labkit.experiment.experiment import backend_parameter
from labkit.parallel import DeviceGroup
from labkit.workloads import device_counts
from labkit.workloads.particles import Particles
from labkit.workloads.particles.experiments import SplitExperiment, count_parameter
from labkit.workloads.sph.parcels import Parcels
from labkit.workloads.sph.physics import NEIGHBOURS, Physics
from labkit.workloads.sph.problems import TooFewParticles, white_dwarf
from labkit.workloads.sph.reference import density_at
from labkit.workloads.sph.stepper import PHASES, Stepper
from labkit.workloads.tree import trials
from labkit.workloads.tree.gravity import Tuning, default_tuning
from labkit.workloads.tree.tree_devices import TreeDevices

_FLOPS = {"density": 30, "forces": 80}  # for one pair within a support
_SPH_FILES = ("sph_forces.cl", "sph_density.cl", "sph_step.cl")
_CHECKED_DENSITIES = 4
_IMBALANCE = 0.2  # of pressure and gravity. A star fresh from its lattice has up to half of this


class StarSteps:
    """A star on a group of devices. Each run is the next step of its evolution."""

    def __init__(
        self, group: DeviceGroup, star: Particles, neighbours: float, tuning: Tuning
    ) -> None:
        self.star, self.physics = star, Physics.of(star, {"neighbours": neighbours})
        self.stepper = Stepper(TreeDevices(group), star, self.physics, tuning)
        self.stepper.write(star.position, Parcels.of(star))
        self.stepper.step(0.0)
        self.log = trials.PhaseLog(self.stepper.tree_devices)
        self.measured: dict[str, float] = {}

    def run(self) -> None:
        self.log.run(lambda: self.stepper.step(self.stepper.longest_step))

    def poison(self) -> None:
        assert self.stepper.gravity
        for fluid, field in zip(self.stepper.fluids, self.stepper.gravity.fields, strict=True):
            for output in (fluid.searches, fluid.rates, field):
                fluid.device.fill(output, 0xFF)

    def check(self) -> str | None:
        """Densities against a direct sum, and the forces against hydrostatic balance."""
        (position, parcels), mass = self.stepper.read(), self.star.mass
        for i in np.linspace(0, len(mass) - 1, _CHECKED_DENSITIES).astype(int):
            found = parcels["density"][i]
            expected = density_at(position[i], parcels["support"][i], position, mass)
            if not abs(found / expected - 1) < 1e-3:
                return f"particle {i} has density {found:.5g}, and should have {expected:.5g}"
        every = max(len(mass) // 10_000, 1) | 1
        position, acceleration = position[::every], parcels["acceleration"][::every]
        radius = np.linalg.norm(position, axis=1)
        enclosed = mass.sum() * (radius.argsort().argsort() + 0.5) / len(radius)
        weight = self.physics.gravity * enclosed / radius**2
        imbalance = np.median((acceleration * position).sum(axis=1) / radius / weight)
        if not abs(imbalance) < _IMBALANCE:
            return f"pressure and gravity are out of balance by {imbalance:.0%}"
        return None

    def work(self) -> Work:
        assert self.stepper.gravity
        count, (in_densities, in_forces) = len(self.star), self.stepper.fluids[0].pairs()
        self.measured["pairs"] = in_forces / count
        flops = _FLOPS["density"] * in_densities + _FLOPS["forces"] * in_forces
        return Work(
            flops + self.stepper.gravity.interactions().flops(self.physics.law), None, count
        )


class SphExperiment(SplitExperiment):
    name = "sph"
    default_device = DOUBLE
    title = "One step of an SPH white dwarf, with gravity"
    unit = "particles"
    convention = (
        "counted pairs within a support: 30 flops in each density sum and 80 in the force sum; "
        "gravity's interactions: 20 with a particle and 65 with a quadrupole"
    )
    axes = ("neighbours", "block")
    timeout_s = 600
    metrics: Mapping[str, Metric] = {
        **trials.phase_metrics(PHASES),
        "pairs": Metric("", None, "neighbours of a particle in the force sum, on average"),
    }

    def space(self, device: DeviceInfo) -> Space:
        gpu = device.kind == "gpu"
        most, usual = (26, 19) if gpu else (21, 13)
        swept = (32, 58, 100, 200)
        return self._space(
            device,
            count_parameter(most, [usual], range(10, usual + 4), least=1000, model="star"),
            backend_parameter(device),
            Parameter("neighbours", NEIGHBOURS, swept, "in a smoothing sphere", swept),
            trials.block_parameter(device, (32, 64, 128, 256) if gpu else (1, 4)),
        )

    def prepare(self, workbench: Workbench, config: Config) -> Case:
        # A step is timed here, and the star's radius does not matter.
        with warnings.catch_warnings(action="ignore", category=TooFewParticles):
            star = workbench.keep("star", config["n"], lambda: white_dwarf(config["n"]))
        group = device_counts.device_group_for(workbench.device, config)
        tuning = replace(default_tuning(workbench.device.info), block=config["block"])
        steps = StarSteps(group, star, config["neighbours"], tuning)
        return Case(
            steps.run,
            steps.check,
            steps.work,
            group.ranks.barrier,
            steps.poison,
            wall_clock=True,
            main_kernel="sum_forces",
            measurements=lambda: steps.measured | steps.log.median(),
            note=device_counts.sharing_note(group),
        )

    def sources(self) -> Mapping[str, str]:
        return kernel_sources(*_SPH_FILES, *trials.TREE_FILES)


EXPERIMENTS = [SphExperiment()]
