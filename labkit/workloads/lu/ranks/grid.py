"""A P × Q grid of MPI ranks, over which tiles are dealt out in turn in both directions."""

import math
import os
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.devices.host import cores
from labkit.errors import LabError, LaunchError
from labkit.parallel.ranks import Ranks
from labkit.tasks.runtimes import count_workers

_NAP_SECONDS = 20e-6
_IDLE_SECONDS = 0.005


def owned(n: int, tile: int, parts: int, part: int) -> np.ndarray:
    """The rows, or columns, that one of `parts` process rows, or columns, holds."""
    indices = (np.arange(part * tile, n, parts * tile)[:, None] + np.arange(min(tile, n))).ravel()
    return indices[indices < n]


def squarest(ranks: int) -> tuple[int, int]:
    """P × Q = ranks with P ≤ Q, since every pivot is a message among the P rows."""
    rows = max(p for p in range(1, math.isqrt(ranks) + 1) if ranks % p == 0)
    return rows, ranks // rows


def _wait(request: Any, pause: Callable[[], object]) -> None:
    while not request.Test():
        pause()


@dataclass(frozen=True)
class Grid:
    """This rank's place, and mpi4py's communicators for the grid and for its row and column."""

    shape: tuple[int, int]
    row: int
    column: int
    everyone: Any
    own_row: Any
    own_column: Any
    neighbours: int
    """The ranks that may run on the same cores as this one, itself included."""

    def indices(self, n: int, tile: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows and the columns of the whole matrix that this rank holds."""
        return owned(n, tile, self.shape[0], self.row), owned(n, tile, self.shape[1], self.column)

    def wait(self, request: Any) -> None:
        """MPI's own wait spins, which starves the other ranks when there are more than cores."""
        crowded = self.neighbours > cores()
        _wait(request, (lambda: time.sleep(_NAP_SECONDS)) if crowded else os.sched_yield)

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum over all ranks."""
        result = np.empty_like(values)
        self.wait(self.everyone.Iallreduce(values, result))
        return result

    def share_of_cores(self, runtime: str) -> int:
        """Workers for this rank, when it splits its cores with its neighbours."""
        return max(1, min(cores() // self.neighbours, count_workers(runtime, None)))


@contextmanager
def open_grid(ranks: Ranks, shape: tuple[int, int], by_rows: bool = True) -> Iterator[Grid | None]:
    """All ranks enter. Those beyond the first P × Q get None, and wait for the others to finish."""
    rows, columns = shape
    if min(shape) < 1:
        raise LabError(f"a process grid is at least 1 × 1, not {rows} × {columns}.")
    if rows * columns > ranks.size or ranks.communicator is None:
        raise LaunchError(too_few_ranks(shape, ranks.size))
    inside = ranks.rank < rows * columns
    everyone = ranks.communicator.Split(int(inside), ranks.rank)
    if inside:
        row, column = divmod(ranks.rank, columns) if by_rows else divmod(ranks.rank, rows)[::-1]
        own_row, own_column = everyone.Split(row, column), everyone.Split(column, row)
        affinity = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        place = (platform.node(), affinity)
        neighbours = everyone.allgather(place).count(place)
        yield Grid(shape, row, column, everyone, own_row, own_column, neighbours)
        own_row.Free()
        own_column.Free()
    else:
        yield None
    everyone.Free()
    _wait(ranks.communicator.Ibarrier(), lambda: time.sleep(_IDLE_SECONDS))


def too_few_ranks(shape: tuple[int, int], available: int) -> str:
    needed = shape[0] * shape[1]
    return (
        f"the {shape[0]} x {shape[1]} grid needs {needed} ranks, and this job has {available}. "
        f"Start it with mpiexec -n {needed}."
    )
