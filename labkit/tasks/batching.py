"""Choose a batch size from what a call takes and what a task costs."""

import functools
import time

import numpy as np

from labkit.rounding import ceil_div
from labkit.tasks.runtimes import run
from labkit.tasks.synthetic import spin_kernel, stepped_program

_PROBE_SECONDS = 0.004
_PROBE_WIDTH = 8


@functools.cache
def overhead_seconds(runtime: str, workers: int) -> float:
    """What one more task costs, to build and to run. Measured once, on empty tasks."""

    def seconds(steps: int) -> float:
        began = time.perf_counter()
        graph = stepped_program(steps, _PROBE_WIDTH).graph()
        run(graph, spin_kernel(), runtime=runtime, workers=workers)
        return time.perf_counter() - began

    # Grow the graph until its tasks, and not the start of the threads, take most of the time.
    start_up = min(seconds(1) for _ in range(3))
    steps = 4
    while (elapsed := min(seconds(steps), seconds(steps))) < max(_PROBE_SECONDS, 3 * start_up):
        steps *= 4
    return (elapsed - start_up) / ((steps - 1) * _PROBE_WIDTH)


def automatic_batch(row_length: int, call_seconds: float, task_seconds: float, workers: int) -> int:
    """The batch size that gets through a row of calls soonest, when the next row waits for it.

    `task_seconds` is from `overhead_seconds`. Tasks pass through the scheduler one at a time, which
    favours large batches. A row lasts as long as its busiest worker, which favours small ones.
    """
    sizes = np.arange(1, row_length + 1)
    tasks = ceil_div(row_length, sizes)
    busiest = np.minimum(ceil_div(tasks, workers) * sizes, row_length)
    return int(sizes[np.argmin(tasks * task_seconds + busiest * call_seconds)])
