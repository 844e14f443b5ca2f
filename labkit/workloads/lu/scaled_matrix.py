"""A matrix, with its rows and columns scaled to suit single precision.

Every scale is a power of two, so scaling rounds nothing. Vectors are always in main memory.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from typing import Any

import numpy as np

from labkit.rounding import ceil_div
from labkit.workloads.lu import matrices

_EVEN_ENOUGH = 10  # as in LAPACK's laqge, sizes within this factor are left as they are
_LARGEST_EXPONENT = 1000
# The CPU's threads share out bands of columns. No bit of a sum depends on how many threads there
# are, since the bands do not.
_MOST_BANDS, _BAND_ENTRIES = 16, 2**21
# A piece of a band is small enough to stay in a core's cache, or large enough to fill a GPU.
_CPU_ENTRIES, _GPU_ENTRIES, _LEAST_COLUMNS = 2**16, 2**24, 16


def scales_for(sizes: np.ndarray) -> np.ndarray:
    """The powers of two that bring these sizes to between a half and one."""
    exponents = np.frexp(sizes)[1].clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)
    scales: np.ndarray = np.ldexp(1.0, -exponents)
    return scales


def _even(sizes: np.ndarray) -> bool:
    return bool(sizes.max() / _EVEN_ENOUGH <= sizes.min())


class ScaledMatrix:
    """diag(`rows`) A diag(`columns`), which is never stored in double precision.

    `norm` is its ∞-norm, and `original_norm` is A's. It is `even` if one scale serves all of A.
    A CuPy matrix needs `gpu.scaled_matrix.GpuScaledMatrix`.
    """

    def __init__(self, a: Any, threads: Executor) -> None:
        self._a, self._threads, self._on_cpu = a, threads, isinstance(a, np.ndarray)
        self.rows, self.columns = np.ones(len(a)), np.ones(len(a))
        row_sums, column_sums = self._sums()
        self.original_norm = float(row_sums.max())

        self.even = _even(row_sums) and _even(column_sums)
        if _even(row_sums):
            self.rows *= scales_for(row_sums.max())
            row_sums, column_sums = row_sums * self.rows, column_sums * self.rows
        else:
            self.rows = scales_for(row_sums)
            row_sums, column_sums = self._sums()
        if not _even(column_sums):
            self.columns = scales_for(column_sums)
            row_sums, _ = self._sums()
        self.norm = float(row_sums.max())

    def multiply(self, x: np.ndarray) -> np.ndarray:
        """Its product with the columns of `x`."""
        x = self.columns[:, None] * x
        parts = self._in_bands(lambda band: matrices.product(self._a[:, band], x[band]))
        product: np.ndarray = self.rows[:, None] * sum(parts)
        return product

    def multiply_magnitudes(self, x: np.ndarray) -> np.ndarray:
        """The same with the absolute value of every entry, of both."""
        x = self.columns[:, None] * abs(x)

        def add_up(band: slice) -> Any:
            return sum(matrices.product(abs(self._a.T[p]).T, x[p]) for p in self._pieces(band))

        product: np.ndarray = self.rows[:, None] * sum(self._in_bands(add_up))
        return product

    def round_into(self, out: Any) -> None:
        """Write it into an array of a lower precision, in the order in which that is factored."""
        rows, columns, rows_only = self.rows, self.columns, (self.columns == 1).all()

        def write(band: slice) -> None:
            for piece in self._pieces(band):
                if rows_only:
                    np.multiply(self._a.T[piece], rows, out=out.T[piece])
                else:
                    np.multiply(self._a.T[piece] * rows, columns[piece, None], out=out.T[piece])

        self._in_bands(write)

    def _sums(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the magnitudes in each row and in each column, with the scales as they are now."""
        rows, columns = self.rows, self.columns
        column_sums = np.zeros_like(columns)

        def add_up(band: slice) -> Any:
            row_sums = np.zeros_like(rows)
            for piece in self._pieces(band):
                sizes = abs(self._a.T[piece])
                row_sums += columns[piece] @ sizes
                column_sums[piece] = sizes @ rows
            return row_sums

        return sum(self._in_bands(add_up)) * rows, column_sums * columns

    def _in_bands(self, work: Callable[[slice], Any]) -> list[Any]:
        n = len(self._a)
        count = min(ceil_div(n * n, _BAND_ENTRIES), _MOST_BANDS) if self._on_cpu else 1
        bands = [slice(n * i // count, n * (i + 1) // count) for i in range(count)]
        quiet = np.errstate(all="ignore")(work)  # each thread has an error state of its own
        return list(self._threads.map(quiet, bands)) if count > 1 else [quiet(bands[0])]

    def _pieces(self, band: slice) -> Iterator[slice]:
        entries = _CPU_ENTRIES if self._on_cpu else _GPU_ENTRIES
        step = max(entries // len(self._a), _LEAST_COLUMNS)
        for first in range(band.start, band.stop, step):
            yield slice(first, min(first + step, band.stop))
