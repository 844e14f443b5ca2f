"""Tiled LU as tasks for a GPU's streams. As in `program.py`, k is the panel and j a column."""

import functools
from itertools import pairwise

import numpy as np

from labkit.rounding import ceil_div
from labkit.tasks import Program
from labkit.tasks.graph import Graph

GPU_KINDS = (
    "transpose",  # the matrix is factored row by row, and given back in the order that it had
    "panel",  # k
    "update",  # k, j: swap rows, solve for U, and subtract its product with L
    "swap_left",  # k: swap rows in all the finished columns
)
# The last panels leave too little to update for a GPU to be busy. So the updates of the last
# quarter of the columns give way to the rest, as do those of the last sixteenth to them, and are
# still there to fill the gaps. With fewer rows or panels than these, every panel leaves gaps.
_PUT_OFF, _LEAST_TO_PUT_OFF, _FEWEST_PANELS = (1 / 4, 1 / 16), 24_000, 24


def gpu_graph(n: int, tile: int, pivoting: bool, batch: int) -> Graph:
    return _one_panel() if n <= tile else gpu_program(n, tile, pivoting).graph({"update": batch})


@functools.cache
def _one_panel() -> Graph:
    """It is the same for every matrix, and building it would be a tenth of a small one's time."""
    return gpu_program(1, 1, pivoting=True).graph()


def gpu_program(n: int, tile: int, pivoting: bool) -> Program:
    """Steps on whole columns of tiles. The sooner a column is needed, the higher its priority."""
    program = Program(GPU_KINDS)
    count = ceil_div(n, tile)
    columns, everyone = program.handles(count), np.arange(count)
    puts_off = n >= _LEAST_TO_PUT_OFF and count >= _FEWEST_PANELS
    bands = [count - round(share * count) for share in _PUT_OFF if puts_off]
    program.submit("transpose", writes=[*columns], priority=1)
    for k in range(count):
        program.submit("panel", k, writes=[columns[k]], priority=1)
        edges = [k + 1, *(max(edge, k + 2) for edge in (0, *bands)), count]
        for rank, (first, stop) in enumerate(pairwise(edges)):
            js, writes = everyone[first:stop], [columns[first:stop]]
            if len(js):
                program.submit(
                    "update", k, js, reads=[columns[k]], writes=writes, priority=1 - rank
                )
    if pivoting and count > 1:
        # Each follows the one before, and so every reader of the columns that it swaps.
        touched = {"reads": [columns[1:]], "writes": [columns[:-1]]}
        program.submit("swap_left", everyone[1:], **touched, priority=-len(bands) - 1)
    program.submit("transpose", writes=[*columns], priority=1)
    return program
