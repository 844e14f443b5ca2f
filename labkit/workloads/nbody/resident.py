"""Small block steps on an NVIDIA GPU, many to a launch: kernels/nbody_resident.cu."""

import numpy as np

from labkit.devices import Array, Device
from labkit.rounding import ceil_div
from labkit.workloads.nbody.force import ForceKernel
from labkit.workloads.nbody.problem import Problem

SHAPE = {"GROUP": 256, "TARGETS": 6, "UNROLL": 4, "MOST_ACTIVE": 2**14}
_WARP, _SUMS, _CALLED_OFF = 32, 8, 2**31
_LEAST_WIDTH = 128  # a narrower slice would spend its time on summing over the lanes
_STATIC_SHARED_BYTES = 1024
_FIRST_CAPABILITY = (7, 0)  # with acquire and release


def slice_width(device: Device, count: int) -> int:
    even = ceil_div(count, device.info.limits.multiprocessors * _WARP) * _WARP
    return max(even, _LEAST_WIDTH)


def suits(force: ForceKernel, problem: Problem) -> bool:
    """A slice must fit in shared memory, and most slices must hold sources."""
    info, count = force.device.info, len(problem.particles)
    needed = (slice_width(force.device, count) + _WARP) * force.packet_bytes + _STATIC_SHARED_BYTES
    return (
        info.backend == "cuda"
        and (info.limits.compute_capability or (0, 0)) >= _FIRST_CAPABILITY
        and needed <= info.limits.shared_bytes_per_block
        and 2 * problem.massive > count
    )


class ResidentSteps:
    """It shares its `Control` and its scratch arrays with the force kernel."""

    def __init__(self, force: ForceKernel, problem: Problem, state: Array) -> None:
        self._device = device = force.device
        count = len(problem.particles)
        width, most = slice_width(device, count), min(count, SHAPE["MOST_ACTIVE"])
        self._slices = ceil_div(count, width)
        self._shared_bytes = (width + _WARP) * force.packet_bytes
        self._kernel = device.build("nbody_resident.cu", force.defines | SHAPE)["take_steps"]
        self._arrivals = device.empty(1, np.uint32)
        self._arguments = (
            *(state, np.int32(count), np.int32(problem.massive), np.int32(width)),
            *(force.control.array, problem.kernel_softening2, force.heavy),
            *(force.packets, force.active, device.empty((most, self._slices, _SUMS), problem.real)),
            self._arrivals,
        )

    def take(self, block_steps: int) -> bool:
        """Up to this many, or until a block is too large. False, with none taken, if this process
        has too small a share of the GPU to run all the slices at once."""
        self._device.fill(self._arrivals, 0)
        arguments = *self._arguments, np.int32(block_steps)
        self._kernel(self._slices, SHAPE["GROUP"], *arguments, shared_bytes=self._shared_bytes)
        return bool(self._device.download(self._arrivals)[0] < _CALLED_OFF)
