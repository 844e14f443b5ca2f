"""The default runtime: compiled workers, without the GIL, around one priority queue."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numba import njit

from labkit.tasks import dependencies
from labkit.tasks.graph import Graph
from labkit.tasks.intrinsics import exchange, fetch_add, load, now_ns, pause, sched_yield, usleep
from labkit.tasks.job import RUNNING, Job, in_threads, run_task

# Places in `_Queue.counters`, a cache line apart.
_LOCK, _READY, _UNFINISHED = 0, 8, 16
_TASK_BITS = 32
_TURN_NANOSECONDS, _FOR_EVER = 50_000_000, 2**62

# An idle worker spins at first, since the next task is often microseconds away. Then it offers
# its core to other threads, and at last it sleeps.
_SPINS, _YIELDS, _SLEEP_MICROSECONDS = 200, 2000, 50

_compiled = njit(cache=True, nogil=True, _nrt=False)


class _Queue(NamedTuple):
    priority: np.ndarray
    first_successor: np.ndarray
    successors: np.ndarray
    waiting_for: np.ndarray
    heap: np.ndarray
    counters: np.ndarray


def execute(graph: Graph, job: Job, workers: int) -> None:
    waiting_for = np.diff(graph.first_predecessor).astype(np.int32)
    ready = np.flatnonzero(waiting_for == 0)
    heap = np.empty(len(graph), np.int64)
    # A sorted array is a heap.
    heap[: len(ready)] = np.sort((-graph.priority[ready].astype(np.int64) << _TASK_BITS) + ready)
    counters = np.zeros(_UNFINISHED + 1, np.int64)
    counters[_READY], counters[_UNFINISHED] = len(ready), len(graph)
    first_successor, successors = dependencies.reverse(graph.first_predecessor, graph.predecessors)
    queue = _Queue(graph.priority, first_successor, successors, waiting_for, heap, counters)
    if workers > 1 or job.in_python:
        in_threads(
            job, [partial(_work, queue, job, worker, _FOR_EVER) for worker in range(workers)]
        )
        return
    # A lone worker needs no thread, so long as it comes back to Python to hear Ctrl-C.
    while job.state[0] == RUNNING and counters[_UNFINISHED]:
        _work(queue, job, 0, _TURN_NANOSECONDS)


@_compiled
def _work(queue: _Queue, job: Job, worker: int, nanoseconds: int) -> None:
    counters, deadline = queue.counters, now_ns() + nanoseconds
    finished, idle = -1, 0
    while load(job.state, 0) == RUNNING:
        if finished < 0 and load(counters, _READY) == 0:
            if load(counters, _UNFINISHED) == 0:
                return
            idle += 1
            _back_off(idle)
            continue

        # One visit to the queue both hands in the last task and takes the next.
        attempts = 0
        while load(counters, _LOCK) or exchange(counters, _LOCK, 1):
            attempts += 1
            _back_off(attempts)
        if finished >= 0:
            _release(queue, finished)
            fetch_add(counters, _UNFINISHED, -1)
        late = finished >= 0 and job.records[finished, 1] > deadline
        finished = _pop(queue) if counters[_READY] and not late else -1
        exchange(counters, _LOCK, 0)
        if late:
            return

        if finished >= 0:
            run_task(job, finished, worker)
            idle = 0


@_compiled
def _back_off(attempts: int) -> None:
    if attempts < _SPINS:
        pause()
    elif attempts < _YIELDS:
        sched_yield()
    else:
        usleep(_SLEEP_MICROSECONDS)


@_compiled
def _release(queue: _Queue, task: int) -> None:
    """Queue whatever waited only for this task, looking through joins."""
    first, successors, waiting_for = queue.first_successor, queue.successors, queue.waiting_for
    for node in successors[first[task] : first[task + 1]]:
        waiting_for[node] -= 1
        if waiting_for[node]:
            continue
        if node < len(queue.priority):
            _push(queue, node)
            continue
        for joined in successors[first[node] : first[node + 1]]:
            waiting_for[joined] -= 1
            if waiting_for[joined] == 0:
                _push(queue, joined)


@_compiled
def _push(queue: _Queue, task: int) -> None:
    """The smallest key is the highest priority and, among equals, the earliest submitted."""
    key = (-np.int64(queue.priority[task]) << _TASK_BITS) + task
    heap, place = queue.heap, queue.counters[_READY]
    queue.counters[_READY] = place + 1
    while place > 0 and heap[(place - 1) >> 1] > key:
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place] = key


@_compiled
def _pop(queue: _Queue) -> int:
    heap, size = queue.heap, queue.counters[_READY] - 1
    queue.counters[_READY] = size
    best, key, place = heap[0], heap[size], 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and heap[child + 1] < heap[child]:
            child += 1
        if key <= heap[child]:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = key
    return best & ((1 << _TASK_BITS) - 1)
