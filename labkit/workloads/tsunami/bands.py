"""Work on a large grid a few rows at a time, on all cores.

A band's temporary arrays stay in cache, where those of a whole grid would each need new memory.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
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
    """
    rows, step = shape[0], ceil_div(cells or (BAND_CELLS if of is np else _GPU_CELLS), shape[1])
    bands = [slice(first, min(first + step, rows)) for first in range(0, rows, step)]
    if len(bands) <= 1 or of is not np:
        return list(map(function, bands))
    with ThreadPoolExecutor(min(cores(), _MOST_THREADS)) as pool:
        return list(pool.map(function, bands))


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
