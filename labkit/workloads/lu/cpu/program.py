"""Tiled LU as tasks in sequential order. This says what runs after what, and computes nothing."""

import numpy as np

from labkit.rounding import ceil_div
from labkit.tasks import Program
from labkit.tasks.graph import NOTHING
from labkit.workloads.lu.settings import Settings

# With the arguments of each: k is the panel, i and j a tile's row and column, c a panel's column.
KINDS = (
    "getrf",  # k: factor the diagonal tile, without pivoting
    "panel_trsm",  # k, i: solve for a tile of L
    "eliminate",  # k, i, c: one column of one tile, without pivoting
    "pivot",  # k, i, c: finish column c - 1 in one tile, and search it for the pivot of column c
    "inner_trsm",  # k, c: swap rows for the inner block that ends at c, and solve for its U
    "panel_swap",  # k: swap rows for the last inner block
    "pack",  # k, i: lay out a tile of L for the updates
    "swap",  # k, j: swap rows in a trailing column of tiles
    "trsm",  # k, j: solve for a tile of U
    "gemm",  # k, i, j: update a trailing tile
    "swap_left",  # j: apply every later panel's swaps to a finished column of tiles
)
COLUMN_KINDS = ("eliminate", "pivot")
"""The tiny tasks, which the batch size applies to."""
PANEL_KINDS = ("getrf", "panel_trsm", *COLUMN_KINDS, "inner_trsm")
"""What the talk counts as the panel."""

# Packed tiles of L are kept for this many panels, which bounds how far the panels run ahead.
LEFT_SLOTS = 4
RIGHT_SLOTS = 2


def count_calls(n: int, variant: str, tile: int) -> int:
    """A close upper bound on the calls that `lu_program` would submit."""
    rows = ceil_div(n, tile)
    steps = 0 if variant == "nopiv" else min(tile, n) + 3
    return rows * (rows + 1) * (2 * rows + 1) // 6 + steps * rows * (rows + 1) // 2


def lu_program(n: int, settings: Settings) -> Program:
    """A task's priority is minus the first panel that cannot do without it."""
    program, tile, pivoting = Program(KINDS), settings.tile, settings.pivoting
    count = ceil_div(n, tile)
    tiles = program.handles(count, count)
    left = program.handles(LEFT_SLOTS, count)
    right = program.handles(RIGHT_SLOTS, count)
    pivots = program.handles(count)

    for k in range(count):
        rows, rest = np.arange(k, count), np.arange(k + 1, count)
        panel, width = tiles[k:, k], min(tile, n - k * tile)
        packed_l, packed_u = left[k % LEFT_SLOTS], right[k % RIGHT_SLOTS]

        if settings.variant == "nopiv":
            program.submit("getrf", k, writes=[panel[0], packed_l[k]], priority=-k)
            writes = [panel[1:], packed_l[rest]]
            program.submit("panel_trsm", k, rest, reads=[panel[0]], writes=writes, priority=-k)
        else:
            if pivoting:
                _pivot_panel(program, k, panel, width, settings.inner)
                program.submit("panel_swap", k, writes=[*panel, pivots[k]], priority=-k)
            else:
                _eliminate_panel(program, k, panel, width)
            if len(rest):
                program.submit("pack", k, rows, reads=[panel], writes=[packed_l[k:]], priority=-k)

        # Panel k + LEFT_SLOTS reuses this one's packed tiles, so no update can be put off past it.
        priority = -np.minimum(rest, k + LEFT_SLOTS - 1)
        if pivoting:
            writes = [*tiles[k:, k + 1 :]]
            program.submit("swap", k, rest, reads=[pivots[k]], writes=writes, priority=priority)
        writes = [tiles[k, rest], packed_u[rest]]
        program.submit("trsm", k, rest, reads=[packed_l[k]], writes=writes, priority=priority)
        program.submit(
            "gemm",
            k,
            rest,
            rest[:, None],
            reads=[packed_l[rest], packed_u[rest, None]],
            writes=[tiles[k + 1 :, k + 1 :].T],
            priority=priority[:, None],
        )

    if pivoting:
        for j in range(count - 1):
            reads, writes = [*pivots[j + 1 :]], [*tiles[j + 1 :, j]]
            program.submit("swap_left", j, reads=reads, writes=writes, priority=-count)
    return program


def panel_program(height: int, width: int, settings: Settings) -> Program:
    """One panel alone, a column at a time, as the first of its matrix."""
    program = Program(KINDS)
    panel = program.handles(ceil_div(height, settings.tile))
    if settings.pivoting:
        _pivot_panel(program, 0, panel, width, settings.inner)
        program.submit("panel_swap", 0, writes=[*panel])
    else:
        _eliminate_panel(program, 0, panel, width)
    return program


def _eliminate_panel(program: Program, k: int, panel: np.ndarray, width: int) -> None:
    rows = k + np.arange(len(panel))
    pivot_rows = program.handles(width, 1)
    program.submit(
        "eliminate",
        k,
        rows,
        np.arange(width)[:, None],
        reads=[pivot_rows],
        writes=[panel, np.where(rows == k, pivot_rows, NOTHING)],
        priority=-k,
    )


def _pivot_panel(program: Program, k: int, panel: np.ndarray, width: int, inner: int) -> None:
    """Every tile puts forward a candidate in step c, and every tile reads them all in the next."""
    rows, steps = k + np.arange(len(panel)), np.arange(width + 1)[:, None]
    candidates = program.handles(width + 2, 1)
    touched = {"reads": [candidates[:-1]], "writes": [panel], "contributes": [candidates[1:]]}
    program.submit("pivot", k, rows, steps, **touched, priority=-k)
    if inner < width:
        # As the only writer between two steps, each has the whole panel to itself.
        starts = slice(inner, width, inner)
        program.submit("inner_trsm", k, steps[starts], writes=[candidates[starts]], priority=-k)
        program.interleave(inner)
