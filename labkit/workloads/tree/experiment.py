"""`tree`: building the octree over a Plummer sphere, and walking it."""

from collections.abc import Mapping

import numpy as np

from labkit.devices import Device, DeviceInfo
from labkit.devices.discovery import DOUBLE
from labkit.devices.source import kernel_sources
from labkit.experiment import Case, Config, Metric, Parameter, Space, Work, Workbench
from labkit.experiment.experiment import backend_parameter
from labkit.meters.timing import wall_ms
from labkit.workloads import device_counts
from labkit.workloads.nbody.force import DirectSum
from labkit.workloads.nbody.problem import Problem
from labkit.workloads.particles import Particles, plummer
from labkit.workloads.particles.experiments import SplitExperiment, count_parameter
from labkit.workloads.tree import trials
from labkit.workloads.tree.gravity import FLOPS, GROUP_SIZES, LEAF_SIZES, Gravity, Law, Tuning
from labkit.workloads.tree.reference import Reference
from labkit.workloads.tree.tree_devices import TreeDevices

# Beyond these, the direct sum takes too long to be timed beside every sweep.
_MOST_SUMMED = {"gpu": 2**19, "cpu": 2**15}


class TreeExperiment(SplitExperiment):
    name = "tree"
    default_device = DOUBLE
    title = "Octree gravity: build and walk"
    unit = "particles"
    convention = (
        "counted interactions: 20 flops with a particle or a monopole, and 65 with a quadrupole"
    )
    axes = ("group", "leaf")
    metrics: Mapping[str, Metric] = {
        **trials.phase_metrics(["build", "gravity"]),
        "error_median": Metric("", "min", "the median force error, as a share of the force"),
        "error_p99": Metric("", "min", "the force error that 99% of particles stay within"),
        "interactions": Metric("", "min", "nodes and particles that pull on one particle"),
        "direct_time": Metric("ms", "min", "the direct sum on one device, in the same precision"),
    }

    def space(self, device: DeviceInfo) -> Space:
        most, usual = (26, 20) if device.kind == "gpu" else (22, 14)
        return self._space(
            device,
            count_parameter(most, [usual], range(10, usual + 4)),
            backend_parameter(device),
            Parameter("theta", tuple(n / 10 for n in range(1, 11)), (0.7,), "opening angle"),
            Parameter("order", tuple(FLOPS), ("quadrupole",), "a node's highest term"),
            Parameter("leaf", LEAF_SIZES, (4, 8, 16, 32, 64), "particles in a leaf", GROUP_SIZES),
            Parameter("group", GROUP_SIZES, (32, 64, 128, 256), "particles that walk together"),
            trials.block_parameter(device),
        )

    def prepare(self, workbench: Workbench, config: Config) -> Case:
        device, count = workbench.device, config["n"]
        sphere = workbench.keep("sphere", count, lambda: plummer(count))
        reference = workbench.keep("reference", count, lambda: Reference(device, sphere))
        tree_devices = TreeDevices(device_counts.device_group_for(device, config))
        law = Law(config["theta"], quadrupole=config["order"] == "quadrupole")
        tuning = Tuning(config["leaf"], config["group"], config["block"])
        field = Gravity.with_trees(tree_devices, sphere.position, sphere.mass, law, tuning)
        measured: dict[str, float] = {}
        log = trials.PhaseLog(tree_devices)

        def solve() -> None:
            field.build()
            field.walk()

        def poison() -> None:
            for tree, output in zip(field.trees, field.fields, strict=True):
                tree.device.fill(output, 0xFF)

        def check() -> str | None:
            found = field.accelerations()
            if not np.isfinite(found.sum()):
                return f"particle {np.argmin(np.isfinite(found).all(axis=1))} has no finite force"
            median, p99 = measured["error_median"], measured["error_p99"] = reference.errors(found)
            # Each is about twice what the roughest leaves and groups give.
            if median > 0.08 * law.theta ** (2 + law.quadrupole) or p99 > 0.6 * law.theta**2:
                return f"forces are off by {median:.1e} at the median, and {p99:.1e} at p99"
            return None

        def work() -> Work:
            counted = field.interactions()
            measured["interactions"] = (counted.nodes + counted.particles) / count
            if tree_devices.device_group.size == 1 and count <= _MOST_SUMMED[device.info.kind]:
                alone = tree_devices.device_group.devices[0]
                measured["direct_time"] = workbench.keep(
                    "direct", count, lambda: _direct_ms(alone, sphere)
                )
            return Work(counted.flops(law), None, count)

        solve()  # PoCL finishes compiling a kernel at its first launch
        return Case(
            lambda: log.run(solve),
            check,
            work,
            tree_devices.device_group.ranks.barrier,
            poison,
            wall_clock=True,
            main_kernel="walk",
            measurements=lambda: measured | log.median(),
            note=device_counts.sharing_note(tree_devices.device_group),
        )

    def sources(self) -> Mapping[str, str]:
        return kernel_sources(*trials.TREE_FILES)


def _direct_ms(device: Device, sphere: Particles) -> float:
    direct = DirectSum(device, Problem(sphere), jerk=False)
    return min(wall_ms(device, direct.run) for _ in range(2))


EXPERIMENTS = [TreeExperiment()]
