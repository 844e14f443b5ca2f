"""The ladder of kernels: which one to run, in what shape, and what it costs for each cell."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from labkit.devices import DeviceInfo
from labkit.errors import LabError, unknown

KERNELS = ("plain", "local", "fused", "multistep")
MARCHING = ("fused", "multistep")
PRECISIONS: dict[str, type[np.floating]] = {"single": np.float32, "double": np.float64}
MAX_STEPS = 8
# A work-item this wide computes with OpenCL vectors, which is what a CPU needs.
CPU_CELLS = 16
# The adds and multiplies in most.h, each done once for a cell. A sweep has 5 for the cell's head
# and flow, 24 in `face` and 13 in `swept`, and the northward one has 2 more for the sphere.
FLOPS_PER_CELL = 86
# A march longer than this, for each step of its trip, gains nothing.
_MARCH_ROWS = 64


@dataclass(frozen=True)
class KernelShape:
    """A kernel and its shape.

    A work-group of `plain` or `local` has bx × by items, one for each cell. A work-group of `fused`
    or `multistep` has bx items, each `cells` columns wide, and marches over `by` rows. `trip` is
    the number of time steps for each trip to memory.
    """

    kernel: str
    bx: int
    by: int
    cells: int = 1
    trip: int = 1
    precision: str = "single"

    def __post_init__(self) -> None:
        if self.kernel not in KERNELS:
            raise unknown("kernel", self.kernel, KERNELS)
        if self.precision not in PRECISIONS:
            raise unknown("precision", self.precision, PRECISIONS)
        widths = (1, 2, 4, CPU_CELLS) if self.kernel in MARCHING else (1, CPU_CELLS)
        if self.cells not in widths:
            raise LabError(f"cells is {self.cells}; {self.kernel} takes one of {widths}.")
        if not 1 <= self.trip <= MAX_STEPS:
            raise LabError(f"trip is {self.trip}; a trip takes 1 to {MAX_STEPS} steps.")
        if self.trip > 1 and self.kernel != "multistep":
            raise LabError(f"{self.kernel} takes one step a trip; for more, use multistep.")
        if self.columns < 1:
            raise LabError(f"bx={self.bx} is all overlap at {self.trip} steps. Raise bx.")

    @property
    def real(self) -> type[np.floating]:
        return PRECISIONS[self.precision]

    @property
    def lanes(self) -> int:
        return CPU_CELLS if self.cells == CPU_CELLS else 1

    @property
    def columns(self) -> int:
        """How many columns a work-group finishes, without those it shares with its neighbours."""
        if self.kernel not in MARCHING:
            return self.bx * self.cells
        return self.cells * (self.bx - 2 * math.ceil(self.trip / self.cells))

    @property
    def bytes_per_cell(self) -> float:
        """The least memory traffic of one cell's time step: four numbers in, three out, a trip."""
        trips = 1 / self.trip if self.kernel in MARCHING else 2
        return 7 * np.dtype(self.real).itemsize * trips


def default_kernel_shape(
    device: DeviceInfo,
    shape: tuple[int, ...],
    kernel: str | None,
    precision: str,
    record: bool = True,
) -> KernelShape:
    """A good shape for `kernel` on this device and grid, and the best kernel if none is named.

    The GPU's are the tuner's winners on an H200, with and without recording peaks and arrivals.
    """
    gpu = device.kind == "gpu"
    kernel = kernel or ("multistep" if gpu else "plain")
    if kernel not in MARCHING:
        bx, by, cells = (64, 4, 1) if gpu else (8, 16, CPU_CELLS)
        return KernelShape(kernel, bx, by, cells, precision=precision)
    bx, cells = (128, 4 if precision == "single" else 2) if gpu else (32, CPU_CELLS)
    # In double precision, the surfaces that a longer trip records do not fit in the registers.
    trip = 1 if kernel == "fused" else 4 if gpu and (precision == "single" or not record) else 2
    longest = _MARCH_ROWS * trip
    if trip > 1 and gpu and precision == "single":
        bx, trip, longest = (64, 4, 64) if record else (64, 6, 128)
    kernel_shape = KernelShape(kernel, bx, 1, cells, trip, precision)
    # Long marches repeat the fewest rows, but they should fill the device in whole waves. A GPU's
    # registers hold 512 work-items of fused on each multiprocessor, and 256 of multistep.
    groups = (512 if trip == 1 else 256) // (bx if gpu else 128)
    at_once = device.limits.multiprocessors * groups
    across = math.ceil(shape[1] / kernel_shape.columns)
    waves = math.ceil(shape[0] * across / (at_once * longest))
    rows = math.ceil(shape[0] / max(waves * at_once // across, 1))
    return dataclasses.replace(kernel_shape, by=max(rows, 4))
