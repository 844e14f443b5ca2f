"""Run a graph on the runtime of your choice."""

import importlib.util
import time

from labkit.devices.host import cores
from labkit.errors import LabError, LaunchError, unknown
from labkit.tasks import dask_threads, native, starpu
from labkit.tasks.graph import Graph
from labkit.tasks.job import RUNNING, new_job
from labkit.tasks.kernel import Kernel, TaskError
from labkit.tasks.trace import Trace

_EXECUTE = {"native": native.execute, "dask": dask_threads.execute, "starpu": starpu.execute}
RUNTIMES = tuple(_EXECUTE)

# The OpenBLAS inside SciPy serves this many threads at once.
MOST_WORKERS = 64
# Dask and StarPU each keep a kilobyte or two for a task.
_MOST_FOREIGN_TASKS = 5_000_000


def installed_runtimes() -> tuple[str, ...]:
    present = {"dask": importlib.util.find_spec("dask") is not None, "starpu": starpu.installed()}
    return tuple(name for name in RUNTIMES if present.get(name, True))


def count_workers(runtime: str, workers: int | None) -> int:
    """Check a runtime and a number of workers. None means one for each core."""
    if runtime not in RUNTIMES:
        raise unknown("runtime", runtime, RUNTIMES)
    if workers is None:
        return min(cores(), starpu.most_workers() if runtime == "starpu" else MOST_WORKERS)
    if not 1 <= workers <= MOST_WORKERS:
        raise LabError(f"workers must be from 1 to {MOST_WORKERS}, not {workers}.")
    return workers


def run(
    graph: Graph, kernel: Kernel, *, runtime: str = "native", workers: int | None = None
) -> Trace:
    """Run every task, each after those that it depends on.

    A failed call, or Ctrl-C, stops the workers once the calls in progress return, and then raises.
    """
    workers = count_workers(runtime, workers)
    if runtime != "native" and len(graph) > _MOST_FOREIGN_TASKS:
        raise LaunchError(
            f"the graph has {len(graph):,} tasks, and the {runtime} runtime takes at most "
            f"{_MOST_FOREIGN_TASKS:,}. Use larger batches, or the native runtime."
        )
    job = new_job(graph, kernel)
    began = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
    _EXECUTE[runtime](graph, job, workers)
    seconds = (time.clock_gettime_ns(time.CLOCK_MONOTONIC) - began) * 1e-9

    if job.state[0] != RUNNING:
        kind, *arguments = graph.calls[job.state[0]].tolist()
        cause = kernel.raised[-1] if kernel.raised else None
        raise TaskError(graph.kinds[kind], tuple(arguments)) from cause
    start, end, worker = job.records.T
    return Trace(
        graph, runtime, workers, seconds, (start - began) * 1e-9, (end - began) * 1e-9, worker
    )
