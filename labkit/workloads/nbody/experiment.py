"""`nbody`, the force kernel alone, and `nbody-run`, a whole block-step integration."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from labkit.devices import Device, DeviceInfo
from labkit.devices.discovery import DOUBLE
from labkit.devices.source import kernel_sources
from labkit.experiment import (
    Case,
    Config,
    Constraint,
    Experiment,
    Metric,
    Parameter,
    Space,
    Work,
    Workbench,
)
from labkit.experiment.experiment import backend_parameter
from labkit.parallel import DeviceGroup
from labkit.workloads import device_counts
from labkit.workloads.nbody.force import DirectSum, Tuning, default_tuning
from labkit.workloads.nbody.hermite import Hermite
from labkit.workloads.nbody.problem import PRECISIONS, Problem
from labkit.workloads.nbody.reference import reference_forces, relative_errors
from labkit.workloads.nbody.stepper import FEW
from labkit.workloads.particles import Particles, energy, plummer
from labkit.workloads.particles.experiments import SplitExperiment, count_parameter

FLOPS_A_PAIR = {"jerk": 60, "acceleration": 20}
_CONVENTION = "60 flops a pair with jerk and 20 without, in every precision; N² pairs"
_CHECKED_PARTICLES = 32
# Single precision loses digits between neighbours, which are closer the more there are.
_FORCE_TOLERANCE = {"single": 2e-3, "double-single": 5e-5, "double": 1e-11}
_ENERGY_TOLERANCE = {"single": 1e-4, "double-single": 1e-6, "double": 1e-6}


def _precision() -> Parameter:
    return Parameter("precision", PRECISIONS, ("double-single",), "of the force kernel")


def _roof(precision: str) -> str:
    return "double" if precision == "double" else "single"


class ForceExperiment(Experiment):
    name = "nbody"
    default_device = DOUBLE
    title = "Direct N-body force"
    unit = "pairs"
    convention = _CONVENTION
    axes = ("group", "targets")

    def space(self, device: DeviceInfo) -> Space:
        gpu, usual = device.kind == "gpu", default_tuning(device, "double-single")
        groups = tuple(2**power for power in range(11))
        return Space(
            [
                count_parameter(22, [16], range(8, 21))
                if gpu
                else count_parameter(18, [12], range(8, 16)),
                backend_parameter(device),
                _precision(),
                Parameter("force", tuple(FLOPS_A_PAIR), ("jerk",), "with jerk, or without"),
                Parameter(
                    "group",
                    groups,
                    (32, 64, 128, 256, 512) if gpu else (1, 4),
                    "work-items in a work-group",
                ),
                Parameter(
                    "targets",
                    range(1, 9),
                    (1, 2, 3, 4, 6) if gpu else (1, 2, 4),
                    "particles that a work-item holds",
                ),
                Parameter("unroll", (1, 2, 4, 8, 16), (usual.unroll,), "of the loop over sources"),
            ],
            [
                Constraint(
                    f"a group has at most {device.limits.max_threads_per_block} work-items here",
                    lambda group: group <= device.limits.max_threads_per_block,
                )
            ],
        )

    def prepare(self, workbench: Workbench, config: Config) -> Case:
        device, count, precision = workbench.device, config["n"], config["precision"]
        particles, sample, expected = workbench.keep("sphere", count, lambda: _solved(count))
        problem = workbench.keep(
            "problem", (count, precision), lambda: Problem(particles, precision)
        )
        tuning = Tuning(config["group"], config["targets"], config["unroll"])
        direct = DirectSum(device, problem, tuning, jerk=config["force"] == "jerk")

        def poison() -> None:
            device.fill(direct.kernel.partial, 0xFF)
            device.fill(direct.totals, 0xFF)

        def check() -> str | None:
            found = direct.result()
            if not (finite := np.isfinite(found).all(axis=1)).all():
                return f"particle {np.argmin(finite)} has no finite force"
            errors = relative_errors(found[sample], expected[:, : found.shape[1]])
            if errors.max() > _FORCE_TOLERANCE[precision]:
                return (
                    f"the force on particle {sample[errors.argmax()]} is off by {errors.max():.1e}"
                )
            return None

        flops = FLOPS_A_PAIR[config["force"]] * count**2
        work = Work(
            flops, direct.kernel.packets.nbytes + direct.totals.nbytes, count**2, _roof(precision)
        )
        return Case(direct.run, check, work, poison=poison, main_kernel="force")

    def sources(self) -> Mapping[str, str]:
        return kernel_sources("nbody_force.cl")


def _solved(count: int) -> tuple[Particles, np.ndarray, np.ndarray]:
    particles = plummer(count)
    sample = np.unique(np.linspace(0, count - 1, _CHECKED_PARTICLES).astype(int))
    return particles, sample, reference_forces(particles, sample)


class Integration:
    """One configuration of `nbody-run`. Its time covers the first forces, and the last download.

    Energies are summed on `judge`: all of the CPU, where the group has only some of its cores.
    """

    def __init__(
        self,
        device_group: DeviceGroup,
        judge: Device,
        start: Particles,
        precision: str,
        until: float,
    ) -> None:
        self.device_group, self.judge, self.start = device_group, judge, start
        self.precision, self.until = precision, until
        self.measured: dict[str, float] = {}
        # PoCL finishes compiling a kernel at its first launch, which must not be in the timed run.
        self._hermite(plummer(2)).advance(2**-12)

    def reset(self) -> None:
        self.hermite = self._hermite(self.start)
        self.device_group.ranks.barrier()

    def run(self) -> None:
        self.device_group.clock.restart()
        self.hermite.advance(self.until)
        self.measured |= device_counts.split_metrics(
            self.device_group, self.device_group.clock.read()
        )
        self.measured["block_steps"] = self.hermite.progress.block_steps

    def run_briefly(self) -> None:
        self.hermite.advance(min(self.until, 2**-7))

    def check(self) -> str | None:
        end = self.hermite.particles
        error = abs(self._energy(end) / self._energy(self.start) - 1)
        self.measured["energy_error"] = error
        if not error <= _ENERGY_TOLERANCE[self.precision]:
            return f"the energy changed by {error:.1e} of itself"
        # Standing still conserves energy too.
        moved = np.linalg.norm(end.position - self.start.position, axis=1)
        drift = np.linalg.norm(self.start.velocity, axis=1) * self.until
        if not 0.5 < (ratio := np.median(moved / drift)) < 2:
            return f"particles moved {ratio:.2g} times as far as their velocities would take them"
        return None

    def work(self) -> Work:
        pairs = self.hermite.progress.pairs
        return Work(FLOPS_A_PAIR["jerk"] * pairs, None, pairs, _roof(self.precision))

    def _hermite(self, start: Particles) -> Hermite:
        """Given a launch shape, even few bodies take the kernels that are measured here."""
        group = self.device_group
        tuning = (
            default_tuning(group.devices[0].info, self.precision) if len(start) <= FEW else None
        )
        return Hermite(start, precision=self.precision, device=group, tuning=tuning)

    def _energy(self, particles: Particles) -> float:
        ranks = self.device_group.ranks
        return ranks.broadcast(
            energy(particles, device=self.judge).total if ranks.rank == 0 else None
        )


class RunExperiment(SplitExperiment):
    name = "nbody-run"
    default_device = DOUBLE
    title = "Hermite integration with block time steps"
    unit = "pairs"
    convention = "60 flops for each pair of an active particle and a source; unsoftened"
    axes = ("n", "devices")
    timeout_s = 600
    metrics: Mapping[str, Metric] = device_counts.SPLIT_METRICS | {
        "block_steps": Metric("", None, "block steps in one run"),
        "energy_error": Metric("", "min", "change in total energy, as a share of it"),
    }

    def space(self, device: DeviceInfo) -> Space:
        gpu = device.kind == "gpu"
        return self._space(
            device,
            count_parameter(20, range(10, 18), range(8, 19))
            if gpu
            else count_parameter(17, range(10, 13), range(8, 16)),
            replace(backend_parameter(device), follows=True),
            _precision(),
            Parameter(
                "until",
                tuple(2.0**-power for power in range(9, -1, -1)),
                (2**-3 if gpu else 2**-5,),
                "the time to run to, in N-body units",
            ),
        )

    def prepare(self, workbench: Workbench, config: Config) -> Case:
        device, start = workbench.device, plummer(config["n"])
        device_group = device_counts.device_group_for(device, config)
        whole = Integration(device_group, device, start, config["precision"], config["until"])
        return Case(
            whole.run,
            whole.check,
            whole.work,
            whole.reset,
            wall_clock=True,
            main_kernel="force",
            metered=whole.run_briefly,
            measurements=lambda: whole.measured,
            note=device_counts.sharing_note(device_group),
        )

    def sources(self) -> Mapping[str, str]:
        return kernel_sources("nbody_force.cl", "nbody_shared.cl", "nbody_resident.cu")


EXPERIMENTS = [ForceExperiment(), RunExperiment()]
