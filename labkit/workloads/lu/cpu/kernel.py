"""What each task of `program.py` computes, on a column-major matrix in main memory."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba import cfunc

from labkit.rounding import ceil_div
from labkit.tasks import Kernel
from labkit.workloads.lu.cpu import blas, packed, panel
from labkit.workloads.lu.cpu.blas import compiled
from labkit.workloads.lu.cpu.compilation import (
    array_in,
    describe,
    numbers_in,
    one_at_a_time,
    source_digest,
)
from labkit.workloads.lu.cpu.program import KINDS, LEFT_SLOTS, RIGHT_SLOTS

GETRF, PANEL_TRSM, ELIMINATE, PIVOT, INNER_TRSM, PANEL_SWAP = range(6)
PACK, SWAP, TRSM, GEMM, SWAP_LEFT = range(6, len(KINDS))


class _Search(NamedTuple):
    """Each tile's candidate for pivot. Even and odd columns take turns in two halves of each array,
    so that one step can write while it reads what the last step wrote."""

    sizes: Any
    rows: Any
    entries: Any
    """The candidate's part of the inner block. After the tiles comes the row that it displaces."""


class Workspace:
    """A matrix, and the memory in which it is factored. Keep it alive while its kernel runs."""

    def __init__(self, matrix: np.ndarray, tile: int, inner: int) -> None:
        n, dtype = len(matrix), matrix.dtype
        count = ceil_div(n, tile)
        # A single panel has no update, so it needs no packed copy.
        packed_tile = tile if matrix.shape[1] > tile else 0
        self.pivots = np.arange(n, dtype=np.int32)
        self._arrays = (
            matrix,
            self.pivots[:, None],
            packed.left_buffers(packed_tile, LEFT_SLOTS * count, dtype),
            packed.right_buffers(packed_tile, RIGHT_SLOTS * count, dtype),
            np.zeros((count, 2), np.float64, order="F"),
            np.zeros((count, 2), np.int64, order="F"),
            np.zeros((inner, 2 * (count + 1)), dtype, order="F"),
        )
        self.kernel = Kernel(_compile(dtype).ctypes, describe((tile, inner, count), self._arrays))


@functools.cache
@one_at_a_time()
def _compile(matrix_type: np.dtype) -> Any:
    dtype, real, sources = matrix_type.type, np.finfo(matrix_type).dtype.type, source_digest()

    @cfunc(Kernel.SIGNATURE, cache=True, error_model="numpy")
    def run_call(context: Any, kind: int, first: int, second: int, third: int) -> int:
        _ = sources
        tile, inner, count = numbers_in(context)
        a, pivots = array_in(context, 0, dtype), array_in(context, 1, np.int32)[:, 0]
        left, right = array_in(context, 2, real), array_in(context, 3, real)
        search = _Search(
            array_in(context, 4, np.float64),
            array_in(context, 5, np.int64),
            array_in(context, 6, dtype),
        )
        k, i, c = np.int64(first), np.int64(second), np.int64(third)
        top = k * tile
        bottom = min(top + tile, len(a))
        columns, diagonal = a[:, top:bottom], a[top:bottom, top:bottom]
        left_slot, right_slot = k % LEFT_SLOTS * count, k % RIGHT_SLOTS * count

        if kind == GETRF:
            if not panel.factor_tile(diagonal, inner):
                return 0
            i = k
        elif kind == PANEL_TRSM:
            panel.solve_tile(columns[i * tile : (i + 1) * tile], diagonal, inner)
        elif kind == ELIMINATE:
            if diagonal[c, c] == 0:
                return 0
            panel.eliminate(
                columns[max(i * tile, top + c + 1) : (i + 1) * tile, c:], diagonal[c, c:]
            )
        elif kind == PIVOT:
            _pivot_step(columns, pivots, search, tile, inner, k, i, c)
        elif kind in (INNER_TRSM, PANEL_SWAP):
            stop = i if kind == INNER_TRSM else bottom - top
            _close_inner_block(columns, pivots, search, tile, inner, k, stop)
        elif kind in (SWAP, SWAP_LEFT):
            j, start, stop = (i, top, bottom) if kind == SWAP else (k, bottom, len(a))
            panel.swap_rows(a[:, j * tile : (j + 1) * tile], pivots, start, stop)
        elif kind == TRSM:
            block = a[top:bottom, i * tile : (i + 1) * tile]
            packed.solve_and_pack(left[:, left_slot + k], block, right[:, right_slot + i])
        elif kind == GEMM:
            block = a[i * tile : (i + 1) * tile, c * tile : (c + 1) * tile]
            packed.update(block, left[:, left_slot + i], right[:, right_slot + c], tile)

        if kind in (GETRF, PANEL_TRSM, PACK) and bottom < len(a):
            packed.pack_left(columns[i * tile : (i + 1) * tile], left[:, left_slot + i], i == k)
        return 1

    return run_call


@compiled
def _winner(search: _Search, k: int, c: int) -> tuple[int, Any, Any]:
    """The pivot of column c: its row, its entries, and the entries of the row that it displaces."""
    count, half = len(search.sizes), c % 2
    best = k
    for i in range(k + 1, count):
        if search.sizes[i, half] > search.sizes[best, half]:
            best = i
    first = half * (count + 1)
    return (
        search.rows[best, half],
        search.entries[:, first + best],
        search.entries[:, first + count],
    )


@compiled
def _pivot_step(
    columns: Any, pivots: Any, search: _Search, tile: int, inner: int, k: int, i: int, c: int
) -> None:
    top, width = k * tile, columns.shape[1]
    first_row, stop_row = max(i * tile, top + c), min((i + 1) * tile, len(columns))
    rows = columns[first_row:stop_row]

    if c > 0:
        start, stop = panel.inner_block(c - 1, inner, width)
        row, entries, displaced = _winner(search, k, c - 1)
        if first_row <= row < stop_row:
            panel.copy(columns[row, start:], displaced, stop - start)
        if i == k:
            panel.copy(columns[top + c - 1, start:], entries, stop - start)
            pivots[top + c - 1] = row
        panel.eliminate(rows[:, c - 1 : stop], entries[c - 1 - start :])
    if c == width:
        return

    if c > 0 and c % inner == 0:
        first, stop = panel.catch_up(c, inner, width)
        upper = columns[top + first : top + c, c:stop]
        blas.subtract_product(rows[:, c:stop], rows[:, first:c], upper)

    start, stop = panel.inner_block(c, inner, width)
    count, half = len(search.sizes), c % 2
    best = blas.largest(rows[:, c])
    search.sizes[i, half], search.rows[i, half] = panel.magnitude(rows[best, c]), first_row + best
    panel.copy(search.entries[:, half * (count + 1) + i], rows[best, start:], stop - start)
    if i == k:
        panel.copy(search.entries[:, half * (count + 1) + count], rows[0, start:], stop - start)


@compiled
def _close_inner_block(
    columns: Any, pivots: Any, search: _Search, tile: int, inner: int, k: int, c: int
) -> None:
    """The steps swap rows only inside their inner block. Do the rest, and solve for the next U."""
    top, width = k * tile, columns.shape[1]
    start, _ = panel.inner_block(c - 1, inner, width)
    if c < width:
        # Step c has yet to put the last pivot row in place, and the solve needs it now.
        pivots[top + c - 1], entries, _ = _winner(search, k, c - 1)
        panel.copy(columns[top + c - 1, start:], entries, c - start)
    panel.swap_rows(columns[:, :start], pivots, top + start, top + c)
    panel.swap_rows(columns[:, c:], pivots, top + start, top + c)
    if c < width:
        first, stop = panel.catch_up(c, inner, width)
        rows = columns[top + first : top + c]
        blas.solve_lower(rows[:, first:c], rows[:, c:stop])
