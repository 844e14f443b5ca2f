"""HPL's matrix, any part of which can be made without the rest.

It is n × (n + 1), with the right-hand side last, and filled column by column from the sequence
x ← 6364136223846793005 x + 1 (mod 2⁶⁴), which starts at 100. An entry is 0.5 − x / 2⁶⁴.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from labkit.devices.callers_arrays import beside

_MULTIPLIER, _SEED = np.uint64(6364136223846793005), np.uint64(100)
# Few enough to stay in a core's cache, and enough to fill a GPU.
_CPU_ENTRIES, _GPU_ENTRIES = 2**17, 2**24


def _jumps(multiplier: np.uint64, increment: np.uint64, most: int) -> tuple[np.ndarray, np.ndarray]:
    """For 0 to `most` steps of x ← multiplier x + increment, the one such step that equals them."""
    powers = np.cumprod(np.r_[np.uint64(1), np.full(most, multiplier)])
    return powers, (np.cumsum(powers) - powers) * increment


def fill_hpl(out: Any, n: int, rows: np.ndarray, columns: np.ndarray, threads: int = 1) -> Any:
    """Write the entries at these rows and columns into a NumPy or CuPy array, and return it."""
    down, down_plus = _jumps(_MULTIPLIER, np.uint64(1), n)
    across, across_plus = _jumps(down[n], down_plus[n], n)
    starts = beside(out, (across * _SEED + across_plus)[columns, None])
    down, down_plus = beside(out, down[rows + 1]), beside(out, down_plus[rows + 1])
    on_cpu = isinstance(out, np.ndarray)
    step = max((_CPU_ENTRIES if on_cpu else _GPU_ENTRIES) // max(len(rows), 1), 1)

    def fill(firsts: Iterable[int]) -> None:
        for first in firsts:
            states = starts[first : first + step] * down + down_plus
            out.T[first : first + step] = 0.5 - states * 2.0**-64

    firsts = range(0, len(columns), step)
    if on_cpu and min(threads, len(firsts)) > 1:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(fill, np.array_split(firsts, threads)))
    else:
        fill(firsts)
    return out


def hpl_matrix(n: int) -> np.ndarray:
    return fill_hpl(np.empty((n, n), order="F"), n, np.arange(n), np.arange(n))


def hpl_right_hand_side(n: int) -> np.ndarray:
    return fill_hpl(np.empty((n, 1)), n, np.arange(n), np.array([n]))[:, 0]
