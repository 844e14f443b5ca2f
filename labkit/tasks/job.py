"""One run of a graph, as every runtime sees it."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numba import njit

from labkit.tasks.graph import Graph
from labkit.tasks.intrinsics import call_kernel, exchange, load, now_ns
from labkit.tasks.kernel import Kernel

# `Job.state` holds one of these, or else the index of the call that failed.
RUNNING, STOPPED = -1, -2


class Job(NamedTuple):
    """Plain arrays and numbers, so that compiled code can take it whole."""

    function: int
    context: int
    calls: np.ndarray
    first_call: np.ndarray
    state: np.ndarray
    records: np.ndarray
    """For each task: start and end in nanoseconds, and the worker."""
    in_python: bool
    """Such a kernel stays off the main thread, where Ctrl-C would be raised inside it."""


def new_job(graph: Graph, kernel: Kernel) -> Job:
    return Job(
        kernel.address,
        kernel.context.ctypes.data,
        graph.calls,
        graph.first_call,
        np.array([RUNNING], np.int64),
        np.zeros((len(graph), 3), np.int64),
        kernel.raised is not None,
    )


def stop(job: Job) -> None:
    """Let no further call start."""
    if job.state[0] == RUNNING:
        job.state[0] = STOPPED


# Without reference counts, which every worker would otherwise fight over on every task.
@njit(cache=True, nogil=True, _nrt=False)
def run_task(job: Job, task: int, worker: int) -> None:
    job.records[task, 0] = now_ns()
    for index in range(job.first_call[task], job.first_call[task + 1]):
        if load(job.state, 0) != RUNNING:
            break
        call = job.calls[index]
        if not call_kernel(job.function, job.context, call[0], call[1], call[2], call[3]):
            exchange(job.state, 0, index)
    job.records[task, 1] = now_ns()
    job.records[task, 2] = worker


def in_threads(job: Job, loops: Sequence[Callable[[], object]]) -> None:
    """Run compiled loops off the main thread, which stays free to hear Ctrl-C and stop them."""
    with ThreadPoolExecutor(len(loops), "labkit-worker") as pool:
        try:
            for future in [pool.submit(loop) for loop in loops]:
                future.result()
        except BaseException:
            stop(job)
            raise
