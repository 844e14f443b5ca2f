"""The arithmetic of a panel, on any block of its rows.

A panel is factored a column at a time, but only within an inner block. The columns beyond catch up
between inner blocks, in the order of a recursion that halves the panel (Toledo, 1997), so that
most of the work is in wide matrix products.
"""

from typing import Any

import numpy as np

from labkit.workloads.lu.cpu import blas
from labkit.workloads.lu.cpu.blas import compiled
from labkit.workloads.lu.cpu.microkernel import prefetch


@compiled
def inner_block(column: int, inner: int, width: int) -> tuple[int, int]:
    """Where the inner block that holds this column starts and stops."""
    start = column - column % inner
    return start, min(start + inner, width)


@compiled
def catch_up(column: int, inner: int, width: int) -> tuple[int, int]:
    """At the start of an inner block, columns `first:column` are applied to `column:stop`."""
    blocks = column // inner
    reach = (blocks & -blocks) * inner
    return column - reach, min(column + reach, width)


@compiled
def magnitude(value: Any) -> float:
    return abs(value.real) + abs(value.imag)


@compiled
def eliminate(block: Any, pivot_row: Any) -> None:
    """Turn the block's first column into multipliers, and subtract the pivot row from the rest."""
    pivot, column = pivot_row[0], block[:, 0]
    if pivot == 0:
        return
    smallest = np.finfo(pivot.real).tiny
    if smallest <= magnitude(pivot) <= 1 / smallest:
        blas.scale(column, 1 / pivot)
    else:
        # The reciprocal would overflow, or lose digits.
        for row in range(len(column)):
            column[row] /= pivot
    blas.subtract_outer(block[:, 1:], column, pivot_row[1:])


@compiled
def swap_rows(block: Any, pivots: Any, first: int, stop: int) -> None:
    """Swap row r with row `pivots[r]`, for r from `first` to `stop`."""
    width = block.shape[1]
    for index in range(width):
        column, following = block[:, index], block[:, min(index + 1, width - 1)]
        # Unsigned, which spares the test for indices that count from the end.
        for row in range(np.uint64(first), np.uint64(stop)):
            other = np.uint64(pivots[row])
            prefetch(following, other)
            column[row], column[other] = column[other], column[row]


@compiled
def copy(target: Any, source: Any, length: int) -> None:
    for index in range(length):
        target[index] = source[index]


@compiled
def factor_tile(tile: Any, inner: int) -> bool:
    """LU of a square tile without pivoting. False if it meets a zero pivot."""
    width = len(tile)
    for c in range(width):
        if c > 0 and c % inner == 0:
            first, stop = catch_up(c, inner, width)
            blas.solve_lower(tile[first:c, first:c], tile[first:c, c:stop])
            blas.subtract_product(tile[c:, c:stop], tile[c:, first:c], tile[first:c, c:stop])
        if tile[c, c] == 0:
            return False
        stop = inner_block(c, inner, width)[1]
        eliminate(tile[c + 1 :, c:stop], tile[c, c:stop])
    return True


@compiled
def solve_tile(tile: Any, upper: Any, inner: int) -> None:
    """tile = tile @ inv(upper)"""
    width = len(upper)
    for c in range(0, width, inner):
        if c > 0:
            first, stop = catch_up(c, inner, width)
            blas.subtract_product(tile[:, c:stop], tile[:, first:c], upper[first:c, c:stop])
        stop = min(c + inner, width)
        blas.solve_upper(tile[:, c:stop], upper[c:stop, c:stop])
