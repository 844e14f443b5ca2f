"""Task graphs: submit calls in order, and run them in parallel on any of three runtimes."""

from labkit.tasks.batching import automatic_batch, overhead_seconds
from labkit.tasks.graph import Graph, Program
from labkit.tasks.kernel import Kernel, TaskError
from labkit.tasks.runtimes import RUNTIMES, run
from labkit.tasks.trace import Trace

__all__ = [
    "RUNTIMES",
    "Graph",
    "Kernel",
    "Program",
    "TaskError",
    "Trace",
    "automatic_batch",
    "overhead_seconds",
    "run",
]
