"""Tiled LU as tasks for a GPU's streams. As in `program.py`, k is the panel and j a column."""

import numpy as np

from labkit.tasks import Program

UPDATE_KINDS = ("swap", "trsm", "gemm")
GPU_KINDS = ("panel", *UPDATE_KINDS, "swap_left")


def gpu_program(n: int, tile: int, pivoting: bool) -> Program:
    """The steps on whole columns of tiles. The next panel, and what it needs, has priority."""
    program = Program(GPU_KINDS)
    count = -(-n // tile)
    columns = program.handles(count)
    for k in range(count):
        program.submit("panel", k, writes=[columns[k]], priority=1)
        following, rest = np.split(np.arange(k + 1, count), [1])
        for js, priority in (following, 1), (rest, 0):
            for kind in UPDATE_KINDS if pivoting else UPDATE_KINDS[1:]:
                writes = [columns[js]]
                program.submit(kind, k, js, reads=[columns[k]], writes=writes, priority=priority)
    if pivoting:
        for j in reversed(range(count - 1)):
            program.submit("swap_left", j, reads=[columns[j + 1]], writes=[columns[j]])
    return program
