"""What each task of `gpu_program` queues, on a matrix in a GPU's memory."""

import functools
from typing import Any

import cupy
import numpy as np
from cupy.cuda import cublas, runtime

from labkit.devices import Device
from labkit.errors import LaunchError
from labkit.rounding import ceil_div
from labkit.workloads.lu.settings import GPU_INNER, GPU_SMALL, Settings

_PANEL_THREADS, _WARP = 512, 32
_CLUSTER, _FIRST_WITH_CLUSTERS = GPU_SMALL // _PANEL_THREADS, (9, 0)
_SIDE, _MOVERS, _COLUMNS, _SOLVED_ROWS = 32, 256, 64, 128
_LETTER_BYTES = 16
_FEW_ROWS = 1024  # with no more left to update, a call of cuBLAS costs more than the product
_int32 = functools.lru_cache(2**16)(np.int32)  # looking one up is quicker than making it
_C_TYPES = {"float32": "float", "float64": "double"}
_SIGNS = {name: (np.full(1, -1, name), np.ones(1, name)) for name in _C_TYPES}


def row_constants(dtype: np.dtype) -> dict[str, object]:
    sizes = {"SIDE": _SIDE, "MOVERS": _MOVERS, "COLUMNS": _COLUMNS, "SOLVED_ROWS": _SOLVED_ROWS}
    return {"REAL": _C_TYPES[dtype.name], **sizes}


def panel_constants(
    dtype: np.dtype, narrowing: int, pivoting: bool, clustered: bool = False
) -> dict[str, object]:
    """A thread's registers are fixed, so the more rows it holds, the narrower they are."""
    sizes = {"ROWS": narrowing, "WIDTH": GPU_INNER // narrowing, "THREADS": _PANEL_THREADS}
    ways = {"PIVOTING": int(pivoting), "CLUSTER": _CLUSTER * clustered}
    return {"REAL": _C_TYPES[dtype.name], **ways, **sizes}


def narrowing_for(n: int, multiprocessors: int) -> int:
    """The least power of two with which a panel needs no more blocks than multiprocessors."""
    return 1 << (ceil_div(n, multiprocessors * _PANEL_THREADS) - 1).bit_length()


@functools.cache
def blas_handle(device: Device, stream: int) -> int:
    """One for each stream, since a handle's workspace serves one call at a time."""
    return int(cublas.create())


class GpuWorkspace:
    """A matrix, and the memory in which it is factored. Ranges are half open.

    It is factored row by row, so a column-major array is transposed before and after.
    """

    def __init__(self, device: Device, matrix: Any, settings: Settings) -> None:
        self.device, self.matrix, self.settings = device, matrix, settings
        self.n, dtype = len(matrix), matrix.dtype
        multiprocessors = device.info.limits.multiprocessors
        narrowing = narrowing_for(self.n, multiprocessors)
        if narrowing > GPU_INNER:
            most = GPU_INNER * multiprocessors * _PANEL_THREADS
            raise LaunchError(f"{device.info.name} takes n up to {most:,}. Use --device cpu.")
        self.inner = min(settings.inner, GPU_INNER // narrowing)
        self._block_rows = narrowing * _PANEL_THREADS
        capability = device.info.limits.compute_capability or ()
        has_clusters = narrowing == 1 and capability >= _FIRST_WITH_CLUSTERS
        self._cluster_rows = GPU_SMALL * has_clusters
        self._panel = functools.cache(
            lambda clustered: device.build(
                "lu_panel.cu", panel_constants(dtype, narrowing, settings.pivoting, clustered)
            )["factor_block"]
        )
        self._rows = device.build("lu_rows.cl", row_constants(dtype))
        self._signs = [sign.ctypes.data for sign in _SIGNS[dtype.name]]
        self._gemm = cublas.dgemm if dtype == np.float64 else cublas.sgemm

        self.pivots = device.empty(self.n, np.int32).handle
        self._boxes = self._stalled = self.pivots  # a cluster uses neither
        if self.n > self._cluster_rows:
            letters = multiprocessors, 2, GPU_INNER, _LETTER_BYTES
            self._boxes = device.zeros(letters, np.uint8).handle
            self._stalled = device.zeros(1, np.int32).handle

    def queue(self, kind: str, arguments: np.ndarray) -> None:
        """A batch is neighbouring columns of tiles, which go to the same launches."""
        tile, (k, first, _), last = self.settings.tile, arguments[0].tolist(), int(arguments[-1, 1])
        top, bottom = k * tile, min((k + 1) * tile, self.n)
        left, right = first * tile, min((last + 1) * tile, self.n)
        if kind == "transpose":
            self.transpose()
        elif kind == "panel":
            self.factor_panel(top, bottom)
        elif kind == "update":
            self._swap(top, bottom, left, right)
            self._solve(top, bottom, left, right)
            self._subtract(top, bottom, self.n, left, right)
        else:
            self._swap(top, bottom, 0, bottom)

    def transpose(self) -> None:
        if self.matrix.flags.c_contiguous:
            return
        squares = ceil_div(self.n, _SIDE)
        launch(self._rows["transpose"], (squares, squares), _MOVERS, self.matrix, self.n)

    def check_finished(self) -> None:
        if self.n > self._cluster_rows and self._stalled.get()[0]:
            raise LaunchError(
                f"the panel's thread blocks could not all run at once on {self.device.info.name}. "
                "If this process has only a share of the GPU, use --panel cpu."
            )

    def diagonal(self) -> np.ndarray:
        values, size = np.empty(self.n, self.matrix.dtype), self.matrix.itemsize
        source = (self.matrix.data.ptr, (self.n + 1) * size)
        runtime.memcpy2D(values.ctypes.data, size, *source, size, self.n, runtime.memcpyDefault)
        return values

    def address(self, row: int, column: int) -> int:
        return int(self.matrix.data.ptr + (row * self.n + column) * self.matrix.itemsize)

    def factor_panel(self, left: int, right: int) -> None:
        """A small matrix's inner block updates the rest at once, which takes the fewest launches.

        A large one's goes as `panel.catch_up` does, by halves, which moves the fewest bytes.
        """
        for done, start in enumerate(range(left, right, self.inner), 1):
            stop = min(start + self.inner, right)
            self._factor_block(start, stop)
            reach = (done & -done) * self.inner
            top, end = stop - reach, min(stop + reach, right)
            if self.n <= GPU_SMALL:
                top, end = start, right
            if stop == right or top == start:
                self._swap_and_solve(start, stop, left, right, end)
            else:
                self._swap(start, stop, left, right)
                self._solve(top, stop, stop, end)
            if stop == right:
                break
            if self.n <= GPU_SMALL and self.n - stop <= _FEW_ROWS:
                grid = ceil_div(end - stop, _COLUMNS), ceil_div(self.n - stop, _COLUMNS)
                place = self.matrix, self.n, top, stop, stop, end
                launch(self._rows["subtract"], grid, _MOVERS, *place)
            else:
                self._subtract(top, stop, self.n, stop, end)

    def _factor_block(self, start: int, stop: int) -> None:
        rows = self.n - start
        if clustered := rows <= self._cluster_rows:
            blocks, threads = _CLUSTER, _WARP * ceil_div(rows, _CLUSTER * _WARP)
        else:
            blocks, threads = ceil_div(rows, self._block_rows), _PANEL_THREADS
        place = (self.matrix, self.n, start, stop - start)
        shared = (self.pivots, self._boxes, self._stalled)
        launch(self._panel(clustered), (blocks,), threads, *place, *shared)

    def _swap_and_solve(self, top: int, bottom: int, left: int, right: int, solved: int) -> None:
        if columns := right - left - (bottom - top):
            arguments = (self.matrix, self.n, self.pivots, top, bottom, left, right, solved)
            group = 2 * GPU_INNER
            launch(self._rows["swap_and_solve"], (ceil_div(columns, group),), group, *arguments)

    def _swap(self, top: int, bottom: int, left: int, right: int) -> None:
        columns = right - left - (bottom - top if left <= top else 0)
        if columns and self.settings.pivoting:
            arguments = (self.matrix, self.n, self.pivots, top, bottom, left, right)
            launch(self._rows["swap_rows"], (ceil_div(columns, _COLUMNS),), _MOVERS, *arguments)

    def _solve(self, top: int, bottom: int, left: int, right: int) -> None:
        if bottom - top > _SOLVED_ROWS:
            middle = top + ceil_div(bottom - top, 2 * _SOLVED_ROWS) * _SOLVED_ROWS
            self._solve(top, middle, left, right)
            self._subtract(top, middle, bottom, left, right)
            self._solve(middle, bottom, left, right)
            return
        arguments = (self.matrix, self.n, top, bottom, left, right)
        launch(self._rows["solve_rows"], (ceil_div(right - left, _COLUMNS),), _COLUMNS, *arguments)

    def _subtract(self, top: int, middle: int, bottom: int, left: int, right: int) -> None:
        """Update rows middle to bottom, from U's rows top to middle. cuBLAS sees the transpose."""
        n, (minus, plus) = self.n, self._signs
        self._gemm(
            blas_handle(self.device, cupy.cuda.get_current_stream().ptr),
            *(cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_N, right - left, bottom - middle, middle - top),
            *(minus, self.address(top, left), n, self.address(middle, top), n),
            *(plus, self.address(middle, left), n),
        )


def launch(kernel: Any, grid: tuple[int, ...], threads: int, *arguments: Any) -> None:
    """Straight to CuPy, on the current stream: a panel's launches are only microseconds apart."""
    kernel.function(
        grid, (threads,), tuple([_int32(a) if type(a) is int else a for a in arguments])
    )
