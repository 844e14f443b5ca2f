"""A program is calls in sequential order. A graph is those calls, batched into linked tasks."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from labkit.errors import LabError, unknown
from labkit.tasks import dependencies
from labkit.tasks.dependencies import CONTRIBUTE, MODE_BITS, READ, WRITE

BatchSize = int | Callable[[int], int]

ARGUMENTS = 3
MOST_CALLS = 100_000_000
NOTHING = -1
"""In place of a handle, for those calls of a submission that do not make that access."""


@dataclass(frozen=True)
class Graph:
    """Tasks and what they wait for, in flat arrays.

    Nodes from `len(graph)` on are joins: they run nothing, and let many tasks wait for many others.
    """

    kinds: tuple[str, ...]
    calls: np.ndarray
    """A row for each call: the index of its kind, then its arguments."""
    first_call: np.ndarray
    """Task t runs `calls[first_call[t]:first_call[t + 1]]`, in order."""
    priority: np.ndarray
    first_predecessor: np.ndarray
    predecessors: np.ndarray

    def __len__(self) -> int:
        return len(self.priority)

    @property
    def nodes(self) -> int:
        return len(self.first_predecessor) - 1

    @property
    def task_kinds(self) -> np.ndarray:
        """For each task, an index into `kinds`."""
        return self.calls[self.first_call[:-1], 0]

    def counts(self) -> dict[str, int]:
        """The number of tasks of each kind."""
        totals = np.bincount(self.task_kinds, minlength=len(self.kinds))
        return dict(zip(self.kinds, totals.tolist(), strict=True))

    def awaited(self, node: int) -> np.ndarray:
        """The nodes that must finish before this one starts."""
        return self.predecessors[self.first_predecessor[node] : self.first_predecessor[node + 1]]

    def awaited_tasks(self, task: int) -> list[int]:
        """The same, with each join replaced by the tasks that meet in it."""
        nodes = self.awaited(task).tolist()
        return [t for n in nodes for t in ([n] if n < len(self) else self.awaited(n).tolist())]


class _Submission(NamedTuple):
    kind: str
    calls: np.ndarray
    accesses: np.ndarray
    priority: np.ndarray
    row_length: int

    def rows(self, first: int, stop: int | None) -> "_Submission":
        span = slice(first * self.row_length, stop and stop * self.row_length)
        parts = self.calls[span], self.accesses[span], self.priority[span]
        return _Submission(self.kind, *parts, self.row_length)


_EMPTY = _Submission(
    "", np.empty((0, 1 + ARGUMENTS), np.int32), np.empty((0, 0), np.int32), np.empty(0, np.int32), 1
)


class Program:
    """Calls in the order that one worker would run them, each with the data that it touches."""

    def __init__(self, kinds: Sequence[str]) -> None:
        self.kinds = tuple(kinds)
        self._submissions: list[_Submission] = []
        self._handles = 0
        self._calls = 0

    def handles(self, *shape: int) -> np.ndarray:
        """New handles: numbers that stand for pieces of data, such as the tiles of a matrix."""
        first = self._handles
        self._handles += int(np.prod(shape))
        return np.arange(first, self._handles, dtype=np.int32).reshape(shape)

    def submit(
        self,
        kind: str,
        *arguments: ArrayLike,
        reads: Sequence[ArrayLike] = (),
        writes: Sequence[ArrayLike] = (),
        contributes: Sequence[ArrayLike] = (),
        priority: ArrayLike = 0,
    ) -> None:
        """Add one call or, where the arguments are arrays, one for each element, row by row.

        Handles and priority are broadcast to the arguments' shape. Calls that contribute to a
        handle each fill their own part of it, and so may run together. Of the tasks that are
        ready, the highest priority goes first. A batch never reaches past the end of a row.
        """
        if kind not in self.kinds:
            raise unknown("kind of task", kind, self.kinds)
        if len(arguments) > ARGUMENTS:
            raise LabError(f"a call takes up to {ARGUMENTS} whole numbers, not {len(arguments)}.")
        layout = np.broadcast(0, *arguments)
        if layout.size == 0:
            return
        if self._calls + layout.size > MOST_CALLS:
            raise LabError(f"a program holds at most {MOST_CALLS:,} calls. Give each more work.")

        calls = np.zeros((*layout.shape, 1 + ARGUMENTS), np.int32)
        for column, values in enumerate((self.kinds.index(kind), *arguments)):
            calls[..., column] = _narrowed(values)
        modes = [READ] * len(reads) + [WRITE] * len(writes) + [CONTRIBUTE] * len(contributes)
        accesses = np.empty((*layout.shape, len(modes)), np.int32)
        for column, values in enumerate((*reads, *writes, *contributes)):
            accesses[..., column] = values
        if accesses.max(initial=NOTHING) >= self._handles:
            raise LabError(
                f"handle {accesses.max()} is not one that this program's handles() gave."
            )
        accesses <<= MODE_BITS
        accesses |= np.array(modes, np.int32)

        self._calls += layout.size
        self._submissions.append(
            _Submission(
                kind,
                calls.reshape(layout.size, -1),
                accesses.reshape(layout.size, len(modes)),
                np.full(layout.shape, priority, np.int32).ravel(),
                layout.shape[-1] if layout.shape else 1,
            )
        )

    def interleave(self, period: int) -> None:
        """Put one row of the last submission after every `period` rows of the one before it.

        This is many times quicker than submitting the pieces in turn.
        """
        *_, outer, inner = self._submissions
        count, pieces = len(inner.calls) // inner.row_length, []
        for row in range(count):
            pieces += [outer.rows(row * period, (row + 1) * period), inner.rows(row, row + 1)]
        self._submissions[-2:] = [*pieces, outer.rows(count * period, None)]

    def graph(self, batch: BatchSize | Mapping[str, BatchSize] = 1) -> Graph:
        """Merge up to `batch` neighbouring calls into each task, and infer the dependencies.

        A size may be a function of the row's length. A mapping gives the size for some kinds, and
        leaves the others unbatched.
        """
        sizes = dict(batch) if isinstance(batch, Mapping) else dict.fromkeys(self.kinds, batch)
        for kind in sizes.keys() - self.kinds:
            raise unknown("kind of task", kind, self.kinds)

        @functools.cache
        def size_of(kind: str, row_length: int) -> int:
            given = sizes.get(kind, 1)
            if (size := given(row_length) if callable(given) else given) < 1:
                raise LabError(f"a batch holds at least 1 call, not {size}.")
            return min(size, row_length)

        submitted = self._submissions or [_EMPTY]
        shapes = [
            (len(s.calls), s.row_length, size_of(s.kind, s.row_length), s.accesses.shape[1])
            for s in submitted
        ]
        first_call, first_access, priority = _cut_into_tasks(
            np.array(shapes, np.int64), np.concatenate([s.priority for s in submitted])
        )
        accesses = np.concatenate([s.accesses.ravel() for s in submitted])
        links = dependencies.infer(first_access, accesses, self._handles)
        calls = np.concatenate([s.calls for s in submitted])
        return Graph(self.kinds, calls, first_call, priority, *links)


def _narrowed(given: ArrayLike) -> np.ndarray:
    narrow = np.asarray(given).astype(np.int32)
    if (narrow != given).any():
        raise LabError(f"a call's arguments are whole numbers of 32 bits, not {given!r}.")
    return narrow


@njit(cache=True, nogil=True)
def _cut_into_tasks(shapes: np.ndarray, priority: np.ndarray) -> tuple[np.ndarray, ...]:
    """Where each task's calls and accesses start, and the highest priority among its calls."""
    first_call = np.empty(len(priority) + 1, np.int64)
    first_access = np.empty(len(priority) + 1, np.int64)
    highest = np.empty(len(priority), np.int32)
    task = call = access = 0
    for calls, row_length, size, accesses_per_call in shapes:
        for _ in range(calls // row_length):
            for start in range(0, row_length, size):
                length = min(size, row_length - start)
                first_call[task], first_access[task] = call, access
                highest[task] = priority[call : call + length].max()
                task, call, access = task + 1, call + length, access + length * accesses_per_call
    first_call[task], first_access[task] = call, access
    return first_call[: task + 1], first_access[: task + 1], highest[:task]
