"""Choose a batch size from what a call takes and what a task costs."""

import functools
import time
from collections.abc import Mapping

import numpy as np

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


def automatic_batch(
    row_lengths: Mapping[int, int], call_seconds: float, task_seconds: float, workers: int
) -> int:
    """The batch size that gets through rows of calls soonest, when each row waits for the last.

    `row_lengths` is from `Program.row_lengths`, and `task_seconds` from `overhead_seconds`.
    Tasks pass through the scheduler one at a time, which favours large batches. A row lasts as
    long as its busiest worker, which favours small ones.
    """
    if not row_lengths:
        return 1
    lengths = np.array(list(row_lengths))
    rows = np.array(list(row_lengths.values()))

    def seconds(size: int) -> float:
        tasks = -(-lengths // size)
        busiest = np.minimum(-(-tasks // workers) * size, lengths)
        return float(rows @ (tasks * task_seconds + busiest * call_seconds))

    return min(range(1, lengths.max() + 1), key=seconds)
