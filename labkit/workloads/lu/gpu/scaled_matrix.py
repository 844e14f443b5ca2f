"""A `ScaledMatrix` on a GPU, which measures and rounds in one pass each: kernels/lu_scaling.cl."""

from concurrent.futures import Executor
from typing import Any

import numpy as np

from labkit.devices import Array, Device
from labkit.rounding import ceil_div
from labkit.workloads.lu.scaled_matrix import ScaledMatrix

SHAPE = {"ITEMS": 128, "HEIGHT": 8, "BAND": 128, "SIDE": 64}


def summing_grid(n: int) -> tuple[int, int]:
    return ceil_div(n, SHAPE["ITEMS"] * SHAPE["HEIGHT"]), ceil_div(n, SHAPE["BAND"])


def rounding_grid(n: int) -> tuple[int, int]:
    return ceil_div(n, SHAPE["SIDE"]), ceil_div(n, SHAPE["SIDE"])


class GpuScaledMatrix(ScaledMatrix):
    def __init__(self, device: Device, a: Any, threads: Executor) -> None:
        self._device = device
        super().__init__(a, threads)

    def round_into(self, out: Any) -> None:
        """`out` is row-major, whereas on the CPU it is column-major."""
        self._launch("round_scaled", rounding_grid(len(out)), Array(out, out.shape, out.dtype))

    def _sums(self) -> tuple[np.ndarray, np.ndarray]:
        grid = summing_grid(n := len(self._a))
        parts = [self._device.empty((count, n), np.float64) for count in grid[::-1]]
        self._launch("sum_magnitudes", grid, *parts)
        row_sums, column_sums = (each.handle.sum(axis=0).get() for each in parts)
        return row_sums * self.rows, column_sums * self.columns

    def _launch(self, name: str, grid: tuple[int, int], *outputs: Array) -> None:
        a, scales = self._a, map(self._device.upload, (self.rows, self.columns))
        matrix = Array(a, a.shape, a.dtype), np.int32(len(a))
        kernel = self._device.build("lu_scaling.cl", SHAPE)[name]
        kernel(grid, SHAPE["ITEMS"], *matrix, *scales, *outputs)
