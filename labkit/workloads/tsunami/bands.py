"""Work on a large grid a few rows at a time, on all cores.

A band's temporary arrays stay in cache, where those of a whole grid would each need new memory.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from labkit.devices.callers_arrays import library, on_host
from labkit.devices.host import cores
from labkit.rounding import ceil_div

BAND_CELLS, _GPU_CELLS = 2**17, 2**24
# The threads share the memory's bandwidth, and the GIL between NumPy's operations.
_MOST_THREADS = 8

T = TypeVar("T")


def over_bands(
    function: Callable[[slice], T], shape: tuple[int, ...], cells: int | None = None, of: Any = np
) -> list[T]:
    """The function's result for each band of rows, in order. A band has about `cells` cells.

    `of` is the library of the arrays: NumPy, or CuPy, which takes large bands one after another.
    The function must not itself work in bands, since all calls share the same threads.
    """
    rows, step = shape[0], ceil_div(cells or (BAND_CELLS if of is np else _GPU_CELLS), shape[1])
    bands = [slice(first, min(first + step, rows)) for first in range(0, rows, step)]
    if len(bands) <= 1 or of is not np:
        return list(map(function, bands))
    # A task for each band would have the threads wait on more locks than the bands are worth.
    waiting, found = enumerate(bands), {}

    def work(_: int) -> None:
        for place, band in waiting:
            found[place] = function(band)

    list(_pool(os.getpid()).map(work, range(min(cores(), _MOST_THREADS))))
    return [found[place] for place in range(len(bands))]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads."""
    return ThreadPoolExecutor(_MOST_THREADS)


def from_bands(
    function: Callable[[slice], np.ndarray],
    shape: tuple[int, ...],
    dtype: DTypeLike = float,
    cells: int | None = None,
    of: Any = np,
) -> np.ndarray:
    """A new array, in which the function gives each band of rows."""
    whole: np.ndarray = of.empty(shape, dtype)

    def fill(rows: slice) -> None:
        whole[rows] = function(rows)

    over_bands(fill, shape, cells, of)
    return whole


def highest_in_rows(values: np.ndarray) -> np.ndarray:
    """Each row's greatest value, on the host."""
    bands = over_bands(lambda rows: values[rows].max(axis=1), values.shape, of=library(values))
    return on_host(np.concatenate(bands))
