"""What each task of `gpu_program` queues, on a column-major matrix in a GPU's memory."""

import functools
from typing import Any

import cupy
import numpy as np
from cupy.cuda import cublas, runtime

from labkit.devices import Device
from labkit.errors import LaunchError
from labkit.workloads.lu.settings import GPU_INNER, Settings

_PANEL_THREADS = 512
_COLUMNS, _SWAPS, _SOLVED_ROWS = 8, 256, 128
_WARP, _LETTER_BYTES = 32, 16
_C_TYPES = {"float32": "float", "float64": "double"}


def row_constants(dtype: np.dtype) -> dict[str, object]:
    sizes = {"COLUMNS": _COLUMNS, "SWAPS": _SWAPS, "SOLVED_ROWS": _SOLVED_ROWS}
    return {"REAL": _C_TYPES[dtype.name], **sizes}


def panel_constants(dtype: np.dtype, rows: int, pivoting: bool) -> dict[str, object]:
    """A thread has registers for GPU_INNER entries, so the more rows it holds, the narrower."""
    sizes = {"ROWS": rows, "WIDTH": GPU_INNER // rows, "THREADS": _PANEL_THREADS}
    return {"REAL": _C_TYPES[dtype.name], "PIVOTING": int(pivoting), **sizes}


def rows_per_thread(n: int, multiprocessors: int) -> int:
    """The least power of two with which a panel needs no more blocks than multiprocessors."""
    return 1 << (-(-n // (multiprocessors * _PANEL_THREADS)) - 1).bit_length()


@functools.cache
def blas_handle(device: Device, stream: int) -> int:
    """One for each stream, since a handle's workspace serves one call at a time."""
    return int(cublas.create())


class GpuWorkspace:
    """A matrix, and the memory in which it is factored. Ranges are half open."""

    def __init__(self, device: Device, matrix: Any, settings: Settings) -> None:
        self.device, self.matrix, self.settings = device, matrix, settings
        self.n, dtype = len(matrix), matrix.dtype
        multiprocessors = device.info.limits.multiprocessors
        rows = rows_per_thread(self.n, multiprocessors)
        if rows > GPU_INNER:
            most = GPU_INNER * multiprocessors * _PANEL_THREADS
            raise LaunchError(f"{device.info.name} takes n up to {most:,}. Use --device cpu.")
        self.inner = min(settings.inner, GPU_INNER // rows)
        self._block_rows = rows * _PANEL_THREADS
        self._panel = device.build("lu_panel.cu", panel_constants(dtype, rows, settings.pivoting))
        self._rows = device.build("lu_rows.cu", row_constants(dtype))
        self._gemm = cublas.dgemm if dtype == np.float64 else cublas.sgemm
        self._signs = np.array([-1, 1], dtype)

        self.pivots = device.zeros(self.n, np.int32).handle
        self._origins = device.empty(self.n, np.int32).handle
        self._gathered = device.empty((settings.tile, self.n), dtype).handle
        self._boxes = device.zeros((multiprocessors, 2, GPU_INNER, _LETTER_BYTES), np.uint8).handle
        self._stalled = device.zeros(1, np.int32).handle

    def queue(self, kind: str, arguments: np.ndarray) -> None:
        """A batch is neighbouring columns of tiles, which go to one launch."""
        tile, (k, first, _), last = self.settings.tile, arguments[0].tolist(), int(arguments[-1, 1])
        top, bottom = k * tile, min((k + 1) * tile, self.n)
        left, right = first * tile, min((last + 1) * tile, self.n)
        if kind == "panel":
            self.factor_panel(top, bottom)
        elif kind == "swap":
            self._swap(top, bottom, left, right)
        elif kind == "trsm":
            self._solve(top, bottom, left, right)
        elif kind == "gemm":
            self._subtract(top, bottom, self.n, left, right)
        else:
            self._swap_left(top, bottom)

    def check_finished(self) -> None:
        if self._stalled.get()[0]:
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
        return int(self.matrix.data.ptr + (column * self.n + row) * self.matrix.itemsize)

    def factor_panel(self, left: int, right: int) -> None:
        """In the order of `panel.catch_up`: a recursion that halves the panel."""
        for start in range(left, right, self.inner):
            stop = min(start + self.inner, right)
            blocks = -(-(self.n - start) // self._block_rows)
            place = (self.matrix, self.n, start, stop - start)
            shared = (self.pivots, self._boxes, self._stalled)
            _launch(self._panel["factor_block"], (blocks,), _PANEL_THREADS, *place, *shared)
            if self.settings.pivoting:
                self._swap(start, stop, left, right)
            if stop < right:
                done = (stop - left) // self.inner
                reach = (done & -done) * self.inner
                self._solve(stop - reach, stop, stop, min(stop + reach, right))
                self._subtract(stop - reach, stop, self.n, stop, min(stop + reach, right))

    def _swap(self, top: int, bottom: int, left: int, right: int) -> None:
        if columns := right - left - (bottom - top if left <= top else 0):
            arguments = (self.matrix, self.n, self.pivots, top, bottom, left, right)
            _launch(self._rows["swap_rows"], (-(-columns // _COLUMNS),), _SWAPS, *arguments)

    def _solve(self, top: int, bottom: int, left: int, right: int) -> None:
        if bottom - top > _SOLVED_ROWS:
            middle = top + -(-(bottom - top) // (2 * _SOLVED_ROWS)) * _SOLVED_ROWS
            self._solve(top, middle, left, right)
            self._subtract(top, middle, bottom, left, right)
            self._solve(middle, bottom, left, right)
            return
        grid, threads = (-(-(right - left) // _COLUMNS),), -(-(bottom - top) // _WARP) * _WARP
        arguments = (self.matrix, self.n, top, bottom, left, right)
        _launch(self._rows["solve_rows"], grid, threads, *arguments)

    def _subtract(self, top: int, middle: int, bottom: int, left: int, right: int) -> None:
        """Update rows middle to bottom, from U's rows top to middle."""
        n, minus = self.n, self._signs.ctypes.data
        self._gemm(
            blas_handle(self.device, cupy.cuda.get_current_stream().ptr),
            *(cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_N, bottom - middle, right - left, middle - top),
            *(minus, self.address(middle, top), n, self.address(top, left), n),
            *(minus + self._signs.itemsize, self.address(middle, left), n),
        )

    def _swap_left(self, left: int, right: int) -> None:
        """Give a finished panel all later swaps in one pass. Panels must come last to first."""
        n, size, blocks = self.n, self.matrix.itemsize, -(-(self.n - right) // _SWAPS)
        swaps = (self.pivots, right, min(right + self.settings.tile, n))
        _launch(self._rows["trace_origins"], (blocks,), _SWAPS, self._origins, n, *swaps)
        grid = (blocks, -(-(right - left) // _COLUMNS))
        arguments = (self._gathered, self.matrix, n, self._origins, left, right)
        _launch(self._rows["gather_rows"], grid, _SWAPS, *arguments)
        runtime.memcpy2DAsync(
            *(
                self.address(right, left),
                n * size,
                self._gathered.data.ptr + right * size,
                n * size,
            ),
            *((n - right) * size, right - left),
            *(runtime.memcpyDeviceToDevice, cupy.cuda.get_current_stream().ptr),
        )


def _launch(kernel: Any, grid: tuple[int, ...], threads: int, *arguments: Any) -> None:
    """Straight to CuPy, on the current stream: a panel's launches are only microseconds apart."""
    kernel.function(
        grid, (threads,), tuple(np.int32(a) if type(a) is int else a for a in arguments)
    )
