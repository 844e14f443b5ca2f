"""What one rank computes between the messages of `distributed.py`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import cfunc, from_dtype, njit, types

from labkit.tasks import Kernel
from labkit.workloads.lu.cpu import blas, packed, panel
from labkit.workloads.lu.cpu.compilation import array_in, numbers_in, one_at_a_time, source_digest
from labkit.workloads.lu.cpu.microkernel import prefetch

KINDS = ("pack", "trsm", "gemm")
PACK, TRSM, GEMM = range(len(KINDS))

# A rank's bid for a pivot is one array: the candidate's size and row number, then that row of the
# panel, and then, from the rank that holds it, the row that the winner will displace.
SIZE, ROW, ENTRIES = range(3)


class RankKernels(NamedTuple):
    run_call: Any
    pivot_step: Callable[..., None]
    copy_rows: Callable[..., None]


@functools.cache
@one_at_a_time()
def compile_for(matrix_type: np.dtype) -> RankKernels:
    dtype, real, sources = matrix_type.type, np.finfo(matrix_type).dtype.type, source_digest()
    matrix, indices = from_dtype(matrix_type)[:, :], types.uintp[::1]
    place = types.UniTuple(types.intp, 6)

    def function(*arguments: Any) -> Any:
        return njit(types.void(*arguments), cache=True, nogil=True, error_model="numpy")

    @cfunc(Kernel.SIGNATURE, cache=True, error_model="numpy")
    def run_call(context: Any, kind: int, i: int, j: int, _: int) -> int:
        """i and j count this rank's own tiles. After L's tiles comes the packed diagonal tile."""
        _sources = sources
        tile, diagonal, _unused = numbers_in(context)
        local, upper = array_in(context, 0, dtype), array_in(context, 1, dtype)
        left, right = array_in(context, 2, real), array_in(context, 3, real)
        columns = slice(j * tile, (j + 1) * tile)
        if kind == TRSM:
            packed.solve_and_pack(left[:, diagonal], upper[:, columns], right[:, j])
        elif kind == GEMM:
            packed.update(local[i * tile : (i + 1) * tile, columns], left[:, i], right[:, j], tile)
        elif i == diagonal:
            packed.pack_left(array_in(context, 4, dtype)[:, :tile], left[:, i], i == diagonal)
        else:
            packed.pack_left(local[i * tile : (i + 1) * tile, columns], left[:, i], i == diagonal)
        return 1

    @function(matrix, types.intp[::1], place, matrix, types.int32[:], matrix, types.intp)
    def pivot_step(
        local: Any, numbers: Any, place: Any, top_rows: Any, pivots: Any, bids: Any, c: int
    ) -> None:
        """Finish column c - 1 from every rank's bid, and write this rank's bid for column c.

        `numbers` are the rows that this rank holds. `top_rows` collects the pivot rows, so that
        every rank has the diagonal tile without another message.
        """
        _sources = sources
        first_row, first_column, width, inner, me, holder = place
        columns = local[:, first_column : first_column + width]
        first_row += c if me == holder else 0
        rows = columns[first_row:]

        if c > 0:
            best = 0
            for rank in range(1, len(bids)):
                ahead = bids[rank, SIZE].real - bids[best, SIZE].real
                earlier = bids[rank, ROW].real < bids[best, ROW].real
                if bids[best, SIZE].real < 0 or ahead > 0 or (ahead == 0 and earlier):
                    best = rank
            pivots[c - 1] = int(bids[best, ROW].real)
            panel.copy(top_rows[c - 1], bids[best, ENTRIES:], width)
            if best == me:
                row = np.searchsorted(numbers, pivots[c - 1])
                panel.copy(columns[row], bids[holder, ENTRIES + width :], width)
            stop = panel.inner_block(c - 1, inner, width)[1]
            panel.eliminate(rows[:, c - 1 : stop], top_rows[c - 1, c - 1 : stop])
        if c == width:
            return

        if c > 0 and c % inner == 0:
            first, stop = panel.catch_up(c, inner, width)
            blas.solve_lower(top_rows[first:c, first:c], top_rows[first:c, c:stop])
            blas.subtract_product(rows[:, c:stop], rows[:, first:c], top_rows[first:c, c:stop])

        bids[me, SIZE] = -1
        if len(rows):
            row = blas.largest(rows[:, c])
            bids[me, SIZE], bids[me, ROW] = panel.magnitude(rows[row, c]), numbers[first_row + row]
            panel.copy(bids[me, ENTRIES:], rows[row], width)
        if me == holder:
            panel.copy(bids[me, ENTRIES + width :], rows[0], width)

    @function(matrix, indices, matrix, indices)
    def copy_rows(target: Any, target_rows: Any, source: Any, source_rows: Any) -> None:
        """target[target_rows] = source[source_rows], a column at a time."""
        _sources = sources
        width = target.shape[1]
        for column in range(width):
            following = min(column + 1, width - 1)
            to, to_next = target[:, column], target[:, following]
            out_of, out_of_next = source[:, column], source[:, following]
            for index in range(len(target_rows)):
                prefetch(to_next, target_rows[index])
                prefetch(out_of_next, source_rows[index])
                to[target_rows[index]] = out_of[source_rows[index]]

    return RankKernels(run_call, pivot_step, copy_rows)
