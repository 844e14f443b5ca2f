"""Dask's threaded scheduler. It picks its own order, so priorities have no effect."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from labkit.errors import require
from labkit.tasks.graph import Graph
from labkit.tasks.job import RUNNING, Job, run_task, stop


class _Stopped(Exception):
    """Makes Dask abandon the rest of the graph."""


def execute(graph: Graph, job: Job, workers: int) -> None:
    threaded = require("dask.threaded", "dask")
    numbers, thread = itertools.count(), threading.local()

    def number_thread() -> None:
        thread.worker = next(numbers)

    def visit(node: int, *_: object) -> None:
        if node < len(graph):
            run_task(job, node, thread.worker)
        if job.state[0] != RUNNING:
            raise _Stopped

    keys = [f"task-{node}" for node in range(graph.nodes)]
    tasks = {
        key: (partial(visit, node), *(keys[other] for other in graph.awaited(node)))
        for node, key in enumerate(keys)
    }
    with ThreadPoolExecutor(workers, "labkit-worker", number_thread) as pool:
        try:
            threaded.get(tasks, keys, pool=pool)
        except _Stopped:
            pass
        except BaseException:
            stop(job)
            raise
