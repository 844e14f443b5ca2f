"""LU in single precision, with the update on tensor cores.

Tensor cores round what they multiply to 11 bits, in TF32 as in half precision. The factors' error
grows with n, and with 11 bits it is too large to refine for a large random matrix. So each number
is split into a high and a low half-precision part, and L U becomes one product of three times the
depth: Llow Uhigh + Lhigh Ulow + Lhigh Uhigh. The small terms come first, so that fewer of the sum's
roundings are large ones.
"""

from typing import Any, NamedTuple

import cupy
import numpy as np
from cupy.cuda import cublas, runtime

from labkit.devices import Device
from labkit.rounding import ceil_div
from labkit.workloads.lu.gpu.kernel import GpuWorkspace, blas_handle, launch
from labkit.workloads.lu.settings import Settings

# Half precision reaches from 6e-8 to 65,504. L is within 1, and U comes from rows that sum to
# about 1, so this scale keeps the low parts above the least and leaves U room to grow.
SCALE, SPLITTERS, TERMS = 256, 256, 3
SPLIT_CONSTANTS = {"SCALE": SCALE, "SPLITTERS": SPLITTERS, "TERMS": TERMS}
_LEAST_DEPTH = 256  # of a product that gains from being split
_WEIGHTS = np.array([-1 / SCALE**2, 1], np.float32)  # of the product, and of what it updates


class Split(NamedTuple):
    """A block of the matrix, and where its parts go, as the kernel `split` takes them."""

    top: int
    left: int
    rows: int
    columns: int
    pitch: int
    term_step: int
    low_term: int

    @property
    def grid(self) -> tuple[int, int]:
        return self.rows, ceil_div(self.columns, SPLITTERS)

    @property
    def size(self) -> int:
        return TERMS * self.rows * self.columns


def splits(top: int, middle: int, bottom: int, left: int, right: int) -> tuple[Split, Split]:
    """For an update. L's terms go side by side, and U's above one another."""
    depth, width = middle - top, right - left
    lower = Split(middle, top, bottom - middle, depth, TERMS * depth, depth, low_term=0)
    return lower, Split(top, left, depth, width, width, depth * width, low_term=1)


class TensorCoreWorkspace(GpuWorkspace):
    """The shallowest products, within a panel or a triangular solve, stay in single precision."""

    def __init__(self, device: Device, matrix: Any, settings: Settings) -> None:
        super().__init__(device, matrix, settings)
        self._split: Any = device.build("lu_halves.cl", SPLIT_CONSTANTS)["split"]

    def _subtract(self, top: int, middle: int, bottom: int, left: int, right: int) -> None:
        if middle - top < min(self.settings.tile, _LEAST_DEPTH):
            super()._subtract(top, middle, bottom, left, right)
            return
        lower, upper = splits(top, middle, bottom, left, right)
        # CuPy's pool lends freed memory only to the same stream, so these may go once queued.
        lower_parts, upper_parts = self._parts(lower), self._parts(upper)
        half, single, weights = runtime.CUDA_R_16F, runtime.CUDA_R_32F, _WEIGHTS.ctypes.data
        cublas.gemmEx(
            blas_handle(self.device, cupy.cuda.get_current_stream().ptr),
            *(cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_N, upper.columns, lower.rows, lower.pitch),
            *(weights, upper_parts.data.ptr, half, upper.pitch),
            *(lower_parts.data.ptr, half, lower.pitch),
            *(weights + _WEIGHTS.itemsize, self.address(middle, left), single, self.n),
            *(cublas.CUBLAS_COMPUTE_32F, cublas.CUBLAS_GEMM_DEFAULT),
        )

    def _parts(self, block: Split) -> Any:
        parts = self.device.empty(block.size, np.float16).handle
        launch(self._split, block.grid, SPLITTERS, self.matrix, parts, self.n, *block)
        return parts
