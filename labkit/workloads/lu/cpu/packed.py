"""The trailing update, on operands that are packed once and used by a whole row or column of tiles.

BLAS would copy both operands into such strips again for every tile. A packed L is strips of
STRIP_BYTES rows, column after column; a packed U is strips of STRIP_COLUMNS columns, row after row.

Both are real. A complex product is the real product of twice the height and depth, in which each
entry a of L becomes the two columns a and i·a.
"""

from typing import Any

import numpy as np
from numba import farray

from labkit.rounding import ceil_div, round_up
from labkit.tasks.intrinsics import as_pointer
from labkit.workloads.lu.cpu.blas import compiled
from labkit.workloads.lu.cpu.microkernel import (
    PREFETCH_BYTES,
    STRIP_BYTES,
    STRIP_COLUMNS,
    subtract_row,
    subtract_strips,
)

_ALIGNMENT = 64
# A piece of L of this many strips and this depth stays in the second-level cache, and a strip of U
# in the first. Narrow strips can be deeper, which halves the passes over the result.
_BLOCK_STRIPS, _BLOCK_DEPTH = (8, 192) if STRIP_COLUMNS == 8 else (4, 384)
_ceil_div = compiled(ceil_div)


def _buffers(length: int, count: int, dtype: np.dtype) -> np.ndarray:
    real = np.finfo(dtype).dtype
    per_line = _ALIGNMENT // real.itemsize
    length = round_up(length, per_line)
    memory = np.empty(length * count + per_line, real)
    start = -memory.ctypes.data % _ALIGNMENT // real.itemsize
    return memory[start : start + length * count].reshape((length, count), order="F")


def left_buffers(tile: int, count: int, dtype: np.dtype) -> np.ndarray:
    """Room for `count` packed tiles of L, one in each column."""
    size = np.finfo(dtype).dtype.itemsize
    reals, height = tile * dtype.itemsize // size, STRIP_BYTES // size
    return _buffers(round_up(reals, height) * reals, count, dtype)


def right_buffers(tile: int, count: int, dtype: np.dtype) -> np.ndarray:
    """Room for `count` packed tiles of U, one in each column."""
    reals = tile * dtype.itemsize // np.finfo(dtype).dtype.itemsize
    return _buffers(round_up(tile, STRIP_COLUMNS) * reals, count, dtype)


@compiled
def _reals(block: Any, packed: Any) -> Any:
    """The block with each entry's real and imaginary parts in rows of their own."""
    shape = (block.strides[1] // packed.itemsize, block.shape[1])
    whole = farray(as_pointer(block.ctypes.data), shape, packed.dtype)
    return whole[: block.shape[0] * block.itemsize // packed.itemsize]


@compiled
def pack_left(block: Any, packed: Any, below_diagonal: bool) -> None:
    """Pack a tile of L. With `below_diagonal`, the rest of the tile counts as zero."""
    source, parts = _reals(block, packed), block.itemsize // packed.itemsize
    rows, depth, height = len(source), parts * source.shape[1], STRIP_BYTES // packed.itemsize
    for column in range(source.shape[1]):
        first = parts * (column + 1) if below_diagonal else 0
        for top in range(0, rows, height):
            out = packed[top * depth + parts * column * height :]
            values = farray(as_pointer(source[top:, column].ctypes.data), height, packed.dtype)
            if first <= top and top + height <= rows:
                for row in range(height):
                    out[row] = values[row]
            else:
                for row in range(height):
                    out[row] = values[row] if first <= top + row < rows else 0
            if parts == 2:
                for row in range(0, height, 2):
                    out[height + row], out[height + row + 1] = -out[row + 1], out[row]


@compiled
def solve_and_pack(diagonal: Any, block: Any, packed: Any) -> None:
    """block = inv(I + L) @ block, for a packed strictly lower L. Pack the result as a tile of U."""
    target, height = _reals(block, packed), STRIP_BYTES // packed.itemsize
    depth, width = target.shape
    for first in range(0, width, STRIP_COLUMNS):
        strip = packed[first * depth :]
        for top in range(0, depth, height):
            lower = diagonal[top * depth :]
            piece = target[top : top + height, first : first + STRIP_COLUMNS]
            rows, columns = piece.shape
            subtract_strips(piece, lower, strip, top, strip.ctypes.data)

            solved, triangle = strip[top * STRIP_COLUMNS :], lower[top * height :]
            for row in range(rows):
                for column in range(STRIP_COLUMNS):
                    value = piece[row, column] if column < columns else 0
                    solved[row * STRIP_COLUMNS + column] = value
            for source in range(rows):
                for row in range(source + 1, rows):
                    subtract_row(solved, row, source, triangle[source * height + row])
            for column in range(columns):
                for row in range(rows):
                    piece[row, column] = solved[row * STRIP_COLUMNS + column]


@compiled
def update(block: Any, left: Any, right: Any, tile: int) -> None:
    """block -= L @ U, for packed tiles that meet along a side of length `tile`."""
    target, height = _reals(block, left), STRIP_BYTES // left.itemsize
    rows, width = target.shape
    depth = tile * block.itemsize // left.itemsize
    step = _ceil_div(depth, _ceil_div(depth, _BLOCK_DEPTH))
    for start in range(0, depth, step):
        length = min(step, depth - start)
        for upper in range(0, rows, _BLOCK_STRIPS * height):
            for first in range(0, width, STRIP_COLUMNS):
                strip = right[first * depth + start * STRIP_COLUMNS :]
                following = np.intp(strip.ctypes.data) + STRIP_COLUMNS * depth * right.itemsize
                for top in range(upper, min(upper + _BLOCK_STRIPS * height, rows), height):
                    piece = target[top : top + height, first : first + STRIP_COLUMNS]
                    lower = left[top * depth + start * height :]
                    subtract_strips(piece, lower, strip, length, following)
                    following += PREFETCH_BYTES * length
