"""LU with partial pivoting on a grid of ranks, each of which holds only its own tiles.

For each panel: one column of ranks factors it, with one message a pivot however many tiles each
holds; it is broadcast along the rows of ranks; all its row swaps are made in one exchange; and each
rank updates its tiles as a task graph. The next panel is factored and sent before the rest of the
update, so that the broadcast is hidden.
"""

import platform
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs

from labkit import tasks
from labkit.errors import LabError, LaunchError, require
from labkit.rounding import ceil_div
from labkit.workloads.lu import matrices
from labkit.workloads.lu.cpu import packed
from labkit.workloads.lu.cpu.compilation import describe
from labkit.workloads.lu.cpu.run import serial_blas
from labkit.workloads.lu.factors import first_zero, singular_message
from labkit.workloads.lu.ranks import kernels as rank_kernels
from labkit.workloads.lu.ranks.grid import Grid
from labkit.workloads.lu.settings import Settings

_POLL_SECONDS = 0.001
_MOST_TILES = 10_000_000


@dataclass(frozen=True)
class DistributedFactors:
    """One rank's tiles of L and U. As in HPL, later panels do not swap a panel of L."""

    local: np.ndarray
    pivots: np.ndarray
    """For the whole matrix, as SciPy gives them."""
    info: int
    seconds: float
    diagonals: dict[int, np.ndarray]
    """By first row, the diagonal tile of each panel that this rank helped to factor."""
    tile: int
    grid: Grid

    def solve(self, b: np.ndarray) -> np.ndarray:
        """x such that A x = b. Every rank gives the whole of b, and gets the whole of x."""
        if self.info:
            raise np.linalg.LinAlgError(singular_message(self.info))
        n, x = len(self.pivots), np.array(b, self.local.dtype)
        rows, columns = self.grid.indices(n, self.tile)

        trsv = get_blas_funcs("trsv", dtype=x.dtype)

        def substitute(top: int, lower: bool) -> None:
            """The panel's ranks solve for its part of x, and each takes that from its own rows."""
            bottom, change = min(top + self.tile, n), np.zeros_like(x)
            if top in self.diagonals:
                solved = trsv(self.diagonals[top], x[top:bottom], lower=lower, diag=lower)
                first, stop = rows.searchsorted((top, bottom))
                others = slice(stop, None) if lower else slice(first)
                panel = self.local[others, slice(*columns.searchsorted((top, bottom)))]
                change[rows[others]] = -(panel @ solved)
                change[rows[first:stop]] = solved[: stop - first]
            x[top:bottom] = 0
            x[:] += self.grid.total(change)

        with serial_blas():
            for top in range(0, n, self.tile):
                targets, sources = _moves(self.pivots[top : top + self.tile], top)
                x[targets] = x[sources]
                substitute(top, lower=True)
            for top in reversed(range(0, n, self.tile)):
                substitute(top, lower=False)
        return x


def factor_on_grid(local: np.ndarray, n: int, grid: Grid, settings: Settings) -> DistributedFactors:
    """Factor in place. `local` is column-major, with the entries that `grid.indices` names."""
    if not settings.pivoting:
        raise LabError(f"{settings.variant} runs on one rank only. On a grid, use ppivblocked.")
    rows, columns = grid.indices(n, settings.tile)
    if local.shape != (len(rows), len(columns)) or not local.flags.f_contiguous:
        raise LabError(f"this rank's tiles must be a column-major {len(rows)} × {len(columns)}.")

    rank = _Rank(local, n, grid, settings)
    began = time.perf_counter()
    with serial_blas(), ThreadPoolExecutor(1) as courier:
        pivots = rank.factor(courier)
    _, on_rows, on_columns = np.intersect1d(rows, columns, True, return_indices=True)
    is_zero = np.zeros(n, np.int32)
    is_zero[rows[on_rows]] = local[on_rows, on_columns] == 0
    info = first_zero(1 - grid.total(is_zero))
    return DistributedFactors(
        local, pivots, info, time.perf_counter() - began, rank.diagonals, settings.tile, grid
    )


def residual_on_grid(
    local: np.ndarray, x: np.ndarray, b: np.ndarray, tile: int, grid: Grid
) -> float:
    """HPL's scaled residual, where `local` holds this rank's tiles of the original matrix."""
    rows, columns = grid.indices(len(x), tile)
    product, row_sums = np.zeros_like(x), np.zeros(len(x))
    with serial_blas():
        product[rows], row_sums[rows] = local @ x[columns], matrices.row_sums(local)
    return matrices.scaled_residual(grid.total(product) - b, grid.total(row_sums), x, b)


def check_size_on_grid(n: int, tile: int, grid: Grid, dtype: np.dtype) -> None:
    """Refuse, on every rank alike, a matrix whose tiles some machine has no room for."""
    tiles = [ceil_div(n, tile * parts) for parts in grid.shape]
    rows, columns = (min(count * tile, n) for count in tiles)
    if tiles[0] * tiles[1] > _MOST_TILES:
        raise LaunchError(
            f"n = {n:,} in tiles of {tile} gives a rank {tiles[0] * tiles[1]:,} tiles, and it "
            f"takes at most {_MOST_TILES:,}. Use a larger tile."
        )
    # Beside its tiles, a rank has two panels of L, its diagonal tiles and four rows in transit.
    needed = (rows * columns + tile * (2 * rows + 5 * columns + 5 * tile)) * dtype.itemsize
    machines = grid.everyone.allgather((platform.node(), matrices.free_bytes()))
    ranks_on = Counter(name for name, _ in machines)
    for name, free in machines:
        matrices.check_memory(n, needed * ranks_on[name], "Use more machines.", free)


def _moves(pivots: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
    """A panel's swaps, all at once: row `targets[i]` gets what row `sources[i]` held before."""
    origin = {row: row for row in range(top, top + len(pivots))}
    for row, other in enumerate(pivots.tolist(), top):
        origin[row], origin[other] = origin.get(other, other), origin[row]
    return np.array(list(origin)), np.array(list(origin.values()))


class _Rank:
    """One rank's buffers and steps. Panels take turns in two messages."""

    def __init__(self, local: np.ndarray, n: int, grid: Grid, settings: Settings) -> None:
        self.local, self.n, self.grid, self.settings = local, n, grid, settings
        self.tile = tile = settings.tile
        self.rows = grid.indices(n, tile)[0]
        self.row_tiles, self.column_tiles = (ceil_div(length, tile) for length in local.shape)
        self.compiled = rank_kernels.compile_for(local.dtype)
        self.in_place = require("mpi4py.MPI", "mpi").IN_PLACE

        # A message's columns are the packed tiles of L, the packed diagonal tile, and the pivots.
        self.messages = [packed.left_buffers(tile, self.row_tiles + 2, local.dtype) for _ in (0, 1)]
        self.top_rows = np.zeros((tile, tile), local.dtype, order="F")
        self.diagonals: dict[int, np.ndarray] = {}
        self.upper = np.empty((tile, local.shape[1]), local.dtype, order="F")
        self.packed_upper = packed.right_buffers(tile, self.column_tiles, local.dtype)
        self.in_transit = np.empty(2 * self.upper.size, local.dtype)
        self.kernels = [
            tasks.Kernel(
                self.compiled.run_call.ctypes,
                describe(
                    (tile, self.row_tiles, 0),
                    (local, self.upper, message, self.packed_upper, self.top_rows),
                ),
            )
            for message in self.messages
        ]

    def factor(self, courier: ThreadPoolExecutor) -> np.ndarray:
        pivots = np.empty(self.n, np.int32)
        count = ceil_div(self.n, self.tile)
        broadcast = self.share_panel(0) if count else None
        for k in range(count):
            self.grid.wait(broadcast)
            own = pivots[k * self.tile : (k + 1) * self.tile]
            own[:] = self.pivots_in(k)[: len(own)]
            if k + 1 == count:
                break
            trailing = np.arange(self.first_tile(k + 1, 1), self.column_tiles)
            if len(trailing):
                self.exchange_rows(k, own)
            ahead = int(self.holds(k + 1, 1))
            self.update(k, trailing[:ahead])
            broadcast = self.share_panel(k + 1)
            with _progressing(broadcast, courier):
                self.update(k, trailing[ahead:])
        return pivots

    def holds(self, k: int, axis: int) -> bool:
        """Whether this rank is in the row (axis 0) or column (axis 1) that holds tile k."""
        return k % self.grid.shape[axis] == (self.grid.row, self.grid.column)[axis]

    def first_tile(self, k: int, axis: int) -> int:
        """The first of this rank's tiles that is tile k or later, along an axis."""
        return -(((self.grid.row, self.grid.column)[axis] - k) // self.grid.shape[axis])

    def pivots_in(self, k: int) -> np.ndarray:
        return self.messages[k % 2][:, -1].view(np.int32)

    def share_panel(self, k: int) -> Any:
        """Factor panel k if this rank holds part of it, and start its broadcast."""
        below = self.first_tile(k + 1, 0)
        if self.holds(k, 1):
            self.factor_panel(k)
            if (k + 1) * self.tile < self.n:
                program = tasks.Program(rank_kernels.KINDS)
                program.submit("pack", np.arange(below, self.row_tiles + 1), self.first_tile(k, 1))
                self.run(k, program)
        return self.grid.own_row.Ibcast(self.messages[k % 2][:, below:], k % self.grid.shape[1])

    def factor_panel(self, k: int) -> None:
        process_rows, width = self.grid.shape[0], min(self.tile, self.n - k * self.tile)
        row, column = (self.first_tile(k, axis) * self.tile for axis in (0, 1))
        place = (row, column, width, self.settings.inner, self.grid.row, k % process_rows)
        bids = np.zeros((process_rows, rank_kernels.ENTRIES + 2 * width), self.local.dtype)
        arguments = (self.local, self.rows, place, self.top_rows, self.pivots_in(k), bids)
        for c in range(width + 1):
            self.compiled.pivot_step(*arguments, c)
            if c < width and process_rows > 1:
                self.grid.wait(self.grid.own_column.Iallgather(self.in_place, bids))
        diagonal = self.diagonals[k * self.tile] = self.top_rows[:width, :width].copy("F")
        if self.holds(k, 0):
            self.local[row : row + width, column : column + width] = diagonal

    def exchange_rows(self, k: int, pivots: np.ndarray) -> None:
        """Make all of a panel's swaps. Every rank of a column ends up with the rows of U."""
        tile, process_rows, me = self.tile, self.grid.shape[0], self.grid.row
        first_column = self.first_tile(k + 1, 1) * tile
        trailing, upper = self.local[:, first_column:], self.upper[:, first_column:]
        targets, sources = _moves(pivots, k * tile)
        senders = sources // tile % process_rows
        sizes = np.bincount(senders, minlength=process_rows) * trailing.shape[1]
        everything = self.in_transit[: sizes.sum()]
        parcels = [
            parcel.reshape((-1, trailing.shape[1]), order="F")
            for parcel in np.split(everything, sizes.cumsum()[:-1])
        ]

        def copy(
            target: np.ndarray, to: np.ndarray, source: np.ndarray, out_of: np.ndarray
        ) -> None:
            if len(to):
                self.compiled.copy_rows(
                    target, to.astype(np.uintp), source, out_of.astype(np.uintp)
                )

        outgoing = np.searchsorted(self.rows, sources[senders == me])
        copy(parcels[me], np.arange(len(outgoing)), trailing, outgoing)
        if process_rows > 1:
            self.grid.wait(self.grid.own_column.Iallgatherv(self.in_place, (everything, sizes)))
        for sender, parcel in enumerate(parcels):
            bound_for = targets[senders == sender]
            for_u = bound_for < (k + 1) * tile
            for_me = ~for_u & (bound_for // tile % process_rows == me)
            copy(upper, bound_for[for_u] - k * tile, parcel, np.flatnonzero(for_u))
            own_rows = np.searchsorted(self.rows, bound_for[for_me])
            copy(trailing, own_rows, parcel, np.flatnonzero(for_me))

    def update(self, k: int, columns: np.ndarray) -> None:
        """Apply panel k to these columns of this rank's tiles."""
        if not len(columns):
            return
        program = tasks.Program(rank_kernels.KINDS)
        solved = program.handles(len(columns), 1)
        rows = np.arange(self.first_tile(k + 1, 0), self.row_tiles)
        program.submit("trsm", 0, columns[:, None], writes=[solved], priority=-columns[:, None])
        program.submit("gemm", rows, columns[:, None], reads=[solved], priority=-columns[:, None])
        self.run(k, program)
        if self.holds(k, 0):
            row = self.first_tile(k, 0) * self.tile
            span = slice(columns[0] * self.tile, (columns[-1] + 1) * self.tile)
            self.local[row : row + self.tile, span] = self.upper[:, span]

    def run(self, k: int, program: tasks.Program) -> None:
        options = {"runtime": self.settings.runtime, "workers": self.settings.workers}
        tasks.run(program.graph(), self.kernels[k % 2], **options)  # type: ignore[arg-type]


@contextmanager
def _progressing(request: Any, courier: ThreadPoolExecutor) -> Iterator[None]:
    """MPI moves a message only while it is being called, so a thread calls it meanwhile."""
    done = threading.Event()

    def poll() -> None:
        while not done.wait(_POLL_SECONDS) and not request.Test():
            pass

    polling = None if request.Test() else courier.submit(poll)
    try:
        yield
    finally:
        done.set()
        if polling:
            polling.result()
