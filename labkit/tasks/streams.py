"""Run a graph on CUDA streams. A task queues work for the GPU, and events keep the order."""

import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from labkit.errors import require
from labkit.tasks.graph import Graph
from labkit.tasks.trace import Trace

__all__ = ["run_on_streams"]

_HIGHEST, _LOWEST = 1, -4  # a stream for each priority; recent GPUs tell six apart


@functools.cache
def _streams(device: int) -> list[Any]:
    """CUDA counts priorities downwards, and clamps them to the device's range."""
    cuda = require("cupy", "cuda").cuda
    levels = range(_LOWEST - _HIGHEST, 1)
    return [cuda.Stream(non_blocking=True, priority=level) for level in levels]


def run_on_streams(graph: Graph, queue: Callable[[str, np.ndarray], object]) -> Trace:
    """Call `queue(kind, arguments)` for each task, with its stream current, and wait for the GPU.

    `arguments` has a row for each call in the task's batch, so that they can become one launch.
    Each priority from 1 down to -4 has a stream, and the GPU serves them in that order.
    """
    cuda = require("cupy", "cuda").cuda
    streams = _streams(cuda.runtime.getDevice())
    lanes = _HIGHEST - graph.priority.clip(_LOWEST, _HIGHEST)
    starts: list[Any] = []
    ends: list[Any] = []
    cuda.runtime.deviceSynchronize()
    began, origin = time.perf_counter(), streams[0].record()
    origin.synchronize()
    try:
        for task, lane in enumerate(lanes.tolist()):
            calls = graph.calls[graph.first_call[task] : graph.first_call[task + 1]]
            # A stream keeps its own order, so only its latest task matters.
            latest = {lanes[other]: other for other in sorted(graph.awaited_tasks(task))}
            with streams[lane] as stream:
                for other in latest.keys() - {lane}:
                    stream.wait_event(ends[latest[other]])
                starts.append(stream.record())
                queue(graph.kinds[calls[0, 0]], calls[:, 1:])
                ends.append(stream.record())
    finally:
        cuda.runtime.deviceSynchronize()
    seconds = time.perf_counter() - began
    start, end = (
        np.array([cuda.get_elapsed_time(origin, event) / 1e3 for event in events])
        for events in (starts, ends)
    )
    return Trace(graph, "streams", int(lanes.max(initial=1)) + 1, seconds, start, end, lanes)
