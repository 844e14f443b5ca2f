"""The processes of an MPI job. Outside one, a single rank that never loads MPI."""

import os
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any, TypeVar

import numpy as np

from labkit.errors import LabError, require

T = TypeVar("T")

# How long a failed rank waits to learn whether the others have failed too.
_GRACE_SECONDS = 3.0


class Ranks:
    """Every method but `ending_together` is collective: all ranks must call it, in one order."""

    def __init__(self, communicator: Any = None) -> None:
        self.communicator = communicator  # mpi4py's, or None for a single rank
        self.rank: int = communicator.rank if communicator else 0
        self.size: int = communicator.size if communicator else 1

    def barrier(self) -> None:
        if self.size > 1:
            self.communicator.Barrier()

    def allgather(self, value: T) -> list[T]:
        """Each rank's value, in order of rank."""
        return self.communicator.allgather(value) if self.size > 1 else [value]

    def broadcast(self, value: T | None) -> T:
        """Rank 0's value."""
        shared: Any = self._bulk.bcast(value) if self.size > 1 else value
        return shared

    def scatter(self, values: Sequence[T]) -> T:
        """This rank's value, out of rank 0's."""
        own: T = self._bulk.scatter(values) if self.size > 1 else values[0]
        return own

    def gather(self, value: T) -> list[T]:
        """On rank 0, each rank's value in order. On the others, none."""
        return (self._bulk.gather(value) or []) if self.size > 1 else [value]

    def on_first(self, work: Callable[[], T] | None) -> T | None:
        """Rank 0 alone does the work and has its result, but if it fails, all ranks do."""
        try:
            result = work() if work and self.rank == 0 else None
        except Exception as error:
            self.broadcast(str(error) if isinstance(error, LabError) else f"on rank 0, {error!r}")
            raise
        if failure := self.broadcast(""):
            raise LabError(failure)
        return result

    @cached_property
    def _bulk(self) -> Any:
        """It sends arrays of any size, and does not copy them into a pickle."""
        from mpi4py.util import pkl5

        return pkl5.Intracomm(self.communicator)

    def concatenate(self, rows: np.ndarray) -> np.ndarray:
        """Each rank's rows, however many, joined in order of rank."""
        if self.size == 1:
            return rows
        counts = np.empty(self.size, np.int64)
        self.communicator.Allgather(np.array([len(rows)], np.int64), counts)
        joined = np.empty((counts.sum(), *rows.shape[1:]), rows.dtype)
        width = int(np.prod(rows.shape[1:]))
        self.communicator.Allgatherv(np.ascontiguousarray(rows), (joined, counts * width))
        return joined

    def complete(self, whole: np.ndarray, stop: int) -> np.ndarray:
        """Fill in a flat array, of which each rank has from the last one's `stop` up to its own.

        Returns as much of it as the ranks had between them.
        """
        if self.size == 1:
            return whole[:stop]
        from mpi4py import MPI

        stops = np.empty(self.size, np.int64)
        self.communicator.Allgather(np.array([stop], np.int64), stops)
        element = MPI.BYTE.Create_contiguous(whole.itemsize).Commit()
        parts = whole.view(np.uint8), np.diff(stops, prepend=0), element
        self.communicator.Allgatherv(MPI.IN_PLACE, parts)
        element.Free()
        return whole[: stops[-1]]

    def add_up(self, terms: np.ndarray) -> None:
        """Replace each rank's C-ordered array by the sum of them all."""
        if self.size > 1:
            from mpi4py import MPI

            self.communicator.Allreduce(MPI.IN_PLACE, terms)

    def swap(
        self, to_previous: np.ndarray, to_next: np.ndarray
    ) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Trade equal-shaped arrays with both neighbours. The ends of the line receive None."""
        requests, received = [], []
        for neighbour, outgoing in (self.rank - 1, to_previous), (self.rank + 1, to_next):
            incoming = None
            if 0 <= neighbour < self.size:
                incoming = np.empty(outgoing.shape, outgoing.dtype)
                requests.append(self.communicator.Irecv(incoming, neighbour))
                requests.append(self.communicator.Isend(np.ascontiguousarray(outgoing), neighbour))
            received.append(incoming)
        for request in requests:
            request.Wait()
        return received[0], received[1]

    @contextmanager
    def ending_together(self) -> Iterator[None]:
        """Let no rank wait for ever on one that has failed. All ranks must enter this.

        When all fail, as on bad input, rank 0 raises the error and the rest exit silently. When
        only some do, each prints its message and aborts the job.
        """
        if self.size == 1:
            yield
            return
        all_failed = failure_watch(self)
        try:
            yield
        except Exception as error:
            status = 2 if isinstance(error, LabError) else 1
            if not all_failed():
                message = f"{error}\n" if status == 2 else traceback.format_exc()
                print(f"rank {self.rank} of {self.size} failed: {message}", end="", file=sys.stderr)
                sys.stderr.flush()
                time.sleep(0.2)  # the launcher drops output that it has not yet forwarded
                self.communicator.Abort(status)
            if self.rank == 0:
                raise
            raise SystemExit(0) from error

    @cached_property
    def _failures(self) -> Any:
        """A communicator of its own, since the other ranks may be in any call on the main one."""
        return self.communicator.Dup()


def failure_watch(ranks: Ranks) -> Callable[[], bool]:
    """All ranks must call this. One that fails later can ask the result whether all have."""
    if not ranks.communicator:
        return lambda: True
    failures = ranks._failures
    return lambda: _completes(failures.Ibarrier())


def _completes(request: Any) -> bool:
    deadline = time.monotonic() + _GRACE_SECONDS
    while not request.Test():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


@cache
def world() -> Ranks:
    """All the ranks that mpiexec or srun started with this process."""
    launched = int(os.environ.get("PMI_SIZE") or os.environ.get("OMPI_COMM_WORLD_SIZE") or 1)
    if launched == 1 and "PMIX_RANK" not in os.environ:
        if (tasks := int(os.environ.get("SLURM_STEP_NUM_TASKS") or 1)) > 1:
            warnings.warn(
                f"srun started {tasks} tasks without MPI, so each does the whole job by itself. "
                "To share one job among them, add --mpi=pmi2 or --mpi=pmix to srun.",
                stacklevel=1,
            )
        return Ranks()
    communicator = require("mpi4py.MPI", "mpi").COMM_WORLD
    if communicator.size < launched:
        raise LabError(
            f"mpiexec started {launched} ranks, but mpi4py sees {communicator.size}: they belong "
            "to different MPI libraries. Use the mpiexec of labkit's own environment."
        )
    return Ranks(communicator)
