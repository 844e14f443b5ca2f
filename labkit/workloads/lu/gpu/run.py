"""Run LU's graph on CUDA streams, with the panels on the GPU or on the CPU's workers."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cupy
import cupyx
import numpy as np
from cupy.cuda import cublas
from scipy.linalg.lapack import dlaswp
from scipy.sparse.linalg import LinearOperator, onenormest

from labkit.devices import Array, Device, open_device
from labkit.errors import LaunchError
from labkit.rounding import ceil_div
from labkit.tasks.streams import run_on_streams
from labkit.workloads.lu.cpu import run as cpu
from labkit.workloads.lu.factors import Factors, first_zero, zero_pivot
from labkit.workloads.lu.gpu.kernel import GpuWorkspace, blas_handle
from labkit.workloads.lu.gpu.program import gpu_graph
from labkit.workloads.lu.gpu.substitution import Substitution
from labkit.workloads.lu.settings import Settings

_MOST_TILES = 2048  # along a side


@dataclass(frozen=True)
class GpuFactors(Factors):
    """`lu` is a CuPy array. `solve` takes NumPy or CuPy arrays of its type, and gives the same.

    Only refinement has row-major factors. They are in single precision, and it gives them NumPy's.
    """

    pivots_on_gpu: Any = None

    def _estimate_rcond(self) -> float:
        """Hager's estimate, as in LAPACK. Row swaps do not change the inverse's norm."""
        inverse = LinearOperator(
            self.lu.shape,
            lambda x: self._triangles(cupy.asarray(x, self.lu.dtype)).get(),
            lambda x: self._triangles(cupy.asarray(x, self.lu.dtype), turned=True).get(),
            dtype=self.lu.dtype,
        )
        with self.lu.device, np.errstate(all="ignore"):
            return float(np.nan_to_num(1 / (self.norm * onenormest(inverse, t=1))))

    @cached_property
    def _order(self) -> np.ndarray:
        """Where each row came from."""
        rows = np.arange(len(self.pivots), dtype=float)[:, None]
        return np.asarray(dlaswp(rows, self.pivots)[:, 0], np.intp)

    @cached_property
    def _substitution(self) -> Substitution:
        lu = Array(self.lu, self.lu.shape, self.lu.dtype)
        return Substitution(open_device(self.settings.gpu), lu)

    def _substitute(self, b: Any) -> Any:
        self.lu.device.use()
        if b.size == len(b) and not self.lu.flags.f_contiguous:
            return self._substitution.solve(b.ravel()[self._order]).reshape(b.shape)
        x = self._triangles(cupy.asarray(b[self._order], self.lu.dtype, order="F"))
        return x.get() if isinstance(b, np.ndarray) else x

    def _triangles(self, x: Any, turned: bool = False) -> Any:
        """Solve in place with L and U, or with their product's transpose."""
        n, lu, one = len(x), self.lu, np.ones(1, self.lu.dtype)
        trsm = cublas.dtrsm if lu.dtype == np.float64 else cublas.strsm
        handle = blas_handle(open_device(self.settings.gpu), cupy.cuda.get_current_stream().ptr)
        lower, upper = cublas.CUBLAS_FILL_MODE_LOWER, cublas.CUBLAS_FILL_MODE_UPPER
        if by_rows := lu.flags.c_contiguous:  # cuBLAS sees the transpose
            lower, upper = upper, lower
        parts = (lower, cublas.CUBLAS_DIAG_UNIT), (upper, cublas.CUBLAS_DIAG_NON_UNIT)
        operation = cublas.CUBLAS_OP_T if turned != by_rows else cublas.CUBLAS_OP_N
        for part, diagonal in reversed(parts) if turned else parts:
            form = (cublas.CUBLAS_SIDE_LEFT, part, operation, diagonal)
            trsm(handle, *form, n, x.size // n, one.ctypes.data, lu.data.ptr, n, x.data.ptr, n)
        return x


class _CpuPanelWorkspace(GpuWorkspace):
    """Each panel visits main memory, while the GPU goes on with the updates already queued."""

    def __init__(self, device: Device, matrix: Any, settings: Settings) -> None:
        super().__init__(device, matrix, settings)
        self._pinned = cupyx.empty_pinned(self.n * settings.tile, matrix.dtype)

    def factor_panel(self, left: int, right: int) -> None:
        by_rows = self.matrix if self.matrix.flags.c_contiguous else self.matrix.T
        resident = by_rows[left:, left:right]
        panel = self._pinned[: resident.size].reshape(resident.shape, order="F")
        staged = cupy.asfortranarray(resident)
        pivots = cpu.factor_panel(
            staged.get(order="F", out=panel), replace(self.settings, batch=None)
        )
        self.pivots[left:right].set(pivots + left, cupy.cuda.get_current_stream())
        staged.set(panel, cupy.cuda.get_current_stream())
        resident[...] = staged


def empty_matrix(n: int, dtype: np.dtype, settings: Settings) -> Any:
    """A column-major CuPy array on the settings' GPU."""
    return open_device(settings.gpu).empty((n, n), dtype).handle.T


def factor_on_gpu(
    matrix: Any, settings: Settings, kind: type[GpuWorkspace] = GpuWorkspace
) -> GpuFactors:
    """Factor a contiguous CuPy array in place. A batch is columns of tiles: by default, all.

    The workspace is of that `kind`, unless the panels are on the CPU.
    """
    n, count = len(matrix), ceil_div(len(matrix), settings.tile)
    if count > _MOST_TILES:
        raise LaunchError(
            f"n = {n:,} in tiles of {settings.tile} makes {count:,} columns of tiles, and a GPU "
            f"takes at most {_MOST_TILES:,}. Use a larger tile."
        )
    device, cpu_panels = open_device(settings.gpu), settings.panel == "cpu"
    workspace = (_CpuPanelWorkspace if cpu_panels else kind)(device, matrix, settings)
    inner, batch = settings.inner if cpu_panels else workspace.inner, settings.batch or count
    began = time.perf_counter()
    graph = gpu_graph(n, settings.tile, settings.pivoting, batch)
    build_seconds = time.perf_counter() - began
    trace = run_on_streams(graph, workspace.queue)
    info = _info(workspace)
    settings = replace(settings, inner=inner, batch=batch)
    found = matrix, workspace.pivots.get(), info, settings, build_seconds, trace
    return GpuFactors(*found, pivots_on_gpu=workspace.pivots)


def factor_untraced(matrix: Any, settings: Settings) -> tuple[Any, int]:
    """The same on the default stream, for a caller who wants only the pivots and `info`.

    A single panel has nothing to run beside it, so it does without the graph and its events.
    """
    if len(matrix) > settings.tile or settings.panel == "cpu":
        found = factor_on_gpu(matrix, settings)
        return found.pivots_on_gpu, found.info
    workspace = GpuWorkspace(open_device(settings.gpu), matrix, settings)
    workspace.transpose()
    workspace.factor_panel(0, len(matrix))
    workspace.transpose()
    return workspace.pivots, _info(workspace)


def _info(workspace: GpuWorkspace) -> int:
    """It waits for the default stream."""
    workspace.check_finished()
    info = first_zero(workspace.diagonal())
    if info and not workspace.settings.pivoting:
        raise zero_pivot(info, workspace.settings.variant)
    return info
