"""The direct force kernel: building it, sizing its launch, and evaluating it once."""

from dataclasses import dataclass

import numpy as np

from labkit.devices import Device, Kernel
from labkit.devices.callers_arrays import device_for, fetched, like
from labkit.devices.info import DeviceInfo
from labkit.devices.occupancy import resident_blocks
from labkit.errors import LabError
from labkit.rounding import ceil_div
from labkit.workloads.lanes import vector_lanes
from labkit.workloads.nbody.problem import NEAR, Problem
from labkit.workloads.particles.gravity import check_double_precision
from labkit.workloads.particles.state import Particles

__all__ = ["Tuning"]

# Control, in kernels/nbody.h.
CONTROL = np.dtype(
    [(name, np.float64) for name in ("per_length", "per_speed", "per_mass")]
    + [(name, np.float64) for name in ("acceleration_unit", "jerk_unit", "now", "next", "until")]
    + [(name, np.float64) for name in ("eta", "min_step", "block_steps", "pairs")]
    + [(name, np.int32) for name in ("count", "slices", "shortest", "failed")]
)
NOBODY = 0x7FFFFFFF

# Work-items in a group, for the kernels that treat each particle alone.
PLAIN_GROUP = 128


@dataclass(frozen=True)
class Tuning:
    """The force kernel's launch shape, for `Hermite`.

    A work-group has `group` work-items, each of which holds `targets` particles. The loop over
    sources is unrolled `unroll` times.
    """

    group: int
    targets: int
    unroll: int

    def __post_init__(self) -> None:
        if self.group < 1 or self.group.bit_count() != 1 or min(self.targets, self.unroll) < 1:
            raise LabError(f"{self} needs a group that is a power of two, and the rest above zero.")


# The winners on an H200.
GPU_TUNING = {
    "single": Tuning(group=128, targets=4, unroll=4),
    "double-single": Tuning(group=256, targets=6, unroll=8),
    "double": Tuning(group=256, targets=1, unroll=4),
}
GPU_TUNING_WITHOUT_JERK = Tuning(group=256, targets=4, unroll=8)
GPU_TUNING_MOSTLY_NEAR = Tuning(group=256, targets=3, unroll=8)


def default_tuning(
    device: DeviceInfo, precision: str, jerk: bool = True, mostly_far: bool = True
) -> Tuning:
    if device.kind == "cpu":
        return Tuning(group=1, targets=1 if jerk else 4, unroll=1)
    if jerk and precision == "double-single" and not mostly_far:
        return GPU_TUNING_MOSTLY_NEAR
    return GPU_TUNING[precision] if jerk or precision == "double" else GPU_TUNING_WITHOUT_JERK


def kernel_defines(precision: str, jerk: bool, lanes: int, near_only: bool) -> dict[str, object]:
    return {
        "REAL": "double" if precision == "double" else "float",
        "DOUBLE": precision == "double",
        "SPLIT": precision == "double-single",
        "NEAR_ONLY": near_only,
        "NEAR": NEAR,
        "JERK": jerk,
        "LANES": lanes,
    }


class Control:
    """A run's own state on one device."""

    def __init__(self, device: Device) -> None:
        self._device, self._fields = device, np.zeros(1, CONTROL)
        self.array = device.zeros(CONTROL.itemsize, np.uint8)

    def set(self, **fields: float) -> None:
        """Write these fields, and the rest as they were last written or read."""
        for name, value in fields.items():
            self._fields[name] = value
        self._device.write(self.array, self._fields.view(np.uint8))

    def read(self) -> np.void:
        self._fields = self._device.download(self.array).view(CONTROL)
        return self.last

    @property
    def last(self) -> np.void:
        """As it was last written or read."""
        fields: np.void = self._fields[0].copy()
        return fields


class ForceKernel:
    """The kernel on one device, with the arrays that it reads and writes.

    The first `sources` particles in its packets pull: by default, all that have mass.
    """

    def __init__(
        self,
        device: Device,
        problem: Problem,
        tuning: Tuning | None = None,
        jerk: bool = True,
        sources: int | None = None,
    ) -> None:
        check_double_precision(device)
        tuning = tuning or default_tuning(device.info, problem.precision, jerk, problem.mostly_far)
        count, lanes = len(problem.particles), vector_lanes(device, problem.real)
        self.device, self.problem, self.outputs = device, problem, 7 if jerk else 3
        self.lanes = lanes
        near_only = problem.mostly_far and lanes == 1 and tuning.group > 1
        self.defines = kernel_defines(problem.precision, jerk, lanes, near_only)
        shape = {"GROUP": tuning.group, "TARGETS": tuning.targets, "UNROLL": tuning.unroll}
        self.program = device.build("nbody_force.cl", self.defines | shape)

        fields = 4 + 3 * jerk + 3 * (problem.precision == "double-single") + near_only
        # A Packet is padded to whole vectors, and to 16 bytes.
        self.packet_bytes = ceil_div(fields * lanes * np.dtype(problem.real).itemsize, 16) * 16
        self.packets = device.zeros(ceil_div(count, lanes) * self.packet_bytes, np.uint8)
        self.active = device.upload(np.arange(count, dtype=np.int32))
        self.heavy = problem.real(problem.heavy_mass * problem.units["per_mass"])
        self.control = Control(device)
        self.control.set(**problem.units, failed=NOBODY)

        groups = _resident_groups(self.program["force"], tuning.group)
        # The sums of one round of tasks, and room for the slices that even out many rounds.
        one_round = groups * tuning.group * tuning.targets
        capacity = count + one_round + min(32 * count, 64 * one_round)
        self.partial = device.empty((capacity, self.outputs), problem.real)
        self.launch = self.program["force"].bind(
            groups,
            tuning.group,
            self.packets,
            np.int32(ceil_div(problem.massive if sources is None else sources, lanes)),
            self.active,
            self.control.array,
            problem.kernel_softening2,
            self.heavy,
            self.partial,
            np.int32(capacity),
        )


def _resident_groups(kernel: Kernel, group: int) -> int:
    """As many groups as the device runs at once, so that all start and end together."""
    info = kernel.device.info
    used = kernel.resources()
    fit = used and resident_blocks(info.limits, group, used.registers, used.shared_bytes)
    guess = 2 if info.kind == "cpu" else max(512 // group, 1)
    return info.limits.multiprocessors * (fit or guess)


class DirectSum:
    """Forces on all the particles, which stay on the device to be evaluated again and again."""

    def __init__(
        self, device: Device, problem: Problem, tuning: Tuning | None = None, jerk: bool = True
    ) -> None:
        self.kernel = kernel = ForceKernel(device, problem, tuning, jerk)
        particles, count = problem.particles, len(problem.particles)
        table = np.column_stack([particles.mass, particles.position, particles.velocity])
        rows = device.upload(table[problem.order])
        kernel.control.set(count=count)
        groups = ceil_div(count, PLAIN_GROUP)
        kernel.program["load"](groups, PLAIN_GROUP, rows, kernel.control.array, kernel.packets)
        device.synchronize()
        self.totals = device.empty((count, kernel.outputs), np.float64)
        self._sum_slices = kernel.program["sum_slices"].bind(
            groups * kernel.outputs, PLAIN_GROUP, kernel.partial, kernel.control.array, self.totals
        )

    def run(self) -> None:
        self.kernel.launch()
        self._sum_slices()

    def result(self) -> np.ndarray:
        """A row for each particle: its acceleration, then its jerk if that was asked for."""
        device, problem = self.kernel.device, self.kernel.problem
        return problem.in_input_order(fetched(device, self.totals, problem.library)[:, :6])


def forces(
    particles: Particles,
    *,
    softening: float = 0.0,
    precision: str = "double-single",
    gravity: float = 1.0,
    device: Device | str | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each particle's acceleration and jerk, both (N, 3), by direct summation.

    The keywords are those of `Hermite`.
    """
    device = device_for(particles.position, device)
    direct = DirectSum(device, Problem(particles, precision, softening, gravity))
    direct.run()
    result = direct.result()
    if not (finite := np.isfinite(result).all(axis=1)).all():
        raise LabError(
            f"the force on {particles.name(int(np.argmin(finite)))} overflows {precision} "
            "precision. Check its position and velocity."
        )
    return like(particles.position, result[:, :3]), like(particles.position, result[:, 3:])
